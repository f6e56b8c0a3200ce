//===- Reshape.h - Between a tensor's shape and a product's -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_RESHAPE_H
#define FP4_LIB_DIALECT_RAISE_RESHAPE_H

#include "Access.h"

namespace mlir::fp4::raising {

/// The loops that each dimension of a product's operand merges, the slowest
/// first. Without any, a dimension has extent 1.
using Dimensions = SmallVector<SmallVector<unsigned>>;

/// Whether `gather` gives a view, and transposes nothing.
bool isInOrder(const Access &access, const Dimensions &dimensions);

/// Whether `tensor` is a constant, or a reshape of one. `gather` then
/// transposes it at compile time.
bool isConstant(Value tensor);

/// A dimension for each axis of `access`, in their order.
Dimensions getOwnDimensions(const Access &access);

/// The tensor of `access`, with `dimensions`.
Value gather(OpBuilder &b, Location loc, const Access &access,
             const Dimensions &dimensions);

/// The inverse: `gathered` in the type of the tensor of `access`.
Value scatter(OpBuilder &b, Location loc, Value gathered, const Access &access,
              const Dimensions &dimensions);

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_RESHAPE_H
