//===- Screening.cpp - Input that would crash the parser ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Screening.h"

#include "Isolation.h"
#include "Source.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Tools/ParseUtilities.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::MemoryBuffer;

static bool isBytecode(StringRef input) {
  return isBytecode(llvm::MemoryBufferRef(input, ""));
}

/// Passes recurse on nested ops too, with larger frames than the parser's.
static Error checkNesting(StringRef text, StringRef name, size_t firstLine) {
  constexpr int maxDepth = 256;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    StringRef rest = text.substr(at);
    if (rest.starts_with("//")) {
      at += rest.take_until([](char c) { return c == '\n'; }).size();
    } else if (rest.front() == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    } else if (rest.starts_with("->") || rest.starts_with("<=")) {
      ++at;
    } else if (StringRef(")]}>").contains(rest.front())) {
      depth = std::max(depth - 1, 0);
    } else if (StringRef("([{<").contains(rest.front()) && ++depth > maxDepth) {
      return createStringError(
          name + ":" + Twine(firstLine + text.take_front(at).count('\n')) +
          ": error: expected brackets at most " + Twine(maxDepth) +
          " deep, found more");
    }
  }
  return Error::success();
}

/// The defaults come from the command line, which may ask to leave things out.
static OpPrintingFlags getLosslessFlags() {
  constexpr int64_t all = std::numeric_limits<int64_t>::max();
  return OpPrintingFlags()
      .printGenericOpForm()
      .elideLargeElementsAttrs(all)
      .elideLargeResourceString(all)
      .skipRegions(false)
      .useLocalScope(false);
}

namespace {
/// What the other process does.
struct Rehearsal {
  Rehearsal(const DialectRegistry &registry, const ParseOptions &options)
      : context(registry, MLIRContext::Threading::DISABLED), options(options) {
    context.allowUnregisteredDialects(options.allowUnregistered);
    context.printOpOnDiagnostic(false);
  }

  Error reprint(StringRef input, StringRef name, OpPrintingFlags flags,
                raw_ostream &os) {
    auto files = std::make_shared<llvm::SourceMgr>();
    files->AddNewSourceBuffer(MemoryBuffer::getMemBufferCopy(input, name), {});
    std::string diagnostics;
    llvm::raw_string_ostream stream(diagnostics);
    SourceMgrDiagnosticHandler handler(*files, &context, stream);
    FallbackAsmResourceMap resources;
    setLastWords(isBytecode(input)
                     ? "expected MLIR bytecode, found a damaged file"
                     : "expected valid MLIR, found text on which the parser "
                       "crashes or runs out of time or memory");
    OwningOpRef<Operation *> op = parseSourceFileForTool(
        files, ParserConfig(&context, /*verifyAfterParse=*/false, &resources),
        options.implicitModule);
    setLastWords(
        "the input parses, but a verifier crashes on it or runs out of "
        "time or memory");
    if (!op || (options.verify && failed(verify(*op))))
      return createStringError(StringRef(diagnostics).rtrim());
    setLastWords("expected valid MLIR, found text on which the printer crashes "
                 "or runs out of time or memory");
    AsmState state(*op, flags.enableDebugInfo().assumeVerified(options.verify),
                   /*locationMap=*/nullptr, &resources);
    op->print(os, state);
    return Error::success();
  }

  /// Gives the text of bytecode, and nothing for text.
  Expected<std::string> run(StringRef input, StringRef name) {
    std::string printed;
    SmallVector<StringRef> parts;
    if (isBytecode(input)) {
      llvm::raw_string_ostream os(printed);
      if (Error error = reprint(input, name, getLosslessFlags(), os))
        return error;
      parts.push_back(printed);
    } else if (options.splitMarker.empty()) {
      parts.push_back(input);
    } else {
      input.split(parts, options.splitMarker);
    }

    size_t line = 1;
    for (StringRef part : parts) {
      if (Error error = checkNesting(part, name, line))
        return error;
      line += part.count('\n');
      // The real parse gives the same diagnostics.
      llvm::consumeError(reprint(part, name,
                                 OpPrintingFlags().elideLargeElementsAttrs(),
                                 llvm::nulls()));
    }
    return printed;
  }

  /// A request is the name, a null and the input. A reply is "!" and an error,
  /// or else "=" and what `run` gives.
  std::string operator()(StringRef request) {
    auto [name, input] = request.split('\0');
    Expected<std::string> text = run(input, name);
    return text ? "=" + *text : "!" + llvm::toString(text.takeError());
  }

  MLIRContext context;
  ParseOptions options;
};
} // namespace

static Expected<std::string> screen(StringRef input, StringRef name,
                                    IsolatedWork work,
                                    function_ref<Outcome(StringRef)> isolate) {
  input.consume_front("\xEF\xBB\xBF"); // A byte-order mark.
  std::string request = name.str() + '\0' + input.str();
  const char *inProcess = std::getenv("FP4_PARSE_IN_PROCESS");
  Outcome outcome = StringRef(inProcess) == "1"
                        ? Outcome{Outcome::Replied, work(request)}
                        : isolate(request);
  if (outcome.kind == Outcome::NotStarted)
    return createStringError(
        name + ": error: could not start the process that checks the input");
  if (outcome.kind == Outcome::Died)
    return createStringError(
        name + ": error: " +
        (outcome.reply.empty() ? "the process that checks the input was killed"
                               : StringRef(outcome.reply)) +
        "\nnote: FP4_PARSE_IN_PROCESS=1 repeats this where a debugger sees it");
  StringRef text = StringRef(outcome.reply).drop_front();
  if (outcome.reply.front() == '!')
    return createStringError(text);
  return (isBytecode(input) ? text : input).str();
}

Expected<std::string> fp4::screenInFork(StringRef input, StringRef name,
                                        const DialectRegistry &registry,
                                        const ParseOptions &options) {
  auto work = [&](StringRef request) {
    return Rehearsal(registry, options)(request);
  };
  return screen(input, name, work,
                [&](StringRef request) { return runInFork(request, work); });
}

static std::string rehearseSource(StringRef request) {
  return Rehearsal(Source::makeRegistry(), {})(request);
}

extern "C" void fp4helper_screen() { serveRequest(rehearseSource); }

Expected<std::string> fp4::screenInHelper(StringRef input, StringRef name) {
  return screen(input, name, rehearseSource, [](StringRef request) {
    Outcome outcome = runInHelper(request, "fp4helper_screen");
    return outcome.kind == Outcome::NotStarted
               ? runInFork(request, rehearseSource)
               : outcome;
  });
}
