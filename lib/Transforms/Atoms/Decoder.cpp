//===- Decoder.cpp - FP4 codes to scaled 16-bit floats --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"

#include "FloatPairs.h"
#include "Transforms/Utils/Pieces.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;

Decoder::Decoder(BitBuilder &b, Formats formats, const Chip &chip)
    : b(b), chip(chip), isE4M3(formats.matrix == Format::NVFP4),
      vectorPieces(formats.getVectorPieces()) {
  bool usesF16 =
      isE4M3 && (formats.vector == Format::F16 ||
                 (formats.hasScaledVector() &&
                  (chip.has(Chip::ConvertE2M1) || chip.has(Chip::PairedF32))));
  type = usesF16 ? b.getF16Type() : b.getBF16Type();
  pairType = VectorType::get(2, type);
  if (chip.has(Chip::ConvertE2M1))
    converted = b.getF16Type();
  else if (chip.has(Chip::ConvertE2M1BF16) ||
           (!usesF16 && chip.has(Chip::PairedF32)))
    converted = type;
  bias = converted == type ? 0 : converted ? 128 : usesF16 ? 14 : 126;
  // bf16 ends before 2^128.
  general = {std::max(bias - 126, 0), /*isFused=*/bias == 0};
}

Scaling Decoder::getMatrixScaling() const {
  if (!isE4M3)
    return general;
  // The largest E4M3 scale, 448, can be multiplied by 2^7 without overflow in
  // f16, and by 2^119 in bf16.
  return {std::max(bias - (FloatType(type).isF16() ? 7 : 119), 0),
          /*isFused=*/true};
}

std::pair<Scaling, int> Decoder::getScalingForSmallScales() const {
  // With a shrink of 5 the least element, 0.5 * 2^-127, is still a bf16. That
  // leaves room for scales up to 16 or 64, which is more than weights need.
  constexpr int shrink = 5;
  return {{shrink, /*isFused=*/true}, 254 - (bias - shrink)};
}

Pairs Decoder::split(Value elements, int64_t first) {
  Pairs pairs;
  for (auto [index, pair] : llvm::enumerate(pairs))
    pair = converted ? b.pick(elements, 2, first + 2 * index, 1)
                     : b.pick(elements, 2, first + index, 4);
  return pairs;
}

/// Moves codes `pair` and `pair + 4` of `word` into the two halves of a
/// register: the sign to the top bit, and the other three bits to the lowest
/// two of the exponent and the highest of the fraction. As 16-bit floats, the
/// halves are then the codes' values times 2^-bias, the subnormal 0.5 included.
Value Decoder::placeBits(Value word, int64_t pair) {
  auto move = [&](int64_t bits) {
    return bits < 0 ? b.shiftRight(word, -bits) : b.shiftLeft(word, bits);
  };
  if (type.isF16()) {
    Value sign = b.bitAnd(move(12 - 4 * pair), 0x80008000);
    return arith::OrIOp::create(b, sign,
                                b.bitAnd(move(9 - 4 * pair), 0x0E000E00));
  }
  // The two codes of a byte travel together. One copy of the word brings the
  // upper code's magnitude to bits 6 to 8, and another its sign to bit 15. The
  // lower code then lies alike, 4 bits down, and nothing overlaps.
  int64_t upper = 4 * (pair | 1);
  Value magnitudes = move(6 - upper);
  Value both =
      SelectBitsOp::create(b, 0x01FF01FF, magnitudes, move(12 - upper));
  return b.bitAnd(b.shiftLeft(both, upper - 4 * pair), 0x81C081C0);
}

/// The values of a word of codes, times 2^-bias.
Pairs Decoder::decodeCodes(Value word) {
  Pairs pairs;
  if (!converted) {
    for (auto [index, pair] : llvm::enumerate(pairs))
      pair = b.reinterpret(placeBits(word, index), type);
    return pairs;
  }
  Value nibbles = b.reinterpret(word, Float4E2M1FNType::get(b.getContext()));
  pairs =
      split(arith::ExtFOp::create(b, b.like(nibbles, converted), nibbles), 0);
  // As an f16, v * 2^-19 is subnormal: a sign, and the integer 32 |v|. That is
  // below 256, where bf16 too is linear, in units of 2^-133.
  if (converted != type)
    for (Value &pair : pairs)
      pair = b.bitcast(b.times(pair, std::ldexp(1, -19)), type);
  return pairs;
}

