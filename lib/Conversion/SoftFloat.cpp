//===- SoftFloat.cpp - Exact float ops from simpler ones ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SoftFloat.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fp4;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

/// Turns `rounded`, which is the nearest float to `rounded + error`, into the
/// odd one of that value's neighbours. An error that is NaN counts as none.
static Value makeOdd(BitBuilder &b, Value rounded, Value error) {
  Type element = getElementTypeOrSelf(rounded);
  Value bits =
      b.bitcast(rounded, b.getIntegerType(element.getIntOrFloatBitWidth()));
  Value isTooLarge =
      arith::XOrIOp::create(b, b.compare(CmpIPredicate::slt, bits, 0),
                            b.compareReal(CmpFPredicate::OLT, error, 0));
  Value truncated = arith::SubIOp::create(
      b, bits, arith::ExtUIOp::create(b, bits.getType(), isTooLarge));
  return arith::SelectOp::create(b, b.compareReal(CmpFPredicate::ONE, error, 0),
                                 b.bitcast(b.bitOr(truncated, 1), element),
                                 rounded);
}

Value fp4::narrowToOdd(BitBuilder &b, Value wide) {
  Value rounded =
      arith::TruncFOp::create(b, b.like(wide, b.getF32Type()), wide);
  Value back = arith::ExtFOp::create(b, wide.getType(), rounded);
  return makeOdd(b, rounded, arith::SubFOp::create(b, wide, back));
}

Value fp4::convertToOdd(BitBuilder &b, Value integer, bool isSigned) {
  if (getElementTypeOrSelf(integer).isInteger(64)) {
    // Beyond 53 bits, the low 11 leave only a trace in the next one.
    constexpr uint64_t low = 0x7FF, limit = uint64_t{1} << 53;
    Value trace = b.with<arith::AddIOp>(b.bitAnd(integer, low), low);
    Value odd = b.bitAnd(arith::OrIOp::create(b, integer, trace), ~low);
    Value fits = b.compare(
        CmpIPredicate::ult,
        b.with<arith::AddIOp>(integer, isSigned ? limit / 2 : 0), limit);
    integer = arith::SelectOp::create(b, fits, integer, odd);
  }
  Type f64 = b.like(integer, b.getF64Type());
  if (isSigned)
    return arith::SIToFPOp::create(b, f64, integer);
  return arith::UIToFPOp::create(b, f64, integer);
}

Value fp4::multiplyAddToOdd(BitBuilder &b, Value x, Value y, Value z) {
  for (Value *operand : {&x, &y, &z})
    *operand =
        arith::ExtFOp::create(b, b.like(x, b.getF64Type()), b.toF32(*operand));
  auto subtract = [&](Value lhs, Value rhs) -> Value {
    return arith::SubFOp::create(b, lhs, rhs);
  };
  // The product is exact, and Knuth's two-sum gives the error of the sum.
  Value product = arith::MulFOp::create(b, x, y);
  Value sum = arith::AddFOp::create(b, product, z);
  Value added = subtract(sum, product);
  Value productError = subtract(product, subtract(sum, added));
  return makeOdd(b, sum,
                 arith::AddFOp::create(b, productError, subtract(z, added)));
}

namespace {
/// A finite f64, as a signed `significand` times `2^(exponent - 1074)`.
struct Unpacked {
  Value significand, exponent;
};
} // namespace

static Unpacked unpack(BitBuilder &b, Value x) {
  Value bits = b.bitcast(x, b.getI64Type());
  Value exponent = b.with<arith::SubIOp>(
      b.with<arith::MaxUIOp>(b.bitAnd(b.shiftRight(bits, 52), 0x7FF), 1), 1);
  Value magnitude = arith::SubIOp::create(b, b.bitAnd(bits, INT64_MAX),
                                          b.shiftLeft(exponent, 52));
  Value sign = b.bitOr(b.with<arith::ShRSIOp>(bits, 63), 1);
  return {arith::MulIOp::create(b, magnitude, sign), exponent};
}

/// The f64 bits nearest to a wide `magnitude`, of more than 53 bits, times
/// `2^(exponent - 1074)`.
static Value roundToF64(BitBuilder &b, Value magnitude, Value exponent) {
  Type wide = magnitude.getType(), i64 = b.getI64Type();
  Value zeros = arith::TruncIOp::create(
      b, i64, math::CountLeadingZerosOp::create(b, magnitude));
  Value surplus = arith::SubIOp::create(
      b, b.integer(i64, wide.getIntOrFloatBitWidth() - 53), zeros);
  Value last =
      b.with<arith::MaxSIOp>(arith::AddIOp::create(b, exponent, surplus), 0);
  Value shift =
      arith::ExtUIOp::create(b, wide, arith::SubIOp::create(b, last, exponent));
  // Just under half a unit, and the rest of it if the kept part is odd.
  Value half = arith::ShLIOp::create(b, b.integer(wide, 1),
                                     b.with<arith::SubIOp>(shift, 1));
  Value odd = b.bitAnd(arith::ShRUIOp::create(b, magnitude, shift), 1);
  Value bias = arith::AddIOp::create(b, b.with<arith::SubIOp>(half, 1), odd);
  Value kept = arith::ShRUIOp::create(
      b, arith::AddIOp::create(b, magnitude, bias), shift);
  // The leading bit, and any carry, add to the exponent's field.
  Value field = b.shiftLeft(b.with<arith::MinSIOp>(last, 0x7FF), 52);
  Value bits =
      arith::AddIOp::create(b, field, arith::TruncIOp::create(b, i64, kept));
  return b.with<arith::MinUIOp>(bits, uint64_t{0x7FF} << 52);
}

