//===- Raise.h - Block-scaled products in upstream dialects -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_RAISE_H
#define FP4_LIB_DIALECT_RAISE_RAISE_H

#include "Element.h"

namespace mlir::fp4::raising {

/// What replaces the results of an op, or why it is left. It is built at the
/// builder's position, and nothing is built for an op that is left.
using Replacement = llvm::Expected<SmallVector<Value>>;

Replacement raiseContraction(OpBuilder &b, linalg::LinalgOp op, bool relaxed);

bool isReduction(Operation *op);

/// Whether `tensor` comes from FP4, from nibbles of bytes or from a table of
/// FP4's values, with no reduction between.
bool mayHoldFP4(Value tensor);

/// Whether such data reaches `op`, so that its author would expect a product.
bool isNearMiss(Operation *op);

bool isBlockScaledTosaOp(Operation *op);
Replacement raiseTosaOp(OpBuilder &b, Operation *op);

/// Raises what it can under `root`, in silence.
void raiseProducts(Operation *root, bool relaxed);

/// The same, but each near miss gets a remark, or with `strict` an error.
LogicalResult raiseAndExplain(Operation *root, bool relaxed, bool strict);

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_RAISE_H
