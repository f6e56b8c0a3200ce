//===- BlockScale.cpp - How fp4.quantize picks a scale --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BlockScale.h"

using namespace mlir;
using namespace mlir::fp4;
using Predicate = arith::CmpIPredicate;

static constexpr uint32_t infinityBits = 0x7F800000;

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

BlockScale fp4::chooseMXFP4Scale(BitBuilder &b, Value max, ScaleRule rule) {
  Value isFaulty = b.compare(Predicate::uge, max, infinityBits);
  Value exponent = b.shiftRight(b.with<arith::AddIOp>(max, getBump(rule)), 23);
  // The largest code, 6, has the exponent 2.
  Value code = b.with<arith::SubIOp>(b.with<arith::MaxUIOp>(exponent, 2), 2);
  Value scale = toScale(b, b.selectOr(isFaulty, 255, code),
                        Float8E8M0FNUType::get(b.getContext()));
  return {scale, isFaulty, /*divisor=*/{}};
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

BlockScale fp4::chooseNVFP4Scale(BitBuilder &b, Value max, Value globalScale) {
  Type f32 = b.getF32Type();
  Value global = globalScale ? globalScale : b.real(f32, 1);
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
  return {toScale(b, b.selectOr(isFaulty, 0x7F, code),
                  Float8E4M3FNType::get(b.getContext())),
          isFaulty, arith::MulFOp::create(b, rounded, global)};
}
