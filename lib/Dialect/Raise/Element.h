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
  /// An index that is read from data, such as an expert's. Symbol 0 stands for
  /// it in `at`.
  std::shared_ptr<const Element> pick = nullptr;

  /// `other`, which is read at `indices` to give this element.
  Element moveTo(Value other, SmallVector<AffineExpr> indices) const {
    return {other, std::move(indices), spansTensor, pick};
  }

  Type getType() const { return getElementTypeOrSelf(value); }
  bool isTensor() const { return isa<RankedTensorType>(value.getType()); }
  /// Whether it is a tensor, or a scalar that no `linalg` body holds.
  bool isStored() const;
  /// The op that computes it from elements at the same place, or null.
  Operation *getComputation() const;
  Element getOperand(unsigned index) const {
    return moveTo(value.getDefiningOp()->getOperand(index), at);
  }
};

/// Follows `element` back through ops that only move it. `stored` gets the last
/// stored element on the way, if there is one.
Element skipMoves(Element element, std::optional<Element> *stored = nullptr);

/// The element that a `tensor.extract` reads, if exactly one of its indices
/// comes from data. That index becomes the pick.
std::optional<Element> undoGather(const Element &element);

/// The scalar that fills `tensor`, as a value or a constant, or null.
OpFoldResult getSplat(Value tensor);

/// An integer as a function of the loops, or null.
AffineExpr getAffineValue(const Element &element);

/// The value of `expr` in one iteration, with a pick of 0.
int64_t evaluate(AffineExpr expr, ArrayRef<int64_t> loops);

/// Why a reduction is left as it is.
template <typename... Args>
llvm::Error reject(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...));
}

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_ELEMENT_H
