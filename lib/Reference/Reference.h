//===- Reference.h - What a function should compute -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An interpreter that shares no code with the passes. It sums products in
// float64, and gives for each result the interval that the numerics allow. It
// reads the function as it was written, so it checks raising too.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_REFERENCE_REFERENCE_H
#define FP4_LIB_REFERENCE_REFERENCE_H

#include "Array.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// Both ends are NaN where the value must be NaN.
struct Interval {
  double low, high;

  bool contains(double value) const {
    return std::isnan(low) ? std::isnan(value) : low <= value && value <= high;
  }
};

/// The value of an element of `type` whose bits are `bits`.
double decodeElement(Type type, uint64_t bits);

/// The intervals of the elements of each result, in row-major order. With
/// `relaxed`, they also hold the values that come without the roundings to 16
/// bits.
FailureOr<SmallVector<std::vector<Interval>>>
evaluateReference(func::FuncOp function, ArrayRef<Array> arguments,
                  bool relaxed = false);

/// An error for the first element of `results` that lies outside its interval.
llvm::Error compareWithReference(func::FuncOp function, ArrayRef<Array> results,
                                 ArrayRef<std::vector<Interval>> reference);

/// The results of a scalar op, for any operands within their intervals.
FailureOr<SmallVector<Interval>>
evaluateScalarOp(Operation *op, ArrayRef<Interval> operands, bool relaxed);

/// The nearest value of a float `type`.
double roundTo(Type type, double value);

} // namespace mlir::fp4

#endif // FP4_LIB_REFERENCE_REFERENCE_H
