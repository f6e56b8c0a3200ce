//===- Utils.cpp - Helpers that passes share ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Utils.h"

#include "Dialect/IR/Ownership.h"
#include "Target/Chip.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;
using namespace mlir::fp4;

SmallVector<scf::ForallOp> fp4::collectKernels(Operation *root) {
  if (!isOwned(root))
    return {};
  return llvm::filter_to_vector(collectOps<scf::ForallOp>(root),
                                isForallOver<gpu::GPUBlockMappingAttr>);
}

bool fp4::isInKernel(Operation *op) {
  for (Operation *scope = op->getParentOp(); scope;
       scope = scope->getParentOp())
    if (isForallOver<gpu::GPUBlockMappingAttr>(scope))
      return true;
  return false;
}

static FailureOr<int64_t>
getUpperBound(const ValueBoundsConstraintSet::Variable &variable) {
  return ValueBoundsConstraintSet::computeConstantBound(
      presburger::BoundType::UB, variable, /*stopCondition=*/nullptr,
      /*closedUB=*/true);
}

FailureOr<int64_t> fp4::getMaxExtent(Value shaped, int64_t dim) {
  // Upstream's analysis has no upper bound for a maximum, with which its own
  // tiling keeps a size from going negative.
  auto slice = shaped.getDefiningOp<tensor::ExtractSliceOp>();
  Value size = slice && slice.getDroppedDims().none()
                   ? dyn_cast<Value>(slice.getMixedSizes()[dim])
                   : Value();
  auto max = size ? size.getDefiningOp<affine::AffineMaxOp>() : nullptr;
  if (!max)
    return getUpperBound({shaped, dim});
  int64_t extent = 0;
  for (unsigned index : llvm::seq(max.getMap().getNumResults())) {
    FailureOr<int64_t> bound = getUpperBound(
        {max.getMap().getSubMap(index), ValueRange(max.getOperands())});
    if (failed(bound))
      return failure();
    extent = std::max(extent, *bound);
  }
  return extent;
}

ScheduleAttr fp4::requireSchedule(ScaledMatvecOp op) {
  if (!op.hasPureTensorSemantics()) {
    op.emitOpError("expected tensors, found memrefs");
    return {};
  }
  if (!op.getScheduleAttr())
    op.emitOpError("expected a schedule, found none; run "
                   "--fp4-select-schedule first");
  return op.getScheduleAttr();
}

linalg::GenericOp fp4::requireEpilogue(ScaledMatvecOp op) {
  if (op.getResult() && op->hasOneUse() && isZeroTensor(op.getInit())) {
    auto epilogue = dyn_cast<linalg::GenericOp>(*op->user_begin());
    if (epilogue && epilogue.getNumReductionLoops() == 0 &&
        epilogue.getMatchingIndexingMap(&*op->use_begin()).isIdentity())
      return requireSchedule(op) ? epilogue : nullptr;
  }
  op.emitOpError("expected to start from zero and feed one elementwise "
                 "generic; run --fp4-fuse-epilogues first");
  return {};
}

/// Upstream's patterns that skip a narrower type between two casts.
static bool dropsNarrowing(const std::unique_ptr<RewritePattern> &pattern) {
  return llvm::is_contained({"IndexCastOfIndexCast", "IndexCastUIOfIndexCastUI",
                             "TruncFSIToFPToSIToFP", "TruncFUIToFPToUIToFP"},
                            pattern->getDebugName().rsplit("::").second);
}

void fp4::simplify(Operation *root, RewritePatternSet &&patterns,
                   bool topDown) {
  if (!isOwned(root))
    return;
  MLIRContext *context = root->getContext();
  for (Dialect *dialect : context->getLoadedDialects())
    dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    name.getCanonicalizationPatterns(patterns, context);
  llvm::erase_if(patterns.getNativePatterns(), dropsNarrowing);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  tensor::populateFoldTensorEmptyPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns),
                                 {FP4Dialect::refinementLabel.str()});

  // Upstream's patterns can undo each other for ever, as on an empty reshape.
  // The IR is valid whether or not they converge.
  int64_t ops = 0;
  root->walk([&](Operation *) { ++ops; });
  GreedyRewriteConfig config;
  config.setMaxNumRewrites(1000 + 20 * ops).setUseTopDownTraversal(topDown);

  // Sharing ops exposes folds, such as a copy of a view onto itself.
  IRRewriter rewriter(context);
  bool changed = true;
  for (int round = 0; changed && round < 10; ++round) {
    (void)applyPatternsGreedily(root, frozen, config);
    DominanceInfo dominance(root);
    eliminateCommonSubExpressions(rewriter, dominance, root, &changed);
  }
}

void fp4::simplify(Operation *root) {
  simplify(root, RewritePatternSet(root->getContext()));
}

void fp4::hoistFromSerialLoops(Operation *root) {
  if (isOwned(root))
    root->walk([](scf::ForOp loop) { moveLoopInvariantCode(loop); });
}

SmallVector<Value> fp4::delinearize(OpBuilder &b, Location loc, Value index,
                                    ArrayRef<OpFoldResult> sizes) {
  // Unsigned division spares the corrections that affine's floordiv needs.
  SmallVector<Value> digits(sizes.size(), index);
  for (size_t dim = sizes.size(); dim > 1; --dim) {
    Value size = getValueOrCreateConstantIndexOp(b, loc, sizes[dim - 1]);
    digits[dim - 2] =
        b.createOrFold<arith::DivUIOp>(loc, digits[dim - 1], size);
    digits[dim - 1] =
        b.createOrFold<arith::RemUIOp>(loc, digits[dim - 1], size);
  }
  return digits;
}
