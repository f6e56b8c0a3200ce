//===- CompiledModule.h - One source, compiled for one chip -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_COMPILEDMODULE_H
#define FP4_LIB_COMPILER_COMPILEDMODULE_H

#include "Codegen.h"
#include "Signature.h"
#include "llvm/IR/LLVMContext.h"

#include <map>
#include <mutex>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::fp4 {
namespace runtime {
struct Program;
} // namespace runtime

class Source;

class CompiledModule {
public:
  /// `multiprocessors` may be 0, for the chip's usual number.
  static llvm::Expected<std::unique_ptr<CompiledModule>>
  compile(Source &source, const Chip &chip, unsigned multiprocessors);
  ~CompiledModule();

  const Chip &getChip() const { return chip; }
  const std::deque<Signature> &getSignatures() const { return signatures; }

  /// The result lives as long as this module.
  llvm::Expected<StringRef> getArtifact(fp4_artifact artifact);
  llvm::Expected<fp4_entry> getEntry(StringRef function);

private:
  CompiledModule(const Chip &chip, Codegen codegen);

  llvm::Expected<std::string> build(fp4_artifact artifact);
  llvm::Expected<std::string> buildObject(bool exportsProgram);
  llvm::Error loadIntoProcess();

  const Chip &chip;
  Codegen codegen;
  std::deque<Signature> signatures;
  std::vector<std::string> kernelNames;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> host, kernels;

  std::recursive_mutex mutex;
  std::map<fp4_artifact, std::string> artifacts;
  std::unique_ptr<llvm::orc::LLJIT> jit;
  runtime::Program *program = nullptr;
};

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_COMPILEDMODULE_H
