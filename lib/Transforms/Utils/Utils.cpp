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
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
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

SmallVector<KernelOp> fp4::getJoinedKernels(KernelOp kernel) {
  SmallVector<KernelOp> group;
  for (KernelOp next : kernel->getBlock()->getOps<KernelOp>()) {
    if (!next.getJoined() && llvm::is_contained(group, kernel))
      break;
    if (!next.getJoined())
      group.clear();
    group.push_back(next);
  }
  return group;
}

scf::ForallOp fp4::requireWorkgroups(KernelOp kernel) {
  Operation *workgroups = kernel.getWorkgroups();
  if (!isForallOver<gpu::GPUBlockMappingAttr>(workgroups))
    kernel.emitOpError("expected an 'scf.forall' that is mapped to blocks");
  else if (workgroups->getNumResults() != 0)
    kernel.emitOpError(
        "expected memrefs, found tensors; run --fp4-bufferize first");
  else
    return cast<scf::ForallOp>(workgroups);
  return {};
}

static FailureOr<int64_t>
getUpperBound(const ValueBoundsConstraintSet::Variable &variable) {
  return ValueBoundsConstraintSet::computeConstantBound(
      presburger::BoundType::UB, variable, /*stopCondition=*/nullptr,
      /*closedUB=*/true);
}

/// The operand that gives dimension `dim` of `shaped` its size, or null.
static Value getSizeOperand(Value shaped, int64_t dim) {
  if (auto fill = shaped.getDefiningOp<linalg::FillOp>())
    return getSizeOperand(fill.output(), dim);
  if (auto empty = shaped.getDefiningOp<tensor::EmptyOp>())
    return dyn_cast<Value>(empty.getMixedSizes()[dim]);
  auto slice = shaped.getDefiningOp<tensor::ExtractSliceOp>();
  return slice && slice.getDroppedDims().none()
             ? dyn_cast<Value>(slice.getMixedSizes()[dim])
             : Value();
}

FailureOr<int64_t> fp4::getMaxExtent(Value shaped, int64_t dim) {
  // Upstream's analysis has no upper bound for a maximum, with which its own
  // tiling keeps a size from going negative.
  Value size = getSizeOperand(shaped, dim);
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

linalg::LinalgOp fp4::requireEpilogue(ScaledMatvecOp op) {
  if (op.getResult() && op->hasOneUse() && isZeroTensor(op.getInit())) {
    auto epilogue = dyn_cast<linalg::LinalgOp>(*op->user_begin());
    if (isa_and_nonnull<linalg::GenericOp, linalg::CopyOp>(*op->user_begin()) &&
        epilogue.getNumReductionLoops() == 0 &&
        epilogue.getMatchingIndexingMap(&*op->use_begin()).isIdentity())
      return requireSchedule(op) ? epilogue : nullptr;
  }
  op.emitOpError("expected to start from zero and feed one elementwise "
                 "generic or copy; run --fp4-fuse-epilogues first");
  return {};
}

linalg::GenericOp fp4::generalize(RewriterBase &rewriter,
                                  linalg::LinalgOp epilogue) {
  if (auto generic = dyn_cast<linalg::GenericOp>(*epilogue))
    return generic;
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(epilogue);
  return *linalg::generalizeNamedOp(rewriter, epilogue);
}

static LogicalResult keepAsCopies(linalg::GenericOp op,
                                  PatternRewriter &rewriter) {
  if (!llvm::hasSingleElement(*op.getBody()))
    return failure();
  SmallVector<Value> sums;
  for (Value yielded : op.getBody()->getTerminator()->getOperands()) {
    auto argument = dyn_cast<BlockArgument>(yielded);
    if (!argument || argument.getOwner() != op.getBody())
      return failure();
    sums.push_back(op.getMatchingOpOperand(argument)->get());
    if (!sums.back().getDefiningOp<ScaledMatvecOp>() ||
        !sums.back().hasOneUse())
      return failure();
  }
  for (auto [sum, output] : llvm::zip_equal(sums, op.getOutputs()))
    sum =
        linalg::CopyOp::create(rewriter, op.getLoc(), sum, output).getResult(0);
  rewriter.replaceOp(op, sums);
  return success();
}

void fp4::populateKeepEpiloguePatterns(RewritePatternSet &patterns) {
  patterns.add(keepAsCopies, /*benefit=*/2);
}

/// The dialects whose canonicalizations the pipeline runs. Those of any other,
/// which a host may have loaded, must not change our kernels.
static constexpr StringLiteral kernelDialects[] = {
    "affine", "arith", "bufferization", "builtin", "cf",
    "fp4",    "func",  "gpu",           "linalg",  "math",
    "memref", "scf",   "tensor",        "ub",      "vector"};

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
    if (llvm::is_contained(kernelDialects, dialect->getNamespace()))
      dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (llvm::is_contained(kernelDialects, name.getDialectNamespace()))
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

OpFoldResult fp4::multiplySizes(OpBuilder &b, Location loc,
                                ArrayRef<OpFoldResult> sizes) {
  OpFoldResult total = b.getIndexAttr(1);
  for (OpFoldResult size : sizes)
    total = affine::makeComposedFoldedAffineApply(
        b, loc, b.getAffineSymbolExpr(0) * b.getAffineSymbolExpr(1),
        {total, size});
  return total;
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
