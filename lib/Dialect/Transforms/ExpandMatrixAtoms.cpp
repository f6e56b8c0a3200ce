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

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;

namespace {
/// The eight elements of a word, as four pairs.
using Pairs = std::array<Value, 4>;

class DecodedTiles {
public:
  DecodedTiles(BitBuilder &b, LaneContractOp op, const Chip &chip);
  Value expand();

private:
  Value toPair(Value scalar) {
    Value wide = vector::BroadcastOp::create(
        b, VectorType::get(2, scalar.getType()), scalar);
    return arith::TruncFOp::create(b, pairType, wide);
  }
  Pairs split(Value elements, int64_t first);
  Value placeBits(Value word, int64_t pair);
  Pairs decode(Value codes, Value scales, ArrayRef<int64_t> chunk, int64_t word,
               int shrink);
  SmallVector<Pairs, 2> getVector(ArrayRef<int64_t> chunk, int64_t word);
  Value multiply(int64_t rowTile, int64_t vectorTile);
  Value getSum(Value tile, int64_t row, int64_t vector);

  BitBuilder &b;
  LaneContractOp op;
  AtomKind kind;
  AtomLayout layout;
  bool isE4M3;
  FloatType type;
  VectorType pairType;
  /// Whether the chip converts codes to `type`, which keeps their order.
  bool converts;
  /// The matrix is decoded times 2^-matrixShrink.
  int matrixShrink = 0;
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
  converts = chip.has(usesF16 ? Chip::ConvertE2M1 : Chip::ConvertE2M1BF16);
  // Undoing all of `placeBits`' bias would take 448 out of range. Undoing the
  // rest along with the scale saves a multiplication for each pair.
  if (isE4M3 && !converts)
    matrixShrink = usesF16 ? 7 : 8;
}

/// Eight 16-bit elements, paired as `decode` pairs codes.
Pairs DecodedTiles::split(Value elements, int64_t first) {
  Pairs pairs;
  for (auto [index, pair] : llvm::enumerate(pairs))
    pair = converts ? b.pick(elements, 2, first + 2 * index, 1)
                    : b.pick(elements, 2, first + index, 4);
  return pairs;
}

/// Codes `pair` and `pair + 4` of `word`, with the sign on top of each half and
/// the other three bits across the end of the exponent. That is their value,
/// 0.5 as a subnormal included, under the type's bias in place of 1.
Value DecodedTiles::placeBits(Value word, int64_t pair) {
  if (type.isF16()) {
    auto move = [&](int64_t bits) {
      return bits < 0 ? b.shiftRight(word, -bits) : b.shiftLeft(word, bits);
    };
    Value sign = b.bitAnd(move(12 - 4 * pair), 0x80008000);
    return arith::OrIOp::create(b, sign,
                                b.bitAnd(move(9 - 4 * pair), 0x0E000E00));
  }
  // The copies of a nibble at bits 6 and 12 do not meet, so one multiplication
  // makes both.
  int64_t shift = 4 * (pair % 2);
  Value nibbles =
      b.bitAnd(b.shiftRight(word, 8 * (pair / 2)), 0x000F000F << shift);
  return b.bitAnd(b.with<arith::MulIOp>(nibbles, 0x1040 >> shift), 0x81C081C0);
}

/// A word of codes, times its scale and 2^-shrink.
Pairs DecodedTiles::decode(Value codes, Value scales, ArrayRef<int64_t> chunk,
                           int64_t word, int shrink) {
  Value bits =
      b.extract(b.reinterpret(b.extract(codes, chunk), b.getI32Type()), word);
  Value scale =
      b.extract(b.toF32(b.extract(scales, chunk)), isE4M3 ? word / 2 : 0);
  int bias = type.isF16() ? 14 : 126;
  Pairs pairs;
  if (converts) {
    Value nibbles = b.reinterpret(bits, getElementTypeOrSelf(codes));
    pairs = split(arith::ExtFOp::create(b, b.like(nibbles, type), nibbles), 0);
  } else {
    for (auto [index, pair] : llvm::enumerate(pairs)) {
      pair = b.reinterpret(placeBits(bits, index), type);
      if (!shrink)
        pair = b.times(pair, std::ldexp(1, bias));
    }
  }
  Value factor =
      toPair(shrink ? b.times(scale, std::ldexp(1, bias - shrink)) : scale);
  for (Value &pair : pairs)
    pair = arith::MulFOp::create(b, pair, factor);
  return pairs;
}

/// Pieces in `type` that add up to eight elements of a vector.
SmallVector<Pairs, 2> DecodedTiles::getVector(ArrayRef<int64_t> chunk,
                                              int64_t word) {
  if (op.getVectorScales())
    return {decode(op.getVector(), op.getVectorScales(), chunk, word,
                   /*shrink=*/0)};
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
Value DecodedTiles::multiply(int64_t rowTile, int64_t vectorTile) {
  Value sums = b.real(VectorType::get(4, b.getF32Type()), 0);
  int64_t rows = layout.rows.run;
  for (int64_t chunk : llvm::seq(op.getMatrix().getType().getDimSize(1)))
    for (int64_t word : llvm::seq(4)) {
      SmallVector<Pairs, 2> matrix;
      for (int64_t row : llvm::seq(rows))
        matrix.push_back(decode(op.getMatrix(), op.getMatrixScales(),
                                {rowTile * rows + row, chunk}, word,
                                matrixShrink));
      for (const Pairs &vector : getVector({vectorTile, chunk}, word))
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
  Value isOwner = arith::CmpIOp::create(
      b, arith::CmpIPredicate::eq, b.bitAnd(lane, 3), b.shiftRight(lane, 3));
  Value even = b.extract(tile, 2 * row);
  Value sum =
      arith::SelectOp::create(b, isOdd, b.extract(tile, 2 * row + 1), even);
  return arith::SelectOp::create(b, isOwner, sum, b.real(b.getF32Type(), 0));
}

Value DecodedTiles::expand() {
  Value partials = op.getPartials();
  int64_t rows = layout.sumRows.run, vectors = layout.sumVectors.run;
  Value unit = b.real(b.getF32Type(), std::ldexp(1, matrixShrink));
  for (int64_t rowTile : llvm::seq(op.getType().getDimSize(1) / rows))
    for (int64_t vectorTile : llvm::seq(op.getType().getDimSize(0) / vectors)) {
      Value tile = multiply(rowTile, vectorTile);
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
