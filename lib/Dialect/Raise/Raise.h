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

Replacement raiseContraction(OpBuilder &b, linalg::LinalgOp op);

bool isBlockScaledTosaOp(Operation *op);
Replacement raiseTosaOp(OpBuilder &b, Operation *op);

/// Raises what it can under `root`. With `explain`, near misses get a remark.
void raiseProducts(Operation *root, bool explain);

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_RAISE_H
