//===- Problem.h - What a schedule depends on -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_SCHEDULE_PROBLEM_H
#define FP4_LIB_TRANSFORMS_SCHEDULE_PROBLEM_H

#include "Dialect/IR/Format.h"

namespace mlir::fp4 {

/// A product's formats and extents. Extents that are dynamic are absent.
struct Problem {
  /// With a `count`, that stands in for the extent of `findCountedLoop`.
  explicit Problem(ScaledMatvecOp op,
                   std::optional<int64_t> count = std::nullopt);

  /// The product over tiles of `tileVectors` that grouping by expert would
  /// leave, if each vector chose its expert at random.
  Problem inGroupsOf(int64_t tileVectors) const;

  int64_t getBlockSize() const { return describe(formats.matrix).blockSize; }

  Formats formats;
  bool quantizesVector, isOverlapped, isBatchInvariant;
  /// Whether the vector has an N, even one of 1.
  bool hasVectorLoop;
  /// The products that feed the same epilogue, and so share its kernel.
  int64_t siblings = 1;
  /// A vector with an expert of its own counts as a batch.
  std::optional<int64_t> batches, vectors, rows, k;
  /// The arithmetic ops for each element of the vectors, and the reductions of
  /// each vector, in a prologue that the kernel could run.
  struct Prologue {
    int64_t ops, reductions;
  };
  std::optional<Prologue> prologue;
  /// Products with the same vectors share a launch, and so the chip. This is
  /// the part for this one's kernel, and the product with the largest part.
  double share = 1;
  ScaledMatvecOp leader;
  bool hasExpertPerVector = false;
  /// Whether `batches` or `vectors` only stands for a range of counts.
  bool assumesBatches = false, assumesVectors = false;
  /// How many there are, if the vectors could be grouped by them.
  std::optional<int64_t> experts;
  /// Set by `inGroupsOf`: the vectors in all tiles, and the experts that have
  /// any.
  std::optional<int64_t> groupedVectors, chosenExperts;
  /// N as the types give it; `vectors` is the N to choose for.
  std::optional<int64_t> typedVectors;
  /// For the matrix, its scales, the vector and its scales: the adjacent
  /// elements of each swizzled layout among the siblings, and 0 for a plain
  /// one.
  std::array<SmallVector<int64_t, 2>, 4> layoutRuns;
};

/// The dynamic loop of `op` whose extent its best schedule depends on, if it
/// has one: that of the vectors, or of the tokens that choose experts.
std::optional<unsigned> findCountedLoop(ScaledMatvecOp op);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_SCHEDULE_PROBLEM_H
