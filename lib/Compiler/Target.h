//===- Target.h - What a target's name stands for ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_TARGET_H
#define FP4_LIB_COMPILER_TARGET_H

#include "Target/CPU.h"
#include "fp4-c/Runtime.h"

namespace mlir::fp4 {

struct Target {
  const Chip *chip = nullptr;
  /// 0 stands for the chip's usual number.
  unsigned multiprocessors = 0;
  /// Which of the vendor's devices was named, if any.
  int device = 0;
  /// Set for a CPU target.
  CPU cpu;
};

/// Resolves the `target` of `fp4_compile`.
fp4_status findTarget(const char *name, Target &target);

/// All about `target` that the compiled code depends on.
std::string getFingerprint(const Target &target);

/// Identifies this build of the compiler and of the MLIR and LLVM under it.
/// Empty if one of them was linked without a build ID.
std::string getCompilerFingerprint();

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_TARGET_H
