//===- AtomLayout.h - Which lane holds what ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An atom spreads each dimension of a tile over the lanes of a subgroup. With
// one digit of radix 4 and stride 1, and runs of 2, a dimension of 16 is held
// by
//
//   0 0 1 1 2 2 3 3  0 0 1 1 2 2 3 3
//
// so each lane's fragment is 2 runs of 2 elements. Tiling, vectorization and
// distribution know nothing else about an instruction.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_ATOMLAYOUT_H
#define FP4_DIALECT_IR_ATOMLAYOUT_H

#include <array>
#include <cstdint>

namespace mlir::fp4 {

/// One digit of a lane's position along a dimension. Counting it up by one
/// moves `laneStride` lanes on. A stride with several bits set describes a
/// diagonal: only the lanes in which those bit fields agree hold anything.
struct LaneDigit {
  int64_t radix = 1;
  int64_t laneStride = 1;
};

/// Element `e` of run `r` in the lane at `position` has the index
/// `(r * getLanes() + position) * run + e`.
struct DimLayout {
  constexpr DimLayout() = default;
  constexpr DimLayout(LaneDigit digit, int64_t run)
      : digits{LaneDigit{}, digit}, run(run) {}
  constexpr DimLayout(LaneDigit slow, LaneDigit fast, int64_t run)
      : digits{slow, fast}, run(run) {}

  int64_t getLanes() const { return digits[0].radix * digits[1].radix; }
  /// Elements covered when each lane holds one run.
  int64_t getSpan() const { return getLanes() * run; }
  /// The same positions, counted in groups of `size` elements.
  DimLayout inGroupsOf(int64_t size) const {
    return {digits[0], digits[1], run / size};
  }

  /// The digits of a position, slowest first.
  std::array<LaneDigit, 2> digits;
  int64_t run = 1;
};

struct AtomLayout {
  /// The elements of K whose scales a lane holds.
  DimLayout getScaleK() const {
    return sharedScaleRun ? DimLayout({}, sharedScaleRun) : k;
  }
  /// A step's K is a multiple of this.
  int64_t getLeastK() const { return getScaleK().getSpan(); }

  /// The matrix is `rows x k`, and the vectors are `vectors x k`.
  DimLayout rows, vectors, k;
  /// The sums are `sumVectors x sumRows x partials`.
  DimLayout sumVectors, sumRows, partials;
  /// Unless it is 0, all lanes of a row hold all of the row's scales, in runs
  /// for so many elements. Otherwise a lane holds those of its own codes.
  int64_t sharedScaleRun = 0;
};

} // namespace mlir::fp4

#endif // FP4_DIALECT_IR_ATOMLAYOUT_H
