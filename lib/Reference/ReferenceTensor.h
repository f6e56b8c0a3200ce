//===- ReferenceTensor.h - The reference's values ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_REFERENCE_REFERENCETENSOR_H
#define FP4_LIB_REFERENCE_REFERENCETENSOR_H

#include "Reference.h"
#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4::reference {

/// Elements are found on demand, so a matrix stays packed. A scalar has rank 0.
struct Tensor {
  SmallVector<int64_t> shape;
  std::function<Interval(int64_t)> at;

  int64_t size() const { return ShapedType::getNumElements(shape); }
  bool contains(ArrayRef<int64_t> indices) const {
    return llvm::all_of_zip(indices, shape, [](int64_t index, int64_t extent) {
      return index >= 0 && index < extent;
    });
  }
  /// The row-major position of the element nearest to `indices`.
  int64_t flatten(ArrayRef<int64_t> indices) const {
    int64_t flat = 0;
    for (auto [index, extent] : llvm::zip_equal(indices, shape))
      flat = flat * extent + std::clamp<int64_t>(index, 0, extent - 1);
    return flat;
  }
  Interval atIndices(ArrayRef<int64_t> indices) const {
    return at(flatten(indices));
  }
  std::vector<Interval> materialize() const {
    std::vector<Interval> elements(size());
    for (auto [index, element] : llvm::enumerate(elements))
      element = at(static_cast<int64_t>(index));
    return elements;
  }
};

inline Tensor stored(ArrayRef<int64_t> shape, std::vector<Interval> elements) {
  auto shared = std::make_shared<std::vector<Interval>>(std::move(elements));
  return {SmallVector<int64_t>(shape),
          [=](int64_t index) { return (*shared)[index]; }};
}

/// The codes and the scales. Near a tie, one unit in the last place changes a
/// code, so for an inexact `input` this fails if a user needs exact ones.
FailureOr<std::array<Tensor, 2>> quantize(Operation *op, const Tensor &input,
                                          ScaleRule rule, double globalScale);
Tensor dequantize(FloatType type, const Tensor &codes, const Tensor &scales);
Tensor swizzle(SwizzleOp op, const Tensor &source);
Tensor unswizzle(UnswizzleOp op, const Tensor &storage,
                 ArrayRef<int64_t> shape);
Tensor toBytes(const Tensor &codes);

} // namespace mlir::fp4::reference

#endif // FP4_LIB_REFERENCE_REFERENCETENSOR_H
