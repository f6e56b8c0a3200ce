//===- DecodedTiles.cpp - Matrix units for 16-bit elements ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"
#include "Dialect/IR/AtomTable.h"
#include "Expansions.h"
#include "SumTiles.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;

namespace {
/// Adjacent words, each with its pairs for every row, or for every piece.
using Words = SmallVector<SmallVector<Pairs, 2>, 2>;

class DecodedTiles {
public:
  DecodedTiles(BitBuilder &b, LaneContractOp op, const Chip &chip)
      : b(b), op(op), decoder(b, Formats::of(op), chip),
        layout(op.getAtom().getLayout()),
        instruction(*describe(op.getAtom().getKind()).instruction) {}

  /// Each step's tiles start from zero, and are then added to the sums.
  Value addStep();
  /// The instructions add to the sums themselves.
  Expansion accumulate();

private:
  SmallVector<Pairs, 2> decodeVector(ArrayRef<int64_t> chunk, int64_t word) {
    return decoder.decodeVector(op.getVector(), op.getVectorScales(), chunk,
                                word, decoder.getGeneralScaling());
  }
  /// The words of a chunk that are decoded together: all of one instruction's.
  int64_t getGroupSize() const {
    return std::max<int64_t>(instruction.vectorElements / 8, 1);
  }
  template <typename DecodeFn>
  Words getGroup(int64_t group, DecodeFn decode) const {
    return llvm::map_to_vector<2>(
        llvm::seq(group * getGroupSize(), (group + 1) * getGroupSize()),
        decode);
  }
  Words decodeMatrix(int64_t rowTile, int64_t chunk, int64_t group,
                     Scaling scaling);
  Value multiplyWords(Value sums, const Words &matrix, const Words &vector);
  Value multiply(int64_t rowTile, int64_t vectorTile, Scaling scaling);
  int getShrink(Scaling scaling);
  Value addTiles(Scaling scaling);
  Value hasScaleAbove(int code);
  Value getSum(Value tile, int64_t row, int64_t vector);

  BitBuilder &b;
  LaneContractOp op;
  Decoder decoder;
  AtomLayout layout;
  InstructionInfo instruction;
  /// By tile, chunk and word.
  DenseMap<std::tuple<int64_t, int64_t, int64_t>, SmallVector<Pairs, 2>>
      decodedVectors;
};
} // namespace

/// A group of words of each of the lane's rows in one tile.
Words DecodedTiles::decodeMatrix(int64_t rowTile, int64_t chunk, int64_t group,
                                 Scaling scaling) {
  return getGroup(group, [&](int64_t word) {
    return llvm::map_to_vector<2>(llvm::seq(layout.rows.run), [&](int64_t row) {
      return decoder.decode(op.getMatrix(), op.getMatrixScales(),
                            {rowTile * layout.rows.run + row, chunk}, word,
                            scaling);
    });
  });
}

Value DecodedTiles::multiplyWords(Value sums, const Words &matrix,
                                  const Words &vector) {
  int64_t halves = instruction.vectorElements / 4;
  for (size_t piece : llvm::seq(vector.front().size()))
    for (int64_t first = 0; first < 2 * getGroupSize(); first += halves) {
      SmallVector<Value> lhs, rhs;
      for (int64_t half : llvm::seq(first, first + halves)) {
        lhs.push_back(decoder.getFragment(matrix[half / 2], half % 2));
        rhs.push_back(decoder.getFragment(vector[half / 2][piece], half % 2));
      }
      Value rows = b.concatenate(lhs);
      sums = MultiplyTilesOp::create(b, instruction.name, sums, rows,
                                     b.concatenate(rhs), Value(), Value());
    }
  return sums;
}

/// The sums of one instruction's tile, over the whole step.
Value DecodedTiles::multiply(int64_t rowTile, int64_t vectorTile,
                             Scaling scaling) {
  Value sums = b.real(VectorType::get(instruction.sums, b.getF32Type()), 0);
  for (int64_t chunk : llvm::seq(op.getMatrix().getType().getDimSize(1)))
    for (int64_t group : llvm::seq(4 / getGroupSize()))
      sums = multiplyWords(sums, decodeMatrix(rowTile, chunk, group, scaling),
                           getGroup(group, [&](int64_t word) {
                             return decodedVectors[{vectorTile, chunk, word}];
                           }));
  return sums;
}

int DecodedTiles::getShrink(Scaling scaling) {
  return scaling.shrink +
         (op.getVectorScales() ? decoder.getGeneralScaling().shrink : 0);
}

/// The lane's sum for one of its rows and vectors of a tile.
Value DecodedTiles::getSum(Value tile, int64_t row, int64_t vector) {
  if (layout.partials.getLanes() == 1)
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
  int shrink = getShrink(scaling);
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

Value DecodedTiles::addStep() {
  // The vectors are decoded before the branch on the scales, since LICM could
  // not hoist a stationary vector out of it.
  VectorType shape = op.getVector().getType();
  for (int64_t tile : llvm::seq(shape.getDimSize(0)))
    for (int64_t chunk : llvm::seq(shape.getDimSize(1)))
      for (int64_t word : llvm::seq(4))
        decodedVectors[{tile, chunk, word}] = decodeVector({tile, chunk}, word);

  // The vote and its branch are worth it only where an instruction has two rows
  // of each lane to decode.
  Scaling rare = decoder.getMatrixScaling();
  if (rare.isFused || layout.rows.run == 1)
    return addTiles(rare);
  auto [fused, highestCode] = decoder.getScalingForSmallScales();
  // This branch decodes the negated codes. If both decoded the same bits, LLVM
  // would hoist the whole step's decoding above them, and run out of registers.
  rare.negates = true;
  auto choice = scf::IfOp::create(b, op.getType(), hasScaleAbove(highestCode),
                                  /*withElseRegion=*/true);
  for (auto [block, scaling] : {std::pair(choice.thenBlock(), rare),
                                std::pair(choice.elseBlock(), fused)}) {
    b.setInsertionPointToStart(block);
    scf::YieldOp::create(b, addTiles(scaling));
  }
  return choice.getResult(0);
}

/// Decodes and multiplies one group of words at a time, so that few decoded
/// elements take registers beside the many sums.
Expansion DecodedTiles::accumulate() {
  Scaling scaling = decoder.getMatrixScaling();
  SumTiles sums(b, op.getPartials(), layout);
  for (int64_t chunk : llvm::seq(op.getMatrix().getType().getDimSize(1)))
    for (int64_t group : llvm::seq(4 / getGroupSize())) {
      auto matrix = llvm::map_to_vector<1>(
          llvm::seq(sums.countRowTiles()), [&](int64_t tile) {
            return decodeMatrix(tile, chunk, group, scaling);
          });
      for (int64_t vectorTile : llvm::seq(sums.countVectorTiles())) {
        Words vector = getGroup(group, [&](int64_t word) {
          return decodeVector({vectorTile, chunk}, word);
        });
        for (int64_t rowTile : llvm::seq(sums.countRowTiles())) {
          Value &tile = sums.at(rowTile, vectorTile);
          tile = multiplyWords(tile, matrix[rowTile], vector);
        }
      }
    }
  return {sums.join(), getShrink(scaling)};
}

Expansion fp4::expandDecodedTiles(BitBuilder &b, LaneContractOp op,
                                  const Chip &chip) {
  DecodedTiles tiles(b, op, chip);
  return op.getUnfinished() ? tiles.accumulate() : Expansion{tiles.addStep()};
}
