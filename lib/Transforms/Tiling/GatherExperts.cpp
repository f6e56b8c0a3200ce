//===- GatherExperts.cpp - A workgroup's expert ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes.h"
#include "Support/BitBuilder.h"
#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_GATHEREXPERTSPASS
#include "Transforms/Tiling/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static LogicalResult gather(ScaledMatvecOp op) {
  ShapedType type = op.getExperts().getType();
  if (!type.hasStaticShape() || type.getNumElements() != 1)
    return op.emitOpError("expected one expert, found ")
           << type << "; run --fp4-tile-workgroups first";
  linalg::LinalgOp consumer = requireEpilogue(op);
  if (!consumer)
    return failure();

  IRRewriter b(op);
  linalg::GenericOp epilogue = generalize(b, consumer);
  Location loc = op.getLoc();
  SmallVector<OpFoldResult> origin(type.getRank(), b.getIndexAttr(0));
  Value index = computeIndexElement(b, op.getExperts(), origin);
  auto [expert, isValid] = clampExpert(b, loc, index, op.getMatrix());
  Value hasVectors;
  if (op.getScheduleAttr().getGroupExperts())
    hasVectors =
        BitBuilder(loc, b).compare(arith::CmpIPredicate::sge, index, 0);
  NeedsOp::create(b, loc, isValid, hasVectors);
  OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
  for (OpOperand *operand :
       {&op.getMatrixMutable(), &op.getMatrixScalesMutable()}) {
    SmallVector<OpFoldResult> sizes =
        tensor::getMixedSizes(b, loc, operand->get());
    sizes.front() = one;
    operand->set(tensor::ExtractSliceOp::create(
        b, loc, operand->get(), ArrayRef<OpFoldResult>{expert, zero, zero},
        sizes, ArrayRef{one, one, one}));
  }
  op.getExpertsMutable().clear();

  // Without an expert, the workgroup's loads are skipped and its sums mean
  // nothing.
  b.setInsertionPointToStart(epilogue.getBody());
  Value sum = epilogue.getMatchingBlockArgument(&*op->use_begin());
  auto kept = arith::SelectOp::create(
      b, loc, isValid, sum,
      arith::ConstantOp::create(b, loc, b.getF32FloatAttr(0)));
  b.replaceAllUsesExcept(sum, kept, kept);
  return success();
}

namespace {
struct GatherExpertsPass : fp4::impl::GatherExpertsPassBase<GatherExpertsPass> {
  void runOnOperation() override {
    bool changed = false;
    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(getOperation())) {
      changed |= op.getExperts() != nullptr;
      if (op.getExperts() && failed(gather(op)))
        return signalPassFailure();
    }
    if (!changed)
      return;
    // With constant indices, the test for an expert folds away.
    RewritePatternSet patterns(&getContext());
    populateKeepEpiloguePatterns(patterns);
    simplify(getOperation(), std::move(patterns));
  }
};
} // namespace
