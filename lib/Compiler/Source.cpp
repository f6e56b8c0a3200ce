//===- Source.cpp - Parsed IR and its diagnostics -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Source.h"

#include "Dialect/Raise/Raise.h"
#include "Isolation.h"
#include "fp4/Pipelines/Pipeline.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"

using namespace mlir;
using namespace mlir::fp4;

Source::Source(const DialectRegistry &registry)
    : context(registry, MLIRContext::Threading::DISABLED) {
  context.printOpOnDiagnostic(false);
}

llvm::Expected<std::unique_ptr<Source>> Source::parseTrusted(StringRef text,
                                                             StringRef name) {
  DialectRegistry registry;
  registerDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
  std::unique_ptr<Source> source(new Source(registry));

  source->files.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(text, name), SMLoc());
  source->module = parseSourceFile<ModuleOp>(source->files, &source->context);
  if (!source->module)
    return source->takeError();
  // So that the reference and the tuner see products too.
  raising::raiseProducts(*source->module, /*explain=*/false);
  return source;
}

/// Upstream's reader believes the sizes and indices in its input, and crashes
/// if they are damaged. So another process reads it, and we parse the text.
llvm::Expected<std::string> Source::printBytecode(StringRef bytecode,
                                                  StringRef name) {
  std::optional<std::string> reply = runIsolated(bytecode.size(), [&] {
    auto source = parseTrusted(bytecode, name);
    if (!source)
      return "!" + llvm::toString(source.takeError());
    std::string text;
    llvm::raw_string_ostream os(text);
    (*source)->getModule().print(os, OpPrintingFlags().enableDebugInfo());
    return text;
  });
  if (!reply)
    return llvm::createStringError(
        name + ": error: expected MLIR bytecode, found a damaged file");
  if (StringRef message = *reply; message.consume_front("!"))
    return llvm::createStringError(message);
  return std::move(*reply);
}

/// Upstream's parser recurses on brackets, and would run out of stack.
static llvm::Error checkNesting(StringRef text, StringRef name) {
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
      return llvm::createStringError(
          name + ":" + Twine(text.take_front(at).count('\n') + 1) +
          ": error: expected brackets at most " + Twine(maxDepth) +
          " deep, found more");
    }
  }
  return llvm::Error::success();
}

llvm::Expected<std::unique_ptr<Source>> Source::parse(StringRef text,
                                                      StringRef name) {
  text.consume_front("\xEF\xBB\xBF"); // A byte-order mark.
  std::string printed;
  if (isBytecode(llvm::MemoryBufferRef(text, name))) {
    if (llvm::Error error = printBytecode(text, name).moveInto(printed))
      return error;
    text = printed;
  }
  if (llvm::Error error = checkNesting(text, name))
    return error;
  return parseTrusted(text, name);
}

llvm::Error Source::takeError() {
  return llvm::createStringError(
      StringRef(std::exchange(diagnostics, {})).rtrim());
}
