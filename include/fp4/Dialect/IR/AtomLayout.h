//===- AtomLayout.h - Which lane holds what ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An atom spreads each dimension of a tile over the lanes of a subgroup. With
// `lanes = 4, laneStride = 1, run = 2`, a dimension of 16 is held by lanes
//
//   0 0 1 1 2 2 3 3  0 0 1 1 2 2 3 3
//
// so each lane's fragment is 2 runs of 2 elements. Tiling, vectorization and
// distribution know nothing else about an instruction.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_ATOMLAYOUT_H
#define FP4_DIALECT_IR_ATOMLAYOUT_H

#include <cstdint>

namespace mlir::fp4 {

/// Element `e` of run `r` in `lane` has the index
/// `(r * lanes + lane / laneStride % lanes) * run + e`.
struct DimLayout {
  int64_t lanes = 1;
  int64_t laneStride = 1;
  int64_t run = 1;

  /// Elements covered when each lane holds one run.
  int64_t getSpan() const { return lanes * run; }
  /// The same positions, counted in groups of `size` elements.
  DimLayout inGroupsOf(int64_t size) const {
    return {lanes, laneStride, run / size};
  }
};

struct AtomLayout {
  /// The matrix is `rows x k`, and the vectors are `vectors x k`.
  DimLayout rows, vectors, k;
  /// The sums are `sumVectors x sumRows x partials`.
  DimLayout sumVectors, sumRows, partials;
  /// Of the four lanes that `partials` gives sum `p`, only lane `p / 2` has it.
  bool isDiagonal = false;
};

} // namespace mlir::fp4

#endif // FP4_DIALECT_IR_ATOMLAYOUT_H
