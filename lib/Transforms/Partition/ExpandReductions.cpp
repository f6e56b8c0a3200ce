//===- ExpandReductions.cpp - Reductions as loops in parallel ops ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Dialect/Utils/TensorUtils.h"
#include "Passes.h"
#include "Transforms/Utils/Elements.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_EXPANDREDUCTIONSPASS
#include "Transforms/Partition/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static void expand(linalg::LinalgOp op) {
  IRRewriter b(op);
  Location loc = op.getLoc();
  SmallVector<unsigned> parallel, summed;
  op.getParallelDims(parallel);
  op.getReductionDims(summed);
  SmallVector<Range, 4> ranges = op.createLoopRanges(b, loc);
  SmallVector<Value> ends;
  llvm::SmallBitVector isSummed(op.getNumLoops());
  for (unsigned loop : summed) {
    ends.push_back(getValueOrCreateConstantIndexOp(b, loc, ranges[loop].size));
    isSummed.set(loop);
  }
  SmallVector<Value> zeros(summed.size(),
                           arith::ConstantIndexOp::create(b, loc, 0));
  SmallVector<Value> ones(summed.size(),
                          arith::ConstantIndexOp::create(b, loc, 1));
  SmallVector<Value> outputs;
  SmallVector<AffineMap> maps;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    outputs.push_back(createEmptyLike(b, loc, init.get()));
    maps.push_back(compressDims(op.getMatchingIndexingMap(&init), isSummed));
  }

  auto buildBody = [&](OpBuilder &b, Location loc, ValueRange) {
    SmallVector<OpFoldResult> loops(op.getNumLoops(), zeros.front());
    for (auto [dim, loop] : llvm::enumerate(parallel))
      loops[loop] = linalg::IndexOp::create(b, loc, dim).getResult();
    SmallVector<Value> starts;
    for (OpOperand &init : op.getDpsInitsMutable())
      starts.push_back(readOperand(b, init, loops));
    scf::LoopNest nest = scf::buildLoopNest(
        b, loc, zeros, ends, ones, starts,
        [&](OpBuilder &b, Location, ValueRange indices, ValueRange sums) {
          for (auto [loop, index] : llvm::zip_equal(summed, indices))
            loops[loop] = index;
          return scf::ValueVector(inlineBody(b, op, loops, sums));
        });
    linalg::YieldOp::create(b, loc, nest.results);
  };
  b.replaceOpWithNewOp<linalg::GenericOp>(
      op, op->getResultTypes(), ValueRange(), outputs, maps,
      SmallVector<utils::IteratorType>(parallel.size(),
                                       utils::IteratorType::parallel),
      buildBody);
}

namespace {
struct ExpandReductionsPass
    : fp4::impl::ExpandReductionsPassBase<ExpandReductionsPass> {
  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    // Those inside a product's kernel are its own.
    for (auto op : llvm::to_vector(getOperation().getOps<linalg::LinalgOp>()))
      if (op.hasPureTensorSemantics() && op.getNumReductionLoops() != 0)
        expand(op);
  }
};
} // namespace