/// The scale of a chunk's `word`, times 2^growth, in both halves of a pair.
Value Decoder::getFactor(Value scales, int64_t word, int growth) {
  if (!isE4M3 && growth != 0) {
    // The code is the exponent of a bf16.
    Value code = arith::ExtUIOp::create(
        b, b.getI32Type(), b.bitcast(b.extract(scales, 0), b.getI8Type()));
    return b.reinterpret(
        b.with<arith::MulIOp>(b.with<arith::AddIOp>(code, growth), 0x00800080),
        type);
  }
  Value wide = b.toF32(scales);
  if (!isE4M3)
    return arith::TruncFOp::create(b, pairType, b.pick(wide, 1, 0, 1, 2));
  Value both = b.times(arith::TruncFOp::create(b, pairType, wide),
                       std::ldexp(1, growth));
  return b.pick(both, 1, word / 2, 1, 2);
}

/// The conversion applies an E8M0 scale itself. No hardware has shown what it
/// makes of a NaN, so the first word of a block gets one here.
Pairs Decoder::convertScaled(Value word, Value scale, bool isFirst) {
  Value codes = b.reinterpret(word, Float4E2M1FNType::get(b.getContext()));
  Value scales =
      vector::BroadcastOp::create(b, b.like(codes, scale.getType()), scale);
  Pairs pairs = split(arith::ScalingExtFOp::create(b, b.like(codes, type),
                                                   codes, scales, nullptr),
                      0);
  if (isFirst)
    pairs[0] =
        arith::SelectOp::create(b,
                                b.compare(arith::CmpIPredicate::eq,
                                          b.bitcast(scale, b.getI8Type()), 255),
                                b.real(pairType, NAN), pairs[0]);
  return pairs;
}

/// Each product is exact in bf16, so it is the high half of its f32.
Pairs Decoder::scaleInF32(Value word, Value scale) {
  FloatPairs floats(b, chip);
  Pairs pairs = floats.decode(word);
  for (Value &pair : pairs)
    pair = floats.scale(pair, b.toF32(scale));
  Value halves = b.reinterpret(floats.join(pairs), b.getI16Type());
  return split(b.bitcast(b.pick(halves, 8, 1, 2), type), 0);
}

Pairs Decoder::decode(Value codes, Value scales, ArrayRef<int64_t> chunk,
                      int64_t word, Scaling scaling) {
  Value bits =
      b.extract(b.reinterpret(b.extract(codes, chunk), b.getI32Type()), word);
  if (type.isBF16() && chip.has(Chip::PairedF32)) {
    Value scale = b.extract(b.extract(scales, chunk), isE4M3 ? word / 2 : 0);
    return !isE4M3 && chip.has(Chip::ConvertE2M1BF16)
               ? convertScaled(bits, scale, word == 0)
               : scaleInF32(bits, scale);
  }
  Pairs pairs = decodeCodes(b.bitXor(bits, scaling.negates ? 0x88888888 : 0));
  int growth = bias - scaling.shrink;
  Value factor =
      getFactor(b.extract(scales, chunk), word, scaling.isFused ? growth : 0);
  for (Value &pair : pairs)
    pair = arith::MulFOp::create(
        b, scaling.isFused ? pair : b.times(pair, std::ldexp(1, growth)),
        factor);
  return pairs;
}

SmallVector<Pairs, 2> Decoder::decodeVector(Value vector, Value maybeScales,
                                            ArrayRef<int64_t> chunk,
                                            int64_t word, Scaling scaling) {
  if (maybeScales)
    return {decode(vector, maybeScales, chunk, word, scaling)};
  SmallVector<Pairs, 2> pieces(vectorPieces);
  Pairs pairs = split(b.extract(vector, chunk), 8 * word);
  for (auto [index, pair] : llvm::enumerate(pairs))
    for (auto [piece, value] :
         llvm::zip_equal(pieces, splitIntoPieces(b, pair, type)))
      piece[index] = value;
  return pieces;
}

Value Decoder::getFragment(ArrayRef<Pairs> rows, int64_t half) {
  SmallVector<Value> fragment;
  for (int64_t pair : {2 * half, 2 * half + 1})
    for (const Pairs &row : rows)
      fragment.push_back(row[pair]);
  return b.concatenate(fragment);
}
