//===- FloatPairs.h - Codes as pairs of f32 ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_ATOMS_FLOATPAIRS_H
#define FP4_LIB_TRANSFORMS_ATOMS_FLOATPAIRS_H

#include "Support/BitBuilder.h"
#include "Target/Chip.h"

namespace mlir::fp4 {

/// Groups the eight elements of a word as the chip's conversions from FP4 to
/// f32 do, so that each result feeds a paired instruction without a move.
class FloatPairs {
public:
  FloatPairs(BitBuilder &b, const Chip &chip);

  /// Eight elements from `first` on, as f32.
  std::array<Value, 4> split(Value elements, int64_t first);
  /// The values of a word of codes. A zero may lose its sign.
  std::array<Value, 4> decode(Value word);
  /// The eight elements in their own order.
  Value join(ArrayRef<Value> pairs);
  /// `pair` times the f32 `factor`.
  Value scale(Value pair, Value factor);

private:
  BitBuilder &b;
  /// The elements, pair by pair.
  std::array<int64_t, 8> order;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_ATOMS_FLOATPAIRS_H