/// Adds the terms as integers. One that lies wholly below the other's last bit
/// matters only for its sign, so it is moved up to just below.
Value fp4::multiplyAddF64(BitBuilder &b, Value x, Value y, Value z) {
  constexpr int64_t above = 110, below = 56, spare = 54;
  Type wide = b.getIntegerType(320);
  auto widen = [&](Value value) -> Value {
    return arith::ExtSIOp::create(b, wide, value);
  };
  Unpacked lhs = unpack(b, x), rhs = unpack(b, y), addend = unpack(b, z);
  Value exponent = arith::MaxSIOp::create(
      b,
      b.with<arith::SubIOp>(
          arith::AddIOp::create(b, lhs.exponent, rhs.exponent), 1074),
      b.with<arith::SubIOp>(addend.exponent, above));
  Value distance = b.with<arith::MaxSIOp>(
      arith::SubIOp::create(b, addend.exponent, exponent), -below);
  Value left = widen(lhs.significand);
  Value product = b.shiftLeft(
      arith::MulIOp::create(b, left, widen(rhs.significand)), below + spare);
  Value shift = widen(b.with<arith::AddIOp>(distance, below + spare));
  Value sum = arith::AddIOp::create(
      b, product, arith::ShLIOp::create(b, widen(addend.significand), shift));

  Value bits = roundToF64(b, math::AbsIOp::create(b, sum),
                          b.with<arith::SubIOp>(exponent, below + spare));
  Value result = b.bitcast(bits, b.getF64Type());
  result = arith::SelectOp::create(b, b.compare(CmpIPredicate::slt, sum, 0),
                                   arith::NegFOp::create(b, result), result);
  result = arith::SelectOp::create(b, b.compare(CmpIPredicate::eq, sum, 0),
                                   b.real(z.getType(), 0), result);

  auto isFinite = [&](Value value) {
    return b.compareReal(CmpFPredicate::OLT, math::AbsFOp::create(b, value),
                         std::numeric_limits<double>::infinity());
  };
  result = arith::SelectOp::create(b, isFinite(z), result, z);
  // With a factor that is zero or not finite, the product is exact.
  Value unfused = arith::AddFOp::create(b, arith::MulFOp::create(b, x, y), z);
  for (Value factor : {x, y}) {
    Value isNonzero = b.compareReal(CmpFPredicate::ONE, factor, 0);
    result = arith::SelectOp::create(
        b, arith::AndIOp::create(b, isNonzero, isFinite(factor)), result,
        unfused);
  }
  return result;
}

Value fp4::extendF16(BitBuilder &b, Value half) {
  // The difference between the biases of f32 and f16, in f32's exponent field.
  constexpr uint32_t rebias = (127 - 15) << 23;
  Value bits = arith::ExtUIOp::create(b, b.like(half, b.getI32Type()),
                                      b.bitcast(half, b.getI16Type()));
  Value magnitude = b.bitAnd(bits, 0x7FFF);
  Value normal = b.with<arith::AddIOp>(b.shiftLeft(magnitude, 13), rebias);
  Value subnormal = b.times(
      arith::SIToFPOp::create(b, b.like(half, b.getF32Type()), magnitude),
      0x1p-24);
  Value result = arith::SelectOp::create(
      b, b.compare(CmpIPredicate::slt, magnitude, 0x400),
      b.bitcast(subnormal, b.getI32Type()), normal);
  result = arith::SelectOp::create(
      b, b.compare(CmpIPredicate::slt, magnitude, 0x7C00), result,
      b.bitOr(normal, 0x7F800000));
  Value sign = b.shiftLeft(b.bitAnd(bits, 0x8000), 16);
  return b.bitcast(arith::OrIOp::create(b, result, sign), b.getF32Type());
}

Value fp4::truncate(BitBuilder &b, Value single, FloatType narrow) {
  const llvm::fltSemantics &format = narrow.getFloatSemantics();
  unsigned width = narrow.getWidth();
  int dropped = 24 - static_cast<int>(narrow.getFPMantissaWidth());
  int lowest = APFloat::semanticsMinExponent(format);
  uint32_t offset = (126 + lowest) << 23;
  auto getBits = [](const APFloat &value) {
    return value.bitcastToAPInt().getZExtValue();
  };

  Value bits = b.bitcast(single, b.getI32Type());
  Value magnitude = b.bitAnd(bits, 0x7FFFFFFF);
  // Just under half a unit, and the rest of it if the kept part is odd.
  Value bias =
      b.with<arith::AddIOp>(b.bitAnd(b.shiftRight(magnitude, dropped), 1),
                            (1U << (dropped - 1)) - 1 - offset);
  // The code after the largest number is infinity, or else NaN.
  Value normal = b.with<arith::MinUIOp>(
      b.shiftRight(arith::AddIOp::create(b, magnitude, bias), dropped),
      getBits(APFloat::getLargest(format)) + 1);
  // The last place of this sum is the spacing of the subnormals.
  Value subnormal = b.bitcast(
      b.plus(math::AbsFOp::create(b, single), std::ldexp(1, lowest + dropped)),
      b.getI32Type());
  Value result = arith::SelectOp::create(
      b, b.compare(CmpIPredicate::ult, magnitude, offset + (1 << 23)),
      subnormal, normal);
  result = b.selectOr(b.compare(CmpIPredicate::ugt, magnitude, 0x7F800000),
                      getBits(APFloat::getQNaN(format)), result);
  Value sign = b.bitAnd(b.shiftRight(bits, 32 - width), 1U << (width - 1));
  result = arith::OrIOp::create(b, result, sign);
  return b.bitcast(arith::TruncIOp::create(
                       b, b.like(single, b.getIntegerType(width)), result),
                   narrow);
}
