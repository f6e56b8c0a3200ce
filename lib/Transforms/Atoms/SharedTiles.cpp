//===- SharedTiles.cpp - Matrix units that read shared memory -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The instructions run in batches of at least two. While one batch runs, the
// lanes decode the next into other registers. The wait stands right after each
// batch: with other code between them, ptxas serializes the instructions.
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"
#include "Dialect/IR/AtomTable.h"
#include "Expansions.h"
#include "SumTiles.h"

using namespace mlir;
using namespace mlir::fp4;

namespace {
class SharedTiles {
public:
  SharedTiles(BitBuilder &b, SharedContractOp op, const Chip &chip)
      : b(b), op(op), decoder(b, Formats::of(op), chip),
        layout(op.getAtom().getLayout()), sums(b, op.getPartials(), layout),
        tiles(sums.getTiles()) {}

  Expansion expand();

private:
  void startBatch(int64_t chunk, int64_t word, ArrayRef<int64_t> halves);

  BitBuilder &b;
  SharedContractOp op;
  Decoder decoder;
  AtomLayout layout;
  SumTiles sums;
  MutableArrayRef<Value> tiles;
  bool isFirstBatch = true;
};
} // namespace

/// Decodes some halves of a word for all rows, starts their instructions, and
/// waits for the batch before.
void SharedTiles::startBatch(int64_t chunk, int64_t word,
                             ArrayRef<int64_t> halves) {
  SmallVector<Value> fragments;
  for (int64_t half : halves)
    for (int64_t rowTile : llvm::seq(sums.countRowTiles())) {
      auto rows =
          llvm::map_to_vector(llvm::seq(layout.rows.run), [&](int64_t row) {
            return decoder.decode(op.getMatrix(), op.getMatrixScales(),
                                  {rowTile * layout.rows.run + row, chunk},
                                  word, decoder.getMatrixScaling());
          });
      fragments.push_back(decoder.getFragment(rows, half));
    }
  // Later batches take their sums straight from an instruction.
  if (isFirstBatch)
    llvm::append_range(fragments, tiles);
  ResultRange fenced =
      FenceFragmentsOp::create(b, ValueRange(fragments).getTypes(), fragments)
          .getResults();
  if (isFirstBatch)
    llvm::copy(fenced.take_back(tiles.size()), tiles.begin());

  Instruction instruction = describe(op.getAtom().getKind()).instruction->name;
  ArrayRef<int64_t> stage = op.getVector().getType().getShape();
  // An instruction takes two blocks of 8 by 8 elements from each tile.
  constexpr int64_t instructionElements = 128;
  for (auto [index, half] : llvm::enumerate(halves))
    for (int64_t piece : llvm::seq(stage[1]))
      for (auto [rowTile, tile] : llvm::enumerate(tiles))
        tile = StartMultiplyOp::create(
            b, instruction, tile, fenced[index * tiles.size() + rowTile],
            op.getVector(),
            (chunk * stage[1] + piece) * stage[2] +
                (2 * word + half) * instructionElements);
  AwaitMultipliesOp::create(b, TypeRange(), ValueRange(), /*pending=*/1);

  // The previous step's instructions have now ended, so its stage can be
  // released and the next loads can start. The other batches therefore go after
  // those ops. They go before the refill, which waits for the slowest warp.
  if (std::exchange(isFirstBatch, false) && op.getInFlight()) {
    Operation *next = op->getNextNode();
    while (!isa<CopyToStageOp>(next) && next->getNextNode() &&
           !llvm::is_contained(next->getOperands(), op.getResult()))
      next = next->getNextNode();
    b.setInsertionPoint(next);
  }
}

Expansion SharedTiles::expand() {
  for (int64_t chunk : llvm::seq(op.getMatrix().getType().getDimSize(1)))
    for (int64_t word : llvm::seq(4)) {
      if (tiles.size() == 1) {
        startBatch(chunk, word, {0, 1});
        continue;
      }
      startBatch(chunk, word, 0);
      startBatch(chunk, word, 1);
    }
  if (!op.getInFlight())
    llvm::copy(AwaitMultipliesOp::create(b, ValueRange(tiles).getTypes(), tiles,
                                         /*pending=*/0)
                   .getResults(),
               tiles.begin());
  return {sums.join(),
          decoder.getMatrixScaling().shrink * (op.getDecodedVectors() ? 2 : 1)};
}

Expansion fp4::expandSharedTiles(BitBuilder &b, SharedContractOp op,
                                 const Chip &chip) {
  return SharedTiles(b, op, chip).expand();
}
