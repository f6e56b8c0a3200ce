//===- Codegen.h - From LLVM IR to machine code -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_BACKEND_CODEGEN_H
#define FP4_LIB_BACKEND_CODEGEN_H

#include "Target/Chip.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"
#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::fp4 {

/// Registers the back ends of all targets with LLVM, once.
void initializeBackends();

/// LLVM's back end for one chip.
class Codegen {
public:
  /// For kernels.
  static llvm::Expected<Codegen> forChip(const Chip &chip);
  /// For launching code, which runs on any machine of its architecture, so
  /// that it can report one that does not run the kernels.
  static llvm::Expected<Codegen> forLauncher(const Chip &chip);

  /// For a GPU's kernels in the simulator, compiled quickly.
  static llvm::Expected<Codegen> forSimulator();

  /// An error if `module` asks for x86 vectors that this target lacks, on which
  /// LLVM would end the process.
  llvm::Error checkIntrinsics(const llvm::Module &module) const;
  /// Makes `module` one for this target.
  void adopt(llvm::Module &module) const;
  void optimize(llvm::Module &module) const;
  /// Leaves `module` unchanged.
  llvm::Expected<std::string> emit(const llvm::Module &module,
                                   llvm::CodeGenFileType type) const;

private:
  static llvm::Expected<Codegen> create(const llvm::Triple &triple,
                                        StringRef cpu, StringRef features,
                                        llvm::CodeGenOptLevel level);

  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace mlir::fp4

#endif // FP4_LIB_BACKEND_CODEGEN_H
