//===- QuantizeBlock.cpp - The arithmetic of fp4.quantize -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "QuantizeBlock.h"

using namespace mlir;
using namespace mlir::fp4;
using Predicate = arith::CmpIPredicate;

static constexpr uint32_t infinityBits = 0x7F800000;

/// The f32 bits of the largest magnitude. Magnitudes order as their bits do,
/// with NaN above infinity, so a NaN is never lost.
static Value getMaxBits(BitBuilder &b, Value values) {
  Type element = getElementTypeOrSelf(values);
  unsigned width = element.getIntOrFloatBitWidth();
  Value magnitudes = b.bitAnd(b.bitcast(values, b.getIntegerType(width)),
                              llvm::maskTrailingOnes<uint32_t>(width - 1));
  Value max =
      vector::ReductionOp::create(b, vector::CombiningKind::MAXUI, magnitudes);
  return b.bitcast(b.toF32(b.bitcast(max, element)), b.getI32Type());
}

/// Zero codes under a NaN scale keep the targets' conversions of NaN out of it.
static Value encode(BitBuilder &b, Value values, Value scale, Value isFaulty) {
  SmallVector<Value> words;
  for (int64_t first = 0;
       first < cast<VectorType>(values.getType()).getNumElements(); first += 8)
    words.push_back(b.selectOr(
        isFaulty, 0, EncodeOp::create(b, b.pick(values, 8, first, 1), scale)));
  return b.reinterpret(
      vector::FromElementsOp::create(
          b, VectorType::get(words.size(), b.getI32Type()), words),
      b.getI8Type());
}

static Value toScale(BitBuilder &b, Value code, Type type) {
  return b.bitcast(arith::TruncIOp::create(b, b.getI8Type(), code), type);
}

/// What carries into the exponent exactly when the rule doubles the scale: from
/// a fraction of 0x600000 (1.75) on, or above 0x400000 (1.5).
static uint32_t getBump(ScaleRule rule) {
  return rule == ScaleRule::Even    ? 0x200000
         : rule == ScaleRule::RCeil ? 0x3FFFFF
                                    : 0;
}

QuantizedBlock fp4::quantizeMXFP4(BitBuilder &b, Value values, ScaleRule rule) {
  Value max = getMaxBits(b, values);
  Value isFaulty = b.compare(Predicate::uge, max, infinityBits);
  Value exponent = b.shiftRight(b.with<arith::AddIOp>(max, getBump(rule)), 23);
  // The largest code, 6, has the exponent 2.
  Value code = b.with<arith::SubIOp>(b.with<arith::MaxUIOp>(exponent, 2), 2);
  Value scale = toScale(b, b.selectOr(isFaulty, 255, code),
                        Float8E8M0FNUType::get(b.getContext()));
  return {encode(b, values, scale, isFaulty), scale};
}

/// Rounds `value`, between 2^-9 and 448, to E4M3's three fraction bits. Adding
/// 2^20 times its binade leaves f32 just so many; below 2^-6 the spacing is
/// that of the binade of 2^-6.
static Value roundToE4M3(BitBuilder &b, Value value) {
  Value binade = b.with<arith::MaxUIOp>(
      b.bitAnd(b.bitcast(value, b.getI32Type()), infinityBits), (127 - 6)
                                                                    << 23);
  Value magic =
      b.bitcast(b.with<arith::AddIOp>(binade, 20 << 23), b.getF32Type());
  return arith::SubFOp::create(b, arith::AddFOp::create(b, value, magic),
                               magic);
}

QuantizedBlock fp4::quantizeNVFP4(BitBuilder &b, Value values,
                                  Value globalScale) {
  Type f32 = b.getF32Type();
  Value global = globalScale ? globalScale : b.real(f32, 1);
  Value max = getMaxBits(b, values);
  Value wanted =
      arith::DivFOp::create(b, b.bitcast(max, f32), b.times(global, 6));
  Value isFaulty = arith::OrIOp::create(
      b, b.compare(Predicate::uge, max, infinityBits),
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, wanted, wanted));
  Value isZero = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, wanted,
                                       b.real(f32, 0));
  wanted = arith::SelectOp::create(b, isZero, b.real(f32, 1), wanted);
  wanted = arith::MinNumFOp::create(
      b, arith::MaxNumFOp::create(b, wanted, b.real(f32, 0x1p-9)),
      b.real(f32, 448));
  Value rounded = roundToE4M3(b, wanted);

  // Moving the bias from 127 to 7 lines the bits up, subnormals included.
  Value code =
      b.shiftRight(b.bitcast(b.times(rounded, 0x1p-120), b.getI32Type()), 20);
  Value wide = b.toF32(values);
  Value divisor = vector::BroadcastOp::create(
      b, wide.getType(), arith::MulFOp::create(b, rounded, global));
  return {encode(b, arith::DivFOp::create(b, wide, divisor), /*scale=*/{},
                 isFaulty),
          toScale(b, b.selectOr(isFaulty, 0x7F, code),
                  Float8E4M3FNType::get(b.getContext()))};
}
