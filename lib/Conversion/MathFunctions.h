//===- MathFunctions.h - Functions as polynomials ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The functions that upstream's approximations get wrong at integers, near
// their zeros or among the subnormals. docs/numerics.md gives their accuracy.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_MATHFUNCTIONS_H
#define FP4_LIB_CONVERSION_MATHFUNCTIONS_H

#include "Support/BitBuilder.h"

namespace mlir::fp4 {

/// These take and give f32.
Value buildExp(BitBuilder &b, Value x);
Value buildExp2(BitBuilder &b, Value x);
Value buildSin(BitBuilder &b, Value x);
Value buildCos(BitBuilder &b, Value x);

/// An f32 or f64 `x` to a whole power.
Value buildPower(BitBuilder &b, Value x, int64_t exponent);

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_MATHFUNCTIONS_H
