//===- ScaledTiles.cpp - Matrix units for FP4 and its scales --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/AtomTable.h"
#include "Expansions.h"
#include "SumTiles.h"

using namespace mlir;
using namespace mlir::fp4;

Expansion fp4::expandScaledTiles(BitBuilder &b, LaneContractOp op) {
  Instruction instruction = describe(op.getAtom().getKind()).instruction->name;
  SumTiles sums(b, op.getPartials(), op.getAtom().getLayout());
  for (int64_t rowTile : llvm::seq(sums.countRowTiles()))
    for (int64_t vectorTile : llvm::seq(sums.countVectorTiles()))
      for (int64_t chunk : llvm::seq(op.getMatrix().getType().getDimSize(1))) {
        Value &tile = sums.at(rowTile, vectorTile);
        std::array inputs = {
            b.extract(op.getMatrix(), {rowTile, chunk}),
            b.extract(op.getVector(), {vectorTile, chunk}),
            b.extract(op.getMatrixScales(), {rowTile, chunk}),
            b.extract(op.getVectorScales(), {vectorTile, chunk})};
        tile = MultiplyTilesOp::create(b, instruction, tile, inputs[0],
                                       inputs[1], inputs[2], inputs[3]);
      }
  return {sums.join()};
}
