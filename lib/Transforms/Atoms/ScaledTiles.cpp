//===- ScaledTiles.cpp - Matrix units for FP4 and its scales --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/AtomTable.h"
#include "Expansions.h"
#include "SumTiles.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::fp4;

namespace {
/// What a lane passes to one instruction, of the matrix or of the vectors.
struct Fragment {
  Value codes, scales;
};

class ScaledTiles {
public:
  ScaledTiles(BitBuilder &b, LaneContractOp op)
      : b(b), op(op), layout(op.getAtom().getLayout()),
        instruction(*describe(op.getAtom().getKind()).instruction),
        blockSize(describe(Formats::of(op).matrix).blockSize) {}

  Value accumulate();

private:
  bool hasSignedScales() { return Formats::of(op).matrix == Format::NVFP4; }
  Value getLane();
  Value getScales(Value scales, int64_t row, int64_t chunk, int64_t count);
  Value getCodes(Value codes, Value scales, int64_t row, int64_t chunk);
  Fragment getFragment(Value codes, Value scales, int64_t firstRow,
                       int64_t rows, int64_t firstChunk);

  int64_t getChunksPerInstruction() const {
    return instruction.vectorElements / layout.k.run;
  }

  BitBuilder &b;
  LaneContractOp op;
  AtomLayout layout;
  InstructionInfo instruction;
  int64_t blockSize;
};
} // namespace

Value ScaledTiles::getLane() {
  return arith::IndexCastUIOp::create(
      b, b.getI32Type(),
      gpu::LaneIdOp::create(b, b.getIndexAttr(op.getAtom().getSubgroupSize())));
}

/// The bits of `count` scales, from a multiple of that many, which include the
/// first that the lane holds for a chunk.
Value ScaledTiles::getScales(Value scales, int64_t row, int64_t chunk,
                             int64_t count) {
  int64_t k = chunk * layout.k.getSpan(), span = layout.getLeastK();
  Value run = b.bitcast(b.extract(scales, {row, k / span}), b.getI8Type());
  return b.extract(b.reinterpret(run, b.getIntegerType(8 * count)),
                   k % span / blockSize / count);
}

/// The words of a chunk. The instructions' E4M3 has no sign, so a negative
/// scale flips the signs of its block's codes instead.
Value ScaledTiles::getCodes(Value codes, Value scales, int64_t row,
                            int64_t chunk) {
  Value words = b.reinterpret(b.extract(codes, {row, chunk}), b.getI32Type());
  if (!hasSignedScales())
    return words;
  LaneDigit digit = layout.k.digits.back();
  Value position = b.with<arith::RemUIOp>(
      b.with<arith::DivUIOp>(getLane(), digit.laneStride), digit.radix);
  Value ownBlock = b.with<arith::DivUIOp>(
      b.with<arith::MulIOp>(position, layout.k.run), blockSize);
  Value own = arith::ShRUIOp::create(b, getScales(scales, row, chunk, 4),
                                     b.shiftLeft(ownBlock, 3));
  SmallVector<Value> flipped;
  for (int64_t word : llvm::seq(layout.k.run / 8)) {
    int64_t byte = (chunk * layout.k.getSpan() + 8 * word) / blockSize % 4;
    Value signs = b.with<arith::ShRSIOp>(b.shiftLeft(own, 24 - 8 * byte), 31);
    flipped.push_back(arith::XOrIOp::create(b, b.extract(words, word),
                                            b.bitAnd(signs, 0x88888888)));
  }
  return vector::FromElementsOp::create(b, words.getType(), flipped);
}

Fragment ScaledTiles::getFragment(Value codes, Value scales, int64_t firstRow,
                                  int64_t rows, int64_t firstChunk) {
  SmallVector<Value> words;
  for (int64_t chunk : llvm::seq(getChunksPerInstruction()))
    for (int64_t row : llvm::seq(rows))
      words.push_back(
          getCodes(codes, scales, firstRow + row, firstChunk + chunk));

  // A lane passes the scales of one row, so adjacent lanes with the same rows
  // each take another.
  int64_t count = instruction.scaledElements / blockSize;
  Value bits = getScales(scales, firstRow, firstChunk, count);
  for (int64_t row : llvm::seq<int64_t>(1, rows))
    bits = arith::SelectOp::create(
        b,
        b.compare(arith::CmpIPredicate::eq,
                  b.with<arith::RemUIOp>(getLane(), rows), row),
        getScales(scales, firstRow + row, firstChunk, count), bits);
  if (hasSignedScales())
    bits = b.bitAnd(bits, 0x7F7F7F7F7F7F7F7F);
  return {b.reinterpret(b.concatenate(words), getElementTypeOrSelf(codes)),
          b.bitcast(b.reinterpret(bits, b.getI8Type()),
                    getElementTypeOrSelf(scales))};
}

/// Adjacent instructions add to different sums, so none waits for the one
/// before.
Value ScaledTiles::accumulate() {
  SumTiles sums(b, op.getPartials(), layout);
  for (int64_t chunk = 0; chunk < op.getMatrix().getType().getDimSize(1);
       chunk += getChunksPerInstruction()) {
    auto matrix =
        llvm::map_to_vector(llvm::seq(sums.countRowTiles()), [&](int64_t tile) {
          return getFragment(op.getMatrix(), op.getMatrixScales(),
                             tile * layout.rows.run, layout.rows.run, chunk);
        });
    for (int64_t vectorTile : llvm::seq(sums.countVectorTiles())) {
      Fragment vector = getFragment(op.getVector(), op.getVectorScales(),
                                    vectorTile, /*rows=*/1, chunk);
      for (int64_t rowTile : llvm::seq(sums.countRowTiles())) {
        Value &tile = sums.at(rowTile, vectorTile);
        tile = MultiplyTilesOp::create(b, instruction.name, tile,
                                       matrix[rowTile].codes, vector.codes,
                                       matrix[rowTile].scales, vector.scales);
      }
    }
  }
  return sums.join();
}

Expansion fp4::expandScaledTiles(BitBuilder &b, LaneContractOp op) {
  return {ScaledTiles(b, op).accumulate()};
}
