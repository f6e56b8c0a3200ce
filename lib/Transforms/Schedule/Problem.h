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
  explicit Problem(ScaledMatvecOp op);

  int64_t getBlockSize() const { return describe(formats.matrix).blockSize; }

  Formats formats;
  bool quantizesVector, isOverlapped, isBatchInvariant;
  /// Whether the vector has an N, even one of 1.
  bool hasVectorLoop;
  /// The products that feed the same epilogue, and so share its kernel.
  int64_t siblings = 1;
  /// A vector with an expert of its own counts as a batch.
  std::optional<int64_t> batches, vectors, rows, k;
  bool hasExpertPerVector = false;
  /// N as the types give it; `vectors` is the N to choose for.
  std::optional<int64_t> typedVectors;
  /// For the matrix, its scales, the vector and its scales: the adjacent
  /// elements of each swizzled layout among the siblings, and 0 for a plain
  /// one.
  std::array<SmallVector<int64_t, 2>, 4> layoutRuns;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_SCHEDULE_PROBLEM_H
