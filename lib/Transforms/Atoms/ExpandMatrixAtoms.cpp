//===- ExpandMatrixAtoms.cpp - Atoms of the matrix unit -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A code times its scale has at most 6 significant bits, so it is exact in
// bf16, and in f16 for NVFP4. The unit multiplies those and adds in f32.
//
//===----------------------------------------------------------------------===//

#include "ExpandMatrixAtoms.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;

namespace {
/// The eight elements of a word, as four pairs.
using Pairs = std::array<Value, 4>;

/// How codes, which start out times 2^-bias, are scaled.
struct Scaling {
  /// The scaled elements are left times 2^-shrink, which the sums make up for.
  int shrink;
  /// Whether the scale takes the rest of the bias along, which saves a
  /// multiplication for each pair but needs room above the scale.
  bool isFused;
  /// Whether the codes' signs are flipped, which the sums make up for too.
  bool negates = false;
};

class DecodedTiles {
public:
  DecodedTiles(BitBuilder &b, LaneContractOp op, const Chip &chip);
  Value expand();

private:
  Value getFactor(Value scales, int64_t word, int growth);
  Pairs split(Value elements, int64_t first);
  Value placeBits(Value word, int64_t pair);
  Pairs decodeCodes(Value word);
  Pairs decode(Value codes, Value scales, ArrayRef<int64_t> chunk, int64_t word,
               Scaling scaling);
  SmallVector<Pairs, 2> decodeVector(ArrayRef<int64_t> chunk, int64_t word);
  Value multiply(int64_t rowTile, int64_t vectorTile, Scaling scaling);
  Value addTiles(Scaling scaling);
  Value hasScaleAbove(int code);
  Value getSum(Value tile, int64_t row, int64_t vector);

  BitBuilder &b;
  LaneContractOp op;
  AtomKind kind;
  AtomLayout layout;
  bool isE4M3;
  FloatType type;
  VectorType pairType;
  /// What the chip converts codes to, which keeps their order; or null.
  FloatType converted;
  /// The exponent that `decodeCodes` leaves to be made up for.
  int bias;
  /// Right for any scale.
  Scaling general;
  /// By tile, chunk and word.
  DenseMap<std::tuple<int64_t, int64_t, int64_t>, SmallVector<Pairs, 2>>
      decodedVectors;
};
} // namespace

DecodedTiles::DecodedTiles(BitBuilder &b, LaneContractOp op, const Chip &chip)
    : b(b), op(op), kind(op.getSchedule().getAtom().getKind()),
      layout(op.getSchedule().getAtom().getLayout()),
      isE4M3(isa<Float8E4M3FNType>(
          op.getMatrixScales().getType().getElementType())) {
  Type vector = op.getVector().getType().getElementType();
  bool usesF16 = isE4M3 && (vector.isF16() ||
                            (isFP4(vector) && chip.has(Chip::ConvertE2M1)));
  type = usesF16 ? b.getF16Type() : b.getBF16Type();
  pairType = VectorType::get(2, type);
  if (chip.has(Chip::ConvertE2M1))
    converted = b.getF16Type();
  else if (!usesF16 && chip.has(Chip::ConvertE2M1BF16))
    converted = type;
  bias = converted == type ? 0 : converted ? 128 : usesF16 ? 14 : 126;
  // bf16 ends before 2^128.
  general = {std::max(bias - 126, 0), /*isFused=*/bias == 0};
}

/// Eight 16-bit elements, paired as `decode` pairs codes.
Pairs DecodedTiles::split(Value elements, int64_t first) {
  Pairs pairs;
  for (auto [index, pair] : llvm::enumerate(pairs))
    pair = converted ? b.pick(elements, 2, first + 2 * index, 1)
                     : b.pick(elements, 2, first + index, 4);
  return pairs;
}

