//===- Evaluate.h - Scalar ops on known values ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_EVALUATE_H
#define FP4_LIB_DIALECT_RAISE_EVALUATE_H

#include "mlir/IR/Operation.h"

namespace mlir::fp4::raising {

/// The bits of an element of `type`.
unsigned getWidth(Type type);

/// The number that `bits` hold in `type`. Integers are signed.
double toDouble(Type type, const APInt &bits);

/// The bits that an elementwise op gives for those of its operands. Fails for
/// other ops, and where the result is undefined.
std::optional<APInt> evaluateOp(Operation *op, ArrayRef<APInt> operands);

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_EVALUATE_H
