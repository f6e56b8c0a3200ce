//===- Element.h - Where a reduction's values come from ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_ELEMENT_H
#define FP4_LIB_DIALECT_RAISE_ELEMENT_H

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fp4::raising {

/// A value in one iteration of the reduction being raised.
struct Element {
  Value value;
  /// A tensor's indices, or the loops of the `linalg` op around a scalar, in
  /// terms of the reduction's loops.
  SmallVector<AffineExpr> at;
  /// Whether the ops between make the loops span the whole tensor.
  bool spansTensor = true;

  Type getType() const { return getElementTypeOrSelf(value); }
  bool isTensor() const { return isa<RankedTensorType>(value.getType()); }
  /// Whether it is a tensor, or a scalar that no `linalg` body holds.
  bool isStored() const;
  /// The op that computes it from elements at the same place, or null.
  Operation *getComputation() const;
  Element getOperand(unsigned index) const {
    return {value.getDefiningOp()->getOperand(index), at, spansTensor};
  }
};

/// Follows `element` back through ops that only move it. `stored` gets the last
/// stored element on the way, if there is one.
Element skipMoves(Element element, std::optional<Element> *stored = nullptr);

/// An integer as a function of the loops, or null.
AffineExpr getAffineValue(const Element &element);

/// The value of `expr` in one iteration.
int64_t evaluate(AffineExpr expr, ArrayRef<int64_t> loops);

/// Why a reduction is left as it is.
template <typename... Args>
llvm::Error reject(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...));
}

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_ELEMENT_H
