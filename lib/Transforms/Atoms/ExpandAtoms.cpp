//===- ExpandAtoms.cpp - Contractions to primitives -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/AtomTable.h"
#include "Expansions.h"
#include "Passes.h"
#include "SumTiles.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_EXPANDATOMSPASS
#include "Transforms/Atoms/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static Expansion expand(BitBuilder &b, Operation *op, AtomKind kind,
                        const Chip &chip) {
  switch (kind) {
  case AtomKind::IntegerDot:
    return expandIntegerDots(b, cast<LaneContractOp>(op));
  case AtomKind::HalfDot:
    return expandHalfDots(b, cast<LaneContractOp>(op));
  case AtomKind::FloatDot:
    return expandFloatDots(b, cast<LaneContractOp>(op), chip);
  case AtomKind::SimdDot:
    return expandSimdDots(b, cast<LaneContractOp>(op));
  case AtomKind::MMA:
  case AtomKind::MMADot:
  case AtomKind::MFMA:
  case AtomKind::WMMA:
    return expandDecodedTiles(b, cast<LaneContractOp>(op), chip);
  case AtomKind::ScaledMMA:
  case AtomKind::ScaledMFMA:
  case AtomKind::ScaledWMMA:
    return expandScaledTiles(b, cast<LaneContractOp>(op));
  case AtomKind::WGMMA:
    return expandSharedTiles(b, cast<SharedContractOp>(op), chip);
  case AtomKind::SimdOuter:
    break;
  }
  llvm_unreachable("the verifier refuses any other atom");
}

/// The op that finishes the sums of `contract`, at once or after its loop.
static FinishSumsOp findFinish(Operation *contract) {
  Value sums = contract->getResult(0);
  if (sums.hasOneUse() && isa<scf::YieldOp>(*sums.user_begin()) &&
      isa<scf::ForOp>(contract->getParentOp()))
    sums = contract->getParentOp()->getResult(
        sums.use_begin()->getOperandNumber());
  return sums.hasOneUse() ? dyn_cast<FinishSumsOp>(*sums.user_begin())
                          : nullptr;
}

static void expandFinish(FinishSumsOp op, AtomAttr atom, int shrink) {
  BitBuilder b(op.getLoc(), OpBuilder(op));
  SumTiles sums(b, op.getPartials(), atom.getLayout());
  MutableArrayRef<Value> tiles = sums.getTiles();
  if (describe(atom.getKind()).readsSharedMemory())
    llvm::copy(AwaitMultipliesOp::create(b, ValueRange(tiles).getTypes(), tiles,
                                         /*pending=*/0)
                   .getResults(),
               tiles.begin());
  op.replaceAllUsesWith(sums.join(shrink));
  op.erase();
}

template <typename OpT>
static LogicalResult expand(OpT op, bool isUnfinished) {
  const Chip *chip = findChipOf(op);
  if (!chip)
    return failure();
  FinishSumsOp finish = findFinish(op);
  if (isUnfinished != static_cast<bool>(finish))
    return op.emitOpError(
        "expected an 'fp4.finish_sums' exactly if its sums are "
        "unfinished, at once or after its loop");
  BitBuilder b(op.getLoc(), OpBuilder(op));
  Expansion expansion = expand(b, op, op.getAtom().getKind(), *chip);
  op.replaceAllUsesWith(expansion.sums);
  if (finish)
    expandFinish(finish, op.getAtom(), expansion.shrink);
  op.erase();
  return success();
}

namespace {
struct ExpandAtomsPass : fp4::impl::ExpandAtomsPassBase<ExpandAtomsPass> {
  void runOnOperation() override {
    for (LaneContractOp op : collectOps<LaneContractOp>(getOperation()))
      if (failed(expand(op, op.getUnfinished())))
        return signalPassFailure();
    for (SharedContractOp op : collectOps<SharedContractOp>(getOperation()))
      if (failed(expand(op, /*isUnfinished=*/true)))
        return signalPassFailure();
    for (ConvertToStageOp op : collectOps<ConvertToStageOp>(getOperation())) {
      const Chip *chip = findChipOf(op);
      if (!chip)
        return signalPassFailure();
      BitBuilder b(op.getLoc(), OpBuilder(op));
      expandConversion(b, op, *chip);
      op.erase();
    }
    // A loop that has folded away leaves zeros, which need no finishing.
    for (FinishSumsOp op : collectOps<FinishSumsOp>(getOperation())) {
      op.replaceAllUsesWith(op.getPartials());
      op.erase();
    }
    simplify(getOperation());
    hoistFromSerialLoops(getOperation());
    simplify(getOperation());
  }
};
} // namespace
