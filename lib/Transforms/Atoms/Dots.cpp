//===- Dots.cpp - Atoms in which each lane multiplies alone ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An expansion decodes the vector afresh for each row, and leaves it to CSE and
// loop-invariant motion to keep one copy.
//
//===----------------------------------------------------------------------===//

#include "Expansions.h"
#include "FloatPairs.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;

namespace {
/// One lane's run of a row or a vector, and its scales if it has any.
struct Chunk {
  Value elements, scales;
};

/// Adds the products of two chunks to a vector of partial sums.
using DotFn =
    function_ref<Value(BitBuilder &, Chunk matrix, Chunk vector, Value sums)>;
} // namespace

static constexpr int64_t codesPerWord = 8;

static int64_t getLength(Value vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

/// The words of block `block` of an FP4 chunk.
static SmallVector<Value> getBlockWords(BitBuilder &b, Chunk chunk,
                                        int64_t block) {
  Value words = b.reinterpret(chunk.elements, b.getI32Type());
  int64_t count = getLength(words) / getLength(chunk.scales);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t word) {
    return b.extract(words, block * count + word);
  });
}

/// Adds each block's exact sum, times its scales and `unit`, to the one partial
/// sum. `unit` goes on the vector's scale, where it is paid once for all rows.
static Value addScaledBlocks(
    BitBuilder &b, Chunk matrix, Chunk vector, Value sums, double unit,
    function_ref<Value(ArrayRef<Value>, ArrayRef<Value>)> sumBlock) {
  Value matrixScales = b.toF32(matrix.scales);
  Value vectorScales = b.toF32(vector.scales);
  Value sum = b.extract(sums, 0);
  for (int64_t block : llvm::seq(getLength(matrix.scales))) {
    Value vectorScale = b.times(b.extract(vectorScales, block), unit);
    Value scale =
        arith::MulFOp::create(b, b.extract(matrixScales, block), vectorScale);
    SmallVector<Value> matrixWords = getBlockWords(b, matrix, block);
    Value products = sumBlock(matrixWords, getBlockWords(b, vector, block));
    sum = math::FmaOp::create(b, products, scale, sum);
  }
  return vector::BroadcastOp::create(b, sums.getType(), sum);
}

//===----------------------------------------------------------------------===//
// integer_dot
//===----------------------------------------------------------------------===//

static constexpr uint32_t codeSigns = 0x88888888;

/// Twice the value of the four low codes, as signed bytes. With bit 7 set first
/// no byte of the subtraction borrows from its neighbour, since the magnitudes
/// are at most 12; flipping that bit afterwards leaves the two's complement.
static Value toSignedBytes(BitBuilder &b, Value codes) {
  constexpr uint32_t byteSigns = 0x80808080;
  Value positive = b.bitOr(PositivePartOp::create(b, codes), byteSigns);
  Value negative = PositivePartOp::create(b, b.bitXor(codes, codeSigns));
  return b.bitXor(arith::SubIOp::create(b, positive, negative), byteSigns);
}

/// Sums the matrix's positive and negative elements apart. That takes two
/// `dp4a`s, where making them signed takes three more logic instructions.
static Value expandIntegerDot(BitBuilder &b, Chunk matrix, Chunk vector,
                              Value sums) {
  auto sumBlock = [&](ArrayRef<Value> matrixWords,
                      ArrayRef<Value> vectorWords) -> Value {
    Value positive = b.integer(b.getI32Type(), 0), negative = positive;
    for (auto [word, vectorWord] : llvm::zip_equal(matrixWords, vectorWords))
      for (unsigned shift : {0, 16}) {
        Value bytes = toSignedBytes(b, b.shiftRight(vectorWord, shift));
        auto addDot = [&](Value codes, Value sum) -> Value {
          Value part = PositivePartOp::create(b, b.shiftRight(codes, shift));
          return DotBytesOp::create(b, part, bytes, sum);
        };
        positive = addDot(word, positive);
        negative = addDot(b.bitXor(word, codeSigns), negative);
      }
    return arith::SIToFPOp::create(
        b, b.getF32Type(), arith::SubIOp::create(b, positive, negative));
  };
  // Both factors were doubled.
  return addScaledBlocks(b, matrix, vector, sums, /*unit=*/0.25, sumBlock);
}

//===----------------------------------------------------------------------===//
// half_dot
//===----------------------------------------------------------------------===//

