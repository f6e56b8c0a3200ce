//===- CompileTool.cpp - fp4-compile --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CAPI/Internal.h"
#include "Compiler/ObjectFile.h"
#include "Target/Chip.h"
#include "Tools.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace mlir::fp4;

static Error write(fp4_module *module, fp4_artifact artifact, StringRef path) {
  const char *data = nullptr;
  size_t size = 0;
  if (Error error = toError(fp4_module_emit(module, artifact, &data, &size)))
    return error;
  return writeFile(path, StringRef(data, size));
}

namespace {
/// Kept apart from the flags, which linking a code object resets.
struct Options {
  std::string input, output, prefix;
  std::vector<std::string> targets;
  fp4_artifact artifact;
  bool relaxed;
};
} // namespace

/// Beside GPUs, a CPU among the targets is the one that launches their kernels.
static Error writeObject(const Options &options, StringRef path,
                         StringRef header) {
  SmallVector<const Chip *> hosts;
  std::vector<std::string> targets;
  for (const std::string &target : options.targets) {
    if (const Chip *chip = lookupChip(target); chip && chip->isHost())
      hosts.push_back(chip);
    else
      targets.push_back(target);
  }
  if (hosts.size() > 1)
    return createStringError("expected one CPU among the targets, found " +
                             hosts[0]->name + " and " + hosts[1]->name);
  const Chip &host = hosts.empty() ? *lookupChip("cpu") : *hosts.front();
  if (targets.empty())
    targets = options.targets;

  Expected<CompiledFile> file =
      CompiledFile::open(options.input, targets.front(), options.relaxed);
  if (!file)
    return file.takeError();
  std::vector<decltype(file->module)> owned;
  owned.push_back(std::move(file->module));
  for (const std::string &target : drop_begin(targets)) {
    fp4_module *module = nullptr;
    if (Error error = toError(compileScreened(
            file->text, file->name, target.c_str(), &module, options.relaxed)))
      return error;
    owned.emplace_back(module, fp4_module_destroy);
  }
  SmallVector<CompiledModule *> modules;
  for (const auto &handle : owned) {
    auto *module = reinterpret_cast<CompiledModule *>(handle.get());
    if (any_of(modules, [&](CompiledModule *other) {
          return &other->getChip() == &module->getChip();
        }))
      return createStringError("expected each target once, found " +
                               module->getChip().name + " twice");
    modules.push_back(module);
  }

  Expected<ObjectFile> object = linkObjectFile(modules, host, options.prefix);
  if (!object)
    return object.takeError();
  if (Error error = writeFile(path, StringRef(object->code)))
    return error;
  return writeFile(header, StringRef(object->header));
}

static Error compile(Options options) {
  auto &[input, output, prefix, targets, artifact, relaxed] = options;
  if (targets.empty())
    targets = {"cpu"};
  if (artifact != FP4_ARTIFACT_OBJECT && targets.size() > 1)
    return createStringError("expected one --target, found " +
                             Twine(targets.size()) +
                             "; only --emit=object takes several");
  if (artifact != FP4_ARTIFACT_OBJECT && !prefix.empty())
    return createStringError("expected --emit=object with --symbol-prefix");
  if (!prefix.empty() &&
      (isDigit(prefix.front()) ||
       !all_of(prefix, [](char c) { return isAlnum(c) || c == '_'; })))
    return createStringError(
        "expected the start of a C identifier for --symbol-prefix, found '" +
        prefix + "'");
  const std::string &target = targets.front();
  bool isText =
      artifact != FP4_ARTIFACT_BINARY && artifact != FP4_ARTIFACT_OBJECT;
  if (output.empty() && !isText) {
    const Chip *chip =
        artifact == FP4_ARTIFACT_BINARY ? lookupChip(target) : nullptr;
    output = input == "-" ? "a" : sys::path::stem(input).str();
    output += !chip || chip->isHost()          ? ".o"
              : chip->backend == Backend::CUDA ? ".cubin"
                                               : ".hsaco";
  }
  SmallString<128> header(output);
  sys::path::replace_extension(header, "h");
  if (artifact == FP4_ARTIFACT_OBJECT && (output == "-" || header == output))
    return createStringError(
        "expected an object's name, with room for a header "
        "beside it, found '" +
        output + "'");

  if (artifact == FP4_ARTIFACT_OBJECT)
    return writeObject(options, output, header);

  Expected<CompiledFile> file = CompiledFile::open(input, target, relaxed);
  if (!file)
    return file.takeError();
  return write(file->module.get(), artifact, output.empty() ? "-" : output);
}

int mlir::fp4::compileMain(int argc, char **argv) {
  static cl::OptionCategory options("fp4-compile options");
  static cl::opt<std::string> input(cl::Positional, cl::desc("<input.mlir>"),
                                    cl::init("-"), cl::cat(options));
  static cl::list<std::string> targets(
      "target",
      cl::desc(
          "The chip, such as sm_90 (default: cpu); an object can have several"),
      cl::CommaSeparated, cl::cat(options));
  static cl::opt<std::string> prefix(
      "symbol-prefix",
      cl::desc("What the symbols of an object's entries start with"),
      cl::cat(options));
  static cl::opt<std::string> output("o", cl::desc("The output file"),
                                     cl::cat(options));
  static cl::opt<bool> relaxed(
      "relaxed", cl::desc("Also raise products that round more than ours"),
      cl::cat(options));
  static cl::opt<fp4_artifact> artifact(
      "emit", cl::desc("What to write"), cl::init(FP4_ARTIFACT_ASSEMBLY),
      cl::values(
          clEnumValN(FP4_ARTIFACT_LLVM, "llvm", "The kernels' LLVM IR"),
          clEnumValN(FP4_ARTIFACT_ASSEMBLY, "asm", "The kernels' assembly"),
          clEnumValN(FP4_ARTIFACT_BINARY, "binary",
                     "The kernels' machine code"),
          clEnumValN(FP4_ARTIFACT_OBJECT, "object",
                     "A host object, and a C header beside it"),
          clEnumValN(FP4_ARTIFACT_ABI, "abi",
                     "How to launch the kernels, as JSON")),
      cl::cat(options));
  return runTool(argc, argv, options, "Compiles fp4 IR for a target\n", [] {
    return compile({input, output, prefix, targets, artifact, relaxed});
  });
}
