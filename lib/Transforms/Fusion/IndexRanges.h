//===- IndexRanges.h - Bounds of indices, on the host -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Builds the host code that finds the least and the greatest value of an index
// before a kernel runs. With static extents it all folds to constants. It uses
// only ops that a launch's description can hold.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_FUSION_INDEXRANGES_H
#define FP4_LIB_TRANSFORMS_FUSION_INDEXRANGES_H

#include "Support/BitBuilder.h"

namespace mlir::fp4 {

/// The values that an index takes while some loops run.
struct IndexRange {
  Value low, high;
  /// Both ends have a magnitude of at most 2^bits.
  unsigned bits;
  /// A bit for each loop that the index depends on.
  uint64_t loops = 0;
  /// Whether the index reaches both ends. If not, they are only bounds.
  bool isTight = true;
  /// Whether it takes every value between them.
  bool isDense = true;
};

/// Interval arithmetic that notices when 64 bits would overflow.
class RangeBuilder : public BitBuilder {
public:
  /// A tensor has at most 2^48 elements.
  static constexpr unsigned extentBits = 48;

  /// Builds before `op`.
  explicit RangeBuilder(Operation *op);

  Value index(int64_t value) { return integer(getIndexType(), value); }

  /// One number.
  IndexRange point(OpFoldResult value);
  /// The numbers below `count`, which loop number `loop` runs through.
  IndexRange loop(unsigned loop, OpFoldResult count);

  IndexRange add(const IndexRange &lhs, const IndexRange &rhs);
  IndexRange multiply(const IndexRange &lhs, const IndexRange &rhs);
  /// Fails on a divisor that is no positive constant.
  FailureOr<IndexRange> evaluate(AffineExpr expr, ArrayRef<IndexRange> dims,
                                 ArrayRef<IndexRange> symbols = {});
  /// The range of the result of `op`, if it is arithmetic that can be followed.
  FailureOr<IndexRange> evaluate(Operation *op, ArrayRef<IndexRange> operands);

  /// How far `range` leaves the numbers below `extent`. It is the largest index
  /// if any range so far has overflowed.
  Value getOverrun(const IndexRange &range, OpFoldResult extent);

private:
  /// Notes an overflow unless `value` has a magnitude of at most `limit`.
  void requireAtMost(Value value, Value limit);
  /// Leaves room to add `range` to another.
  IndexRange narrow(IndexRange range);
  IndexRange floorDivide(IndexRange range, int64_t divisor);
  IndexRange modulo(IndexRange range, int64_t divisor);
  Value getMagnitude(Value value);
  Value getRemainder(Value value, int64_t divisor);

  Value hasOverflowed;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_FUSION_INDEXRANGES_H