/// A product of two codes is a multiple of 1/4 and at most 36, so f16, with 11
/// bits, holds any sum of 14. Each half of a pair takes 8 and is then widened.
static Value expandHalfDot(BitBuilder &b, Chunk matrix, Chunk vector,
                           Value sums) {
  auto decode = [&](Value word) -> Value {
    Value codes = b.reinterpret(word, Float4E2M1FNType::get(b.getContext()));
    return arith::ExtFOp::create(b, b.like(codes, b.getF16Type()), codes);
  };
  auto sumBlock = [&](ArrayRef<Value> matrixWords,
                      ArrayRef<Value> vectorWords) {
    Value total;
    for (size_t first = 0; first < matrixWords.size(); first += 2) {
      Value pair = b.real(VectorType::get(2, b.getF16Type()), 0);
      for (size_t word : {first, first + 1}) {
        Value lhs = decode(matrixWords[word]), rhs = decode(vectorWords[word]);
        for (int64_t code = 0; code < codesPerWord; code += 2) {
          Value factor = b.pick(lhs, 2, code, 1);
          pair =
              vector::FMAOp::create(b, factor, b.pick(rhs, 2, code, 1), pair);
        }
      }
      for (int64_t half : {0, 1}) {
        Value term = b.toF32(b.extract(pair, half));
        total = total ? arith::AddFOp::create(b, total, term) : term;
      }
    }
    return total;
  };
  return addScaledBlocks(b, matrix, vector, sums, /*unit=*/1, sumBlock);
}

//===----------------------------------------------------------------------===//
// float_dot
//===----------------------------------------------------------------------===//

/// Element `index` of each group of eight, scaled, as f32. For FP4 that is one
/// nibble of every word.
static Value getEighth(BitBuilder &b, Chunk chunk, int64_t index) {
  int64_t words = getLength(chunk.elements) / codesPerWord;
  if (!chunk.scales)
    return b.toF32(b.pick(chunk.elements, words, index, codesPerWord));
  Value shifted =
      b.shiftRight(b.reinterpret(chunk.elements, b.getI32Type()), 4 * index);
  Value nibbles =
      arith::TruncIOp::create(b, b.like(shifted, b.getI4Type()), shifted);
  Value values =
      b.toF32(b.bitcast(nibbles, getElementTypeOrSelf(chunk.elements)));
  int64_t blocks = getLength(chunk.scales);
  return arith::MulFOp::create(
      b, values, b.pick(b.toF32(chunk.scales), blocks, 0, 1, words / blocks));
}

/// Elements are scaled first, which is exact. Scaling the block's sum instead
/// would overflow on a large vector under a small scale.
static Value expandFloatDot(BitBuilder &b, Chunk matrix, Chunk vector,
                            Value sums) {
  for (int64_t index : llvm::seq(codesPerWord)) {
    Value factor = getEighth(b, matrix, index);
    sums = vector::FMAOp::create(b, factor, getEighth(b, vector, index), sums);
  }
  return sums;
}

/// Word `word` of a vector, scaled and then divided by `unit`.
static std::array<Value, 4> getVectorPairs(BitBuilder &b, FloatPairs &pairs,
                                           Chunk vector, int64_t word,
                                           double unit) {
  Value factor = b.real(b.getF32Type(), 1 / unit);
  std::array<Value, 4> values;
  if (vector.scales) {
    values = pairs.decode(
        b.extract(b.reinterpret(vector.elements, b.getI32Type()), word));
    int64_t block = codesPerWord * word * getLength(vector.scales) /
                    getLength(vector.elements);
    factor = arith::MulFOp::create(b, b.toF32(b.extract(vector.scales, block)),
                                   factor);
  } else {
    values = pairs.split(vector.elements, codesPerWord * word);
  }
  for (Value &pair : values)
    pair = pairs.scale(pair, factor);
  return values;
}

/// The same sums, two products to an instruction, in the first partial sum.
///
/// Unless the vector is f32, a block's sum is scaled and not its elements. That
/// sum is at most 192 times the vector's largest element, so a vector with the
/// range of f32 is first divided by 256. Nothing is lost by that: its products
/// have at most 14 significant bits, which f32's subnormals still hold.
static Value expandPairedDot(BitBuilder &b, FloatPairs &pairs, Chunk matrix,
                             Chunk vector, Value sums) {
  Type range =
      getElementTypeOrSelf(vector.scales ? vector.scales : vector.elements);
  bool scalesElements = range.isF32();
  double unit = isa<BFloat16Type, Float8E8M0FNUType>(range) ? 256 : 1;
  // Adding -0 changes no value, so LLVM drops it.
  auto nothing = [&](Type type) { return b.real(type, -0.0); };
  Value total = nothing(b.getF32Type());
  int64_t word = 0;
  for (int64_t block : llvm::seq(getLength(matrix.scales))) {
    Value scale = b.toF32(b.extract(matrix.scales, block));
    Value sum = nothing(VectorType::get(2, b.getF32Type()));
    for (Value codes : getBlockWords(b, matrix, block)) {
      std::array<Value, 4> factors =
          getVectorPairs(b, pairs, vector, word++, unit);
      for (auto [pair, factor] : llvm::zip_equal(pairs.decode(codes), factors))
        sum = math::FmaOp::create(
            b, scalesElements ? pairs.scale(pair, scale) : pair, factor, sum);
    }
    Value low = b.extract(sum, 0);
    Value both = arith::AddFOp::create(b, low, b.extract(sum, 1));
    total = math::FmaOp::create(
        b, both, scalesElements ? b.real(b.getF32Type(), 1) : scale, total);
  }
  if (matchPattern(sums, m_AnyZeroFloat()))
    sums = nothing(sums.getType());
  Value factor = b.real(b.getF32Type(), unit);
  return vector::InsertOp::create(
      b, math::FmaOp::create(b, total, factor, b.extract(sums, 0)), sums, 0);
}

