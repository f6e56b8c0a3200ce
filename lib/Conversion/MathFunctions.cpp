//===- MathFunctions.cpp - Functions as polynomials -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MathFunctions.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fp4;

static double getFactorial(int n) {
  return n == 0 ? 1 : n * getFactorial(n - 1);
}

/// Adding this to a small f32 rounds it to an integer, which the low bits hold.
static constexpr float rounder = 0x1.8p23F;

/// `e^r * 2^n`, for `|r| <= ln(2) / 2` and `rounded = n + rounder`.
static Value expandScaledExp(BitBuilder &b, Value r, Value rounded) {
  // The Taylor series' next term is below a tenth of a unit in the last place.
  Value result = b.real(r.getType(), 1 / getFactorial(7));
  for (int degree : llvm::reverse(llvm::seq(7)))
    result = math::FmaOp::create(b, result, r,
                                 b.real(r.getType(), 1 / getFactorial(degree)));
  // Two factors reach the subnormals and infinity, which one exponent cannot.
  Value n = b.with<arith::SubIOp>(b.bitcast(rounded, b.getI32Type()),
                                  llvm::bit_cast<uint32_t>(rounder));
  Value half = b.with<arith::ShRSIOp>(n, 1);
  for (Value part : {half, Value(arith::SubIOp::create(b, n, half))}) {
    Value bits = b.shiftLeft(b.with<arith::AddIOp>(part, 127), 23);
    result = arith::MulFOp::create(b, result, b.bitcast(bits, b.getF32Type()));
  }
  return result;
}

static Value clamp(BitBuilder &b, Value x, double low, double high) {
  Value above = arith::MaximumFOp::create(b, x, b.real(x.getType(), low));
  return arith::MinimumFOp::create(b, above, b.real(x.getType(), high));
}

Value fp4::buildExp(BitBuilder &b, Value x) {
  Type type = x.getType();
  Value r = clamp(b, x, -105, 89);
  Value rounded = math::FmaOp::create(b, r, b.real(type, llvm::numbers::log2e),
                                      b.real(type, rounder));
  Value n = b.plus(rounded, -rounder);
  for (double part :
       {double{llvm::numbers::ln2f}, llvm::numbers::ln2 - llvm::numbers::ln2f})
    r = math::FmaOp::create(b, n, b.real(type, -part), r);
  return expandScaledExp(b, r, rounded);
}

Value fp4::buildExp2(BitBuilder &b, Value x) {
  x = clamp(b, x, -151, 129);
  Value rounded = b.plus(x, rounder);
  Value fraction = arith::SubFOp::create(b, x, b.plus(rounded, -rounder));
  return expandScaledExp(b, b.times(fraction, llvm::numbers::ln2), rounded);
}

/// The sine of an f32 `angle` plus `start` turns, computed in f64.
static Value expandSine(BitBuilder &b, Value angle, double start) {
  // The first 196 bits of 1 / (2 pi), which leave 68 below the point for the
  // largest f32. With its 24 bits, 28 make a product that f64 holds exactly.
  static constexpr std::array pieces = {
      0x28BE60Dp-28,  0xB939105p-56,  0x4A7F09Dp-84, 0x5F47D4Dp-112,
      0x377036Dp-140, 0x8A5664Fp-168, 0x10E4107p-196};
  auto getFraction = [&](Value turns) -> Value {
    return arith::SubFOp::create(b, turns, math::RoundEvenOp::create(b, turns));
  };
  Type f64 = b.like(angle, b.getF64Type());
  Value wide = arith::ExtFOp::create(b, f64, angle);
  // Half turns come off after each piece, so that a sum near a zero of the sine
  // is small, and the later pieces are not rounded away.
  Value turns = b.real(f64, start), removed = b.real(f64, 0);
  for (double piece : pieces) {
    turns = arith::AddFOp::create(b, turns, getFraction(b.times(wide, piece)));
    Value halves =
        b.times(math::RoundEvenOp::create(b, b.times(turns, 2)), 0.5);
    turns = arith::SubFOp::create(b, turns, halves);
    removed = arith::AddFOp::create(b, removed, halves);
  }
  Value isOdd =
      b.compareReal(arith::CmpFPredicate::ONE, getFraction(removed), 0);
  Value y = b.times(turns, 2 * llvm::numbers::pi);
  y = arith::SelectOp::create(b, isOdd, arith::NegFOp::create(b, y), y);

  // Up to pi / 2, the Taylor series' next term is below 2^-30.
  Value square = arith::MulFOp::create(b, arith::NegFOp::create(b, y), y);
  Value series = b.real(f64, 1 / getFactorial(13));
  for (int degree = 11; degree > 0; degree -= 2)
    series = b.plus(arith::MulFOp::create(b, series, square),
                    1 / getFactorial(degree));
  return arith::TruncFOp::create(b, angle.getType(),
                                 arith::MulFOp::create(b, series, y));
}

Value fp4::buildSin(BitBuilder &b, Value x) {
  // The reduction loses the sign of a zero.
  Value isZero = b.compareReal(arith::CmpFPredicate::OEQ, x, 0);
  return arith::SelectOp::create(b, isZero, x, expandSine(b, x, /*start=*/0));
}

Value fp4::buildCos(BitBuilder &b, Value x) {
  // For a negative angle the quarter turn cancels, and never carries.
  Value negative = arith::NegFOp::create(b, math::AbsFOp::create(b, x));
  return expandSine(b, negative, /*start=*/0.25);
}

Value fp4::buildPower(BitBuilder &b, Value x, int64_t exponent) {
  Type type = x.getType();
  if (exponent == 0)
    return b.real(type, 1);
  // Each squaring doubles the error so far, which f64 has the bits for.
  Type wide =
      exponent >= -1 && exponent <= 3 ? type : b.like(x, b.getF64Type());
  if (wide != type)
    x = arith::ExtFOp::create(b, wide, x);
  // Inverting last would turn a power that is subnormal into zero.
  if (exponent < 0)
    x = arith::DivFOp::create(b, b.real(wide, 1), x);
  Value power;
  for (uint64_t left = llvm::AbsoluteValue(exponent); left != 0; left /= 2) {
    if (left % 2 != 0)
      power = power ? arith::MulFOp::create(b, power, x) : x;
    x = arith::MulFOp::create(b, x, x);
  }
  return wide == type ? power : arith::TruncFOp::create(b, type, power);
}
