//===- HalfBits.h - 16-bit floats that only move ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_BACKEND_HALFBITS_H
#define FP4_LIB_BACKEND_HALFBITS_H

#include "llvm/IR/Function.h"

namespace mlir::fp4 {

/// Makes the instructions that only move f16 or bf16 values move integers.
///
/// Where bf16 has no registers, the x86 back end carries it between blocks as
/// f32, one element at a time, and calls `__truncsfbf2` to get it back.
void moveHalvesAsIntegers(llvm::Function &function);

} // namespace mlir::fp4

#endif // FP4_LIB_BACKEND_HALFBITS_H