//===----------------------------------------------------------------------===//
// simd_dot
//===----------------------------------------------------------------------===//

/// Sixteen elements of one block, scaled, as f32 in the order 0, 8, 1, 9, ...
/// For FP4 that is two words in every pair of SIMD lanes, which a load can do,
/// and a shift of each lane.
static Value getSixteen(BitBuilder &b, Chunk chunk, int64_t group) {
  SmallVector<int64_t> elements, words;
  SmallVector<int32_t> shifts;
  for (int lane : llvm::seq(16)) {
    elements.push_back(16 * group + lane % 2 * codesPerWord + lane / 2);
    words.push_back(2 * group + lane % 2);
    shifts.push_back(lane / 2 * 4);
  }
  if (!chunk.scales)
    return b.toF32(
        vector::ShuffleOp::create(b, chunk.elements, chunk.elements, elements));

  Value bits = b.reinterpret(chunk.elements, b.getI32Type());
  bits = vector::ShuffleOp::create(b, bits, bits, words);
  bits = arith::ShRUIOp::create(
      b, bits, arith::ConstantOp::create(b, b.getI32VectorAttr(shifts)));
  Value nibbles = arith::TruncIOp::create(b, b.like(bits, b.getI4Type()), bits);
  Value values =
      b.toF32(b.bitcast(nibbles, getElementTypeOrSelf(chunk.elements)));
  int64_t block =
      16 * group * getLength(chunk.scales) / getLength(chunk.elements);
  return arith::MulFOp::create(b, values,
                               b.pick(b.toF32(chunk.scales), 1, block, 1, 16));
}

static Value expandSimdDot(BitBuilder &b, Chunk matrix, Chunk vector,
                           Value sums) {
  for (int64_t group : llvm::seq(getLength(matrix.elements) / 16)) {
    Value factor = getSixteen(b, matrix, group);
    sums = vector::FMAOp::create(b, factor, getSixteen(b, vector, group), sums);
  }
  return sums;
}

//===----------------------------------------------------------------------===//
// All dots
//===----------------------------------------------------------------------===//

static Value expandDots(BitBuilder &b, LaneContractOp op, DotFn dot) {
  auto getChunk = [&](Value elements, Value scales,
                      ArrayRef<int64_t> position) {
    return Chunk{b.extract(elements, position),
                 scales ? b.extract(scales, position) : Value()};
  };
  Value partials = op.getPartials();
  for (int64_t chunk : llvm::seq(op.getMatrix().getType().getDimSize(1)))
    for (int64_t row : llvm::seq(op.getType().getDimSize(1)))
      for (int64_t vector : llvm::seq(op.getType().getDimSize(0))) {
        Chunk lhs =
            getChunk(op.getMatrix(), op.getMatrixScales(), {row, chunk});
        Chunk rhs =
            getChunk(op.getVector(), op.getVectorScales(), {vector, chunk});
        Value sums = dot(b, lhs, rhs, b.extract(partials, {vector, row}));
        partials = vector::InsertOp::create(b, sums, partials,
                                            ArrayRef<int64_t>{vector, row});
      }
  return partials;
}

Expansion fp4::expandIntegerDots(BitBuilder &b, LaneContractOp op) {
  return {expandDots(b, op, expandIntegerDot)};
}

Expansion fp4::expandHalfDots(BitBuilder &b, LaneContractOp op) {
  return {expandDots(b, op, expandHalfDot)};
}

Expansion fp4::expandFloatDots(BitBuilder &b, LaneContractOp op,
                               const Chip &chip) {
  if (!chip.has(Chip::PairedF32))
    return {expandDots(b, op, expandFloatDot)};
  FloatPairs pairs(b, chip);
  return {expandDots(
      b, op, [&](BitBuilder &b, Chunk matrix, Chunk vector, Value sums) {
        return expandPairedDot(b, pairs, matrix, vector, sums);
      })};
}

Expansion fp4::expandSimdDots(BitBuilder &b, LaneContractOp op) {
  return {expandDots(b, op, expandSimdDot)};
}
