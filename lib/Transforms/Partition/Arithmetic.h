//===- Arithmetic.h - The arithmetic that kernels take ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_PARTITION_ARITHMETIC_H
#define FP4_LIB_TRANSFORMS_PARTITION_ARITHMETIC_H

#include "mlir/IR/Operation.h"

namespace mlir::fp4 {

/// Whether `type` is a number that every target computes with.
bool isArithmeticType(Type type);

/// Whether every target has `op`, whatever shape it is applied to.
bool isSupportedArithmetic(Operation *op);

/// What an op of this name must be like, or nothing if none is supported.
StringRef describeSupportedForms(OperationName name);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_PARTITION_ARITHMETIC_H
