//===- Tools.h - The commands, as functions ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TOOLS_TOOLS_H
#define FP4_LIB_TOOLS_TOOLS_H

#include "fp4-c/Compiler.h"
#include "mlir/IR/DialectRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fp4 {

int compileMain(int argc, char **argv);
int runMain(int argc, char **argv);
/// Adds our dialects to `registry`, and our passes to those registered.
int optMain(int argc, char **argv, DialectRegistry &registry);

/// A file of IR, compiled through the C API.
struct CompiledFile {
  /// `path` may be "-", and `target` empty for the best device.
  static llvm::Expected<CompiledFile>
  open(const std::string &path, const std::string &target, bool relaxed);

  /// The text has been screened.
  std::string name, text;
  std::unique_ptr<fp4_module, decltype(&fp4_module_destroy)> module{
      nullptr, fp4_module_destroy};
};

/// Writes `pieces` into the file itself, as `mlir-opt` does, so that a link or
/// a FIFO stays one. `path` may be "-".
llvm::Error writeFile(llvm::StringRef path,
                      llvm::ArrayRef<llvm::StringRef> pieces);

/// `fp4_last_error` as an error, unless `status` is success.
llvm::Error toError(fp4_status status);

/// Parses the command line and runs `body`; returns the exit status.
int runTool(int argc, char **argv, llvm::cl::OptionCategory &options,
            llvm::StringRef overview, llvm::function_ref<llvm::Error()> body);

} // namespace mlir::fp4

#endif // FP4_LIB_TOOLS_TOOLS_H
