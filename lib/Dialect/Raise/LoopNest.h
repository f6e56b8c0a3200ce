//===- LoopNest.h - The loops of a reduction --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_LOOPNEST_H
#define FP4_LIB_DIALECT_RAISE_LOOPNEST_H

#include "Element.h"

namespace mlir::fp4::raising {

/// The loops of a reduction. One of extent 1 is neither parallel nor summed.
/// After the op's own come one that stands for the pick, and the halves of
/// those that were split.
struct LoopNest {
  static llvm::Expected<LoopNest> get(linalg::LinalgOp op);

  /// `expr`, simplified, without the loops of extent 1 or those that were
  /// split, and with the pick as a loop.
  AffineExpr normalize(AffineExpr expr) const;
  /// Whether the two have the same value in every iteration, by their form.
  bool isSame(const Element &lhs, const Element &rhs) const;
  /// Those of `among` that `element` varies with.
  SmallVector<unsigned> getUsed(const Element &element,
                                ArrayRef<unsigned> among) const;
  /// Replaces a parallel loop by one over tiles of `size`, and one within them.
  void split(unsigned loop, int64_t size);
  /// Stands for all the summed loops together.
  unsigned getK() const { return extents.size(); }

  struct Split {
    unsigned whole, outer, inner;
  };

  SmallVector<int64_t> extents;
  SmallVector<unsigned> parallel, summed;
  SmallVector<Split> splits;
  unsigned pick = 0;
};

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_LOOPNEST_H
