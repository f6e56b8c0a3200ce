//===- CompileTool.cpp - fp4-compile --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Chip.h"
#include "Tools.h"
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

static Error compile(const std::string &input, const std::string &target,
                     fp4_artifact artifact, std::string output, bool relaxed) {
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

  Expected<CompiledFile> file = CompiledFile::open(input, target, relaxed);
  if (!file)
    return file.takeError();
  if (Error error =
          write(file->module.get(), artifact, output.empty() ? "-" : output))
    return error;
  if (artifact == FP4_ARTIFACT_OBJECT)
    return write(file->module.get(), FP4_ARTIFACT_HEADER, header);
  return Error::success();
}

int mlir::fp4::compileMain(int argc, char **argv) {
  static cl::OptionCategory options("fp4-compile options");
  static cl::opt<std::string> input(cl::Positional, cl::desc("<input.mlir>"),
                                    cl::init("-"), cl::cat(options));
  static cl::opt<std::string> target("target",
                                     cl::desc("The chip, such as sm_90"),
                                     cl::init("cpu"), cl::cat(options));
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
    return compile(input, target, artifact, output, relaxed);
  });
}
