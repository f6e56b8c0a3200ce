//===- SoftFloat.h - Exact float ops from simpler ones ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Rounding to odd truncates, and sets the last bit if anything was lost. A
// second rounding, to at least two bits fewer, then equals a single one.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_SOFTFLOAT_H
#define FP4_LIB_CONVERSION_SOFTFLOAT_H

#include "Support/BitBuilder.h"

namespace mlir::fp4 {

/// An f64 as f32, rounded to odd.
Value narrowToOdd(BitBuilder &b, Value wide);

/// An integer as f64, rounded to odd.
Value convertToOdd(BitBuilder &b, Value integer, bool isSigned);

/// `x * y + z` on floats of at most 32 bits, as f64, rounded to odd.
Value multiplyAddToOdd(BitBuilder &b, Value x, Value y, Value z);

/// `x * y + z` on f64, rounded once.
Value multiplyAddF64(BitBuilder &b, Value x, Value y, Value z);

/// An f16 as f32.
Value extendF16(BitBuilder &b, Value half);

/// An f32 as f16, E5M2 or E4M3, rounded to nearest even.
Value truncate(BitBuilder &b, Value single, FloatType narrow);

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_SOFTFLOAT_H