/// Codes `pair` and `pair + 4` of `word`, with the sign on top of each half and
/// the other three bits across the end of the exponent. That is their value,
/// 0.5 as a subnormal included, under the type's bias in place of 1.
Value DecodedTiles::placeBits(Value word, int64_t pair) {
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
Pairs DecodedTiles::decodeCodes(Value word) {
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
Value DecodedTiles::getFactor(Value scales, int64_t word, int growth) {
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

/// A word of codes, times its scale.
Pairs DecodedTiles::decode(Value codes, Value scales, ArrayRef<int64_t> chunk,
                           int64_t word, Scaling scaling) {
  Value bits =
      b.extract(b.reinterpret(b.extract(codes, chunk), b.getI32Type()), word);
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

/// Pieces in `type` that add up to eight elements of a vector.
SmallVector<Pairs, 2> DecodedTiles::decodeVector(ArrayRef<int64_t> chunk,
                                                 int64_t word) {
  if (op.getVectorScales())
    return {decode(op.getVector(), op.getVectorScales(), chunk, word, general)};
  Pairs pairs = split(b.extract(op.getVector(), chunk), 8 * word);
  if (pairs[0].getType() == pairType)
    return {pairs};
  // MXFP4's scales need bf16's range, which holds an f16's 11 bits as 8 and 3.
  Pairs high, low;
  for (auto [pair, upper, lower] : llvm::zip_equal(pairs, high, low)) {
    Value wide = b.toF32(pair);
    Value head = b.bitcast(
        b.bitAnd(b.bitcast(wide, b.getI32Type()), 0xFFFF0000), b.getF32Type());
    upper = arith::TruncFOp::create(b, pairType, head);
    lower = arith::TruncFOp::create(b, pairType,
                                    arith::SubFOp::create(b, wide, head));
  }
  return {high, low};
}

/// The sums of one instruction's tile, over the whole step.
Value DecodedTiles::multiply(int64_t rowTile, int64_t vectorTile,
                             Scaling scaling) {
  Value sums = b.real(VectorType::get(4, b.getF32Type()), 0);
  int64_t rows = layout.rows.run;
  for (int64_t chunk : llvm::seq(op.getMatrix().getType().getDimSize(1)))
    for (int64_t word : llvm::seq(4)) {
      SmallVector<Pairs, 2> matrix;
      for (int64_t row : llvm::seq(rows))
        matrix.push_back(decode(op.getMatrix(), op.getMatrixScales(),
                                {rowTile * rows + row, chunk}, word, scaling));
      for (const Pairs &vector : decodedVectors[{vectorTile, chunk, word}])
        for (int first : {0, 2}) {
          SmallVector<Value> fragment;
          for (int pair : {first, first + 1})
            for (const Pairs &row : matrix)
              fragment.push_back(row[pair]);
          Value lhs = b.concatenate(fragment);
          sums = MultiplyTilesOp::create(
              b, sums, lhs, b.concatenate({vector[first], vector[first + 1]}),
              Value(), Value());
        }
    }
  return sums;
}

/// The lane's sum for one of its rows and vectors of a tile.
Value DecodedTiles::getSum(Value tile, int64_t row, int64_t vector) {
  if (kind != AtomKind::MMADot)
    return b.extract(tile, row * layout.sumVectors.run + vector);
  // Quad q passes its own part of K as row q and as column q, so only the
  // diagonal means anything. Element (q, q) is register q % 2 of lane q / 2.
  Value lane = gpu::LaneIdOp::create(b, b.getIndexAttr(32));
  Value isOdd = b.compare(arith::CmpIPredicate::ne, b.bitAnd(lane, 4), 0);
  Value even = b.extract(tile, 2 * row);
  return arith::SelectOp::create(b, isOdd, b.extract(tile, 2 * row + 1), even);
}

Value DecodedTiles::addTiles(Scaling scaling) {
  Value partials = op.getPartials();
  int64_t rows = layout.sumRows.run, vectors = layout.sumVectors.run;
  int shrink = scaling.shrink + (op.getVectorScales() ? general.shrink : 0);
  Value unit =
      b.real(b.getF32Type(), std::ldexp(scaling.negates ? -1 : 1, shrink));
  for (int64_t rowTile : llvm::seq(op.getType().getDimSize(1) / rows))
    for (int64_t vectorTile : llvm::seq(op.getType().getDimSize(0) / vectors)) {
      Value tile = multiply(rowTile, vectorTile, scaling);
      for (int64_t row : llvm::seq(rows))
        for (int64_t vector : llvm::seq(vectors)) {
          std::array<int64_t, 3> position = {vectorTile * vectors + vector,
                                             rowTile * rows + row, 0};
          Value step = getSum(tile, row, vector);
          Value sum = math::FmaOp::create(
              b, step, unit, b.extract(op.getPartials(), position));
          partials =
              vector::InsertOp::create(b, sum, partials, ArrayRef(position));
        }
    }
  return partials;
}

/// Whether any of the subgroup's E8M0 scales of the matrix has a higher code.
Value DecodedTiles::hasScaleAbove(int code) {
  VectorType scales = op.getMatrixScales().getType();
  Value highest = b.integer(b.getI32Type(), 0);
  for (int64_t row : llvm::seq(scales.getDimSize(0)))
    for (int64_t chunk : llvm::seq(scales.getDimSize(1))) {
      Value scale = b.extract(b.extract(op.getMatrixScales(), {row, chunk}), 0);
      highest = b.createOrFold<arith::MaxUIOp>(
          highest, arith::ExtUIOp::create(b, b.getI32Type(),
                                          b.bitcast(scale, b.getI8Type())));
    }
  return AnyLaneOp::create(b,
                           b.compare(arith::CmpIPredicate::ugt, highest, code));
}

Value DecodedTiles::expand() {
  // Outside any branch, from where a stationary vector could not be hoisted.
  VectorType shape = op.getVector().getType();
  for (int64_t tile : llvm::seq(shape.getDimSize(0)))
    for (int64_t chunk : llvm::seq(shape.getDimSize(1)))
      for (int64_t word : llvm::seq(4))
        decodedVectors[{tile, chunk, word}] = decodeVector({tile, chunk}, word);

  // 448 leaves room for 2^7 in f16, and for 2^119 in bf16.
  if (isE4M3)
    return addTiles(
        {std::max(bias - (type.isF16() ? 7 : 119), 0), /*isFused=*/true});
  if (kind == AtomKind::MFMA)
    return addTiles(general);

  // With a shrink of 5 the least element, 0.5 * 2^-127, is still a bf16. That
  // leaves room for scales up to 16 or 64, which is more than weights need.
  Scaling fused{5, /*isFused=*/true}, rare = general;
  // If both branches decoded the same bits, LLVM would do that before them, for
  // the whole step at once, and run out of registers.
  rare.negates = true;
  auto choice = scf::IfOp::create(b, op.getType(),
                                  hasScaleAbove(254 - (bias - fused.shrink)),
                                  /*withElseRegion=*/true);
  for (auto [block, scaling] : {std::pair(choice.thenBlock(), rare),
                                std::pair(choice.elseBlock(), fused)}) {
    b.setInsertionPointToStart(block);
    scf::YieldOp::create(b, addTiles(scaling));
  }
  return choice.getResult(0);
}

Value fp4::expandDecodedTiles(BitBuilder &b, LaneContractOp op,
                              const Chip &chip) {
  return DecodedTiles(b, op, chip).expand();
}

Value fp4::expandScaledTiles(BitBuilder &b, LaneContractOp op) {
  Value partials = op.getPartials();
  for (int64_t tile : llvm::seq(op.getMatrix().getType().getDimSize(0)))
    for (int64_t vector : llvm::seq(op.getType().getDimSize(0))) {
      SmallVector<Value> elements;
      for (int64_t row : llvm::seq(4))
        elements.push_back(
            b.extract(op.getPartials(), {vector, 4 * tile + row, 0}));
      Value sums = vector::FromElementsOp::create(
          b, VectorType::get(4, b.getF32Type()), elements);
      for (int64_t chunk : llvm::seq(op.getMatrix().getType().getDimSize(1))) {
        std::array inputs = {
            b.extract(op.getMatrix(), {tile, chunk}),
            b.extract(op.getVector(), {vector, chunk}),
            b.extract(b.extract(op.getMatrixScales(), {tile, chunk}), 0),
            b.extract(b.extract(op.getVectorScales(), {vector, chunk}), 0)};
        sums = MultiplyTilesOp::create(b, sums, inputs[0], inputs[1], inputs[2],
                                       inputs[3]);
      }
      for (int64_t row : llvm::seq(4))
        partials = vector::InsertOp::create(
            b, b.extract(sums, row), partials,
            ArrayRef<int64_t>{vector, 4 * tile + row, 0});
    }
  return partials;
}
