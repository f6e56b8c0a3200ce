//===- Interpreter.h - The state of the reference ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_REFERENCE_INTERPRETER_H
#define FP4_LIB_REFERENCE_INTERPRETER_H

#include "ReferenceTensor.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

namespace mlir::fp4::reference {

inline Tensor splat(ArrayRef<int64_t> shape, Interval value) {
  return {SmallVector<int64_t>(shape), [=](int64_t) { return value; }};
}

inline Interval multiply(Interval lhs, Interval rhs) {
  auto [low, high] = std::minmax({lhs.low * rhs.low, lhs.low * rhs.high,
                                  lhs.high * rhs.low, lhs.high * rhs.high});
  return {low, high};
}

/// A sum in float64, and the error that adding its terms in f32 allows.
struct Sum {
  explicit Sum(Interval start = {0, 0}) { add(start); }

  void add(Interval term) {
    exact = {exact.low + term.low, exact.high + term.high};
    error +=
        0x1p-16 * std::max(std::abs(term.low), std::abs(term.high)) + 0x1p-126;
  }
  Interval get() const {
    return std::isfinite(error)
               ? Interval{exact.low - error, exact.high + error}
               : exact;
  }

  Interval exact = {0, 0};
  double error = 0;
};

class Interpreter {
public:
  /// With `relaxed`, a rounding to 16 bits may also be left out.
  explicit Interpreter(bool relaxed) : relaxed(relaxed) {}

  FailureOr<SmallVector<Tensor>> call(func::FuncOp function,
                                      ArrayRef<Tensor> arguments);

private:
  LogicalResult evaluate(Operation *op);
  LogicalResult evaluateElementwise(Operation *op);
  LogicalResult evaluateScalar(Operation *op);
  LogicalResult evaluateLinalg(linalg::LinalgOp op);
  LogicalResult evaluateConstant(Operation *op, Attribute value);
  Tensor evaluateMatvec(ScaledMatvecOp op);
  Tensor evaluateMatmul(tosa::MatmulTBlockScaledOp op);
  Tensor evaluateSlice(tensor::ExtractSliceOp op);
  Tensor evaluateInsertion(tensor::InsertSliceOp op);
  Tensor evaluateConcat(tensor::ConcatOp op);
  Tensor evaluateSoftmax(linalg::SoftmaxOp op);
  Tensor evaluateFromBytes(FromBytesOp op);

  Tensor get(Value value) const { return values.lookup(value); }
  SmallVector<int64_t> getIntegers(ArrayRef<OpFoldResult> mixed) const {
    return llvm::map_to_vector(mixed, [&](OpFoldResult size) {
      if (auto value = dyn_cast<Value>(size))
        return static_cast<int64_t>(get(value).at(0).low);
      return cast<IntegerAttr>(cast<Attribute>(size)).getInt();
    });
  }

  bool relaxed;
  DenseMap<Value, Tensor> values;
  /// Known results of ops on integers, which are slow to fold.
  DenseMap<std::tuple<Operation *, int64_t, int64_t>, Interval> folded;
  /// The iteration of the `linalg` op being evaluated.
  SmallVector<int64_t> loopIndices;
};

} // namespace mlir::fp4::reference

#endif // FP4_LIB_REFERENCE_INTERPRETER_H
