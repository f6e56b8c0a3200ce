//===- PrepareImage.cpp - The threads of fp4.prepare_vectors --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Four lanes of the product hold 128 elements of a row, four words each. A
// thread here takes the same word of all four, for one vector: four loads of 16
// bytes, which it transposes into four stores. A subgroup covers whole sectors
// with the loads, and whole lines with the stores.
//
//===----------------------------------------------------------------------===//

#include "PrepareImage.h"

#include "Transforms/Utils/Pieces.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fp4;

static constexpr int64_t wordElements = 8, words = 4, lanes = 4;

SmallVector<OpFoldResult> fp4::getImageThreads(OpBuilder &b,
                                               PrepareVectorsOp op) {
  SmallVector<OpFoldResult> image =
      memref::getMixedSizes(b, op.getLoc(), op.getImage());
  SmallVector<OpFoldResult> threads(ArrayRef(image).drop_back(4));
  threads.append({image.end()[-2], image.end()[-4], b.getIndexAttr(words),
                  b.getIndexAttr(PrepareVectorsOp::tileVectors)});
  return threads;
}

/// Reads `count` elements of `row` from `column` on, or zeros past its end.
static Value readBlock(BitBuilder &b, Value buffer, SmallVector<Value> row,
                       Value column, int64_t count) {
  auto type = cast<MemRefType>(buffer.getType());
  Type element = type.getElementType();
  // E8M0 has no zero, but its zero bits are finite, as padding needs.
  TypedAttr zero = b.getZeroAttr(b.getI8Type());
  if (auto real = dyn_cast<FloatType>(element))
    zero = FloatAttr::get(
        real, APFloat(real.getFloatSemantics(), APInt(real.getWidth(), 0)));
  row.push_back(column);
  return vector::TransferReadOp::create(
      b, VectorType::get(count, element), buffer, row,
      arith::ConstantOp::create(b, zero), ArrayRef(false));
}

/// The eight elements of `row` from `column` on, as 16-bit floats.
static Value readWord(BitBuilder &b, PrepareVectorsOp op,
                      InlinedPrologue *prologue, const SmallVector<Value> &row,
                      Value column) {
  if (prologue) {
    int64_t last = op.getSource().getType().getShape().back() - wordElements;
    Value word = prologue->read(b, row, b.with<arith::MinUIOp>(column, last),
                                wordElements);
    return arith::SelectOp::create(
        b, b.compare(arith::CmpIPredicate::ule, column, last), word,
        b.real(word.getType(), 0));
  }
  if (!op.getScales())
    return readBlock(b, op.getSource(), row, column, wordElements);
  int64_t block = getBlockSize(getElementTypeOrSelf(op.getScales()));
  Value bytes = readBlock(b, op.getSource(), row,
                          b.with<arith::DivUIOp>(column, 2), wordElements / 2);
  Value scale = readBlock(b, op.getScales(), row,
                          b.with<arith::DivUIOp>(column, block), 1);
  Value word = b.extract(b.reinterpret(bytes, b.getI32Type()), 0);
  SmallVector<int32_t> shifts = llvm::map_to_vector(
      llvm::seq<int32_t>(wordElements), [](int32_t code) { return 4 * code; });
  auto type = VectorType::get(wordElements, b.getI32Type());
  Value shifted = arith::ShRUIOp::create(
      b, vector::BroadcastOp::create(b, type, word),
      arith::ConstantOp::create(b, b.getI32VectorAttr(shifts)));
  Value codes =
      b.bitcast(arith::TruncIOp::create(b, type.clone(b.getI4Type()), shifted),
                Float4E2M1FNType::get(b.getContext()));
  Value values = arith::MulFOp::create(
      b, b.toF32(codes), b.pick(b.toF32(scale), 1, 0, 1, wordElements));
  return arith::TruncFOp::create(b, type.clone(b.getBF16Type()), values);
}

SmallVector<Value> fp4::getSourceRow(BitBuilder &b, PrepareVectorsOp op,
                                     ValueRange place) {
  SmallVector<Value> row = place.drop_back(2);
  if (op.getSource().getType().getRank() ==
      static_cast<int64_t>(row.size()) + 1)
    return row;
  // Vectors past N repeat the last one. Their sums are dropped.
  Value count = b.createOrFold<memref::DimOp>(op.getSource(), row.size());
  Value vector = b.createOrFold<arith::AddIOp>(
      b.with<arith::MulIOp>(place.end()[-2], PrepareVectorsOp::tileVectors),
      place.back());
  row.push_back(
      arith::MinUIOp::create(b, vector, b.with<arith::SubIOp>(count, 1)));
  return row;
}

void fp4::writeImagePart(BitBuilder &b, PrepareVectorsOp op, ValueRange indices,
                         InlinedPrologue *prologue) {
  ValueRange batch = indices.drop_back(4);
  auto [vectorTile, kTile, word, vector] =
      std::tuple(indices.end()[-4], indices.end()[-3], indices.end()[-2],
                 indices.end()[-1]);
  auto index = [&](Value outer, int64_t size, Value inner) {
    return b.createOrFold<arith::AddIOp>(b.with<arith::MulIOp>(outer, size),
                                         inner);
  };

  SmallVector<Value> place = batch;
  place.append({vectorTile, vector});
  SmallVector<Value> row = getSourceRow(b, op, place);
  // It does not matter what the image has for the padding of a group's tile.
  if (auto view = op.getSource().getDefiningOp<ViewGroupedOp>()) {
    Value source = memref::LoadOp::create(b, view.getSources(), row);
    b.setInsertionPoint(
        scf::IfOp::create(b, b.compare(arith::CmpIPredicate::sge, source, 0))
            .thenYield());
  }
  Value first = index(kTile, PrepareVectorsOp::tileK,
                      b.with<arith::MulIOp>(word, wordElements));
  std::array<SmallVector<Value, 2>, lanes> pieces;
  for (auto [lane, own] : llvm::enumerate(pieces)) {
    Value elements =
        readWord(b, op, prologue, row,
                 b.with<arith::AddIOp>(first, lane * words * wordElements));
    own =
        splitIntoPieces(b, elements, op.getImage().getType().getElementType());
  }

  for (size_t piece : llvm::seq(pieces.front().size()))
    for (int64_t pair : llvm::seq(wordElements / 2)) {
      SmallVector<Value> pairs;
      for (ArrayRef<Value> own : pieces)
        pairs.push_back(b.pick(own[piece], 2, pair, wordElements / 2));
      Value block =
          index(word, wordElements / 2, b.integer(b.getIndexType(), pair));
      place = batch;
      place.append({kTile, b.integer(b.getIndexType(), piece), vectorTile,
                    b.with<arith::MulIOp>(
                        index(block, PrepareVectorsOp::tileVectors, vector),
                        wordElements)});
      vector::TransferWriteOp::create(b, b.concatenate(pairs), op.getImage(),
                                      place, ArrayRef(true));
    }
}
