//===- SplitK.cpp - K across workgroups -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's driver splits a reduction by a count or tiles the parallel loops,
// but not both in one `scf.forall`, and has no atomic merge.
//
//===----------------------------------------------------------------------===//

#include "Passes.h"
#include "Transforms/Utils/Utils.h"
#include "WorkgroupTiling.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_SPLITKPASS
#include "Transforms/Tiling/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// The iterations from `offset` on, of a tile of `size` in a loop of `range`.
static OpFoldResult clampTile(OpBuilder &b, Location loc, OpFoldResult offset,
                              OpFoldResult size, OpFoldResult range,
                              std::optional<int64_t> count) {
  std::optional<int64_t> tile = getConstantIntValue(size),
                         whole = getConstantIntValue(range);
  if (tile == 1 && !count)
    return size;
  if (tile && whole && (count ? *tile * *count == *whole : *whole % *tile == 0))
    return size;
  AffineExpr s0, s1;
  bindSymbols(b.getContext(), s0, s1);
  OpFoldResult left =
      affine::makeComposedFoldedAffineApply(b, loc, s1 - s0, {offset, range});
  // Of a fixed count of tiles, the last may be empty.
  if (count)
    left = affine::makeComposedFoldedAffineMax(
        b, loc,
        AffineMap::get(0, 1, {b.getAffineConstantExpr(0), s0}, b.getContext()),
        {left});
  return affine::makeComposedFoldedAffineMin(
      b, loc, AffineMap::get(0, 2, {s0, s1}, b.getContext()), {size, left});
}

/// A kernel that gives the workspace: the sums of each part of K, or with
/// atomics their total, along a new first dimension.
static Value buildKernel(RewriterBase &b, ScaledMatvecOp op) {
  Location loc = op.getLoc();
  ScheduleAttr schedule = op.getScheduleAttr();
  bool isAtomic = schedule.getAtomic();
  OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
  SmallVector<OpFoldResult> ranges = llvm::map_to_vector(
      op.getIterationDomain(b), [](Range range) { return range.size; });
  OpFoldResult blocks = ranges.pop_back_val();
  // Each part gets whole steps.
  int64_t stepBlocks = schedule.getStepK() / op.getBlockSize();
  OpFoldResult share = affine::makeComposedFoldedAffineApply(
      b, loc,
      b.getAffineSymbolExpr(0).ceilDiv(stepBlocks * schedule.getSplitK()) *
          stepBlocks,
      {blocks});

  auto prepend = [](OpFoldResult first, ArrayRef<OpFoldResult> rest) {
    SmallVector<OpFoldResult> all = {first};
    llvm::append_range(all, rest);
    return all;
  };
  OpFoldResult parts = b.getIndexAttr(schedule.getSplitK());
  Value workspace = tensor::EmptyOp::create(
      b, loc, prepend(isAtomic ? one : parts, ranges), b.getF32Type());
  if (isAtomic)
    workspace = fillWithZeros(b, loc, workspace);

  WorkgroupTiling tiling(b, op);
  ArrayRef<OpFoldResult> steps = tiling.sizes;
  tiling.mapping.insert(tiling.mapping.begin(),
                        getLinearMapping<gpu::GPUBlockMappingAttr>(
                            b.getContext(), ranges.size()));
  auto kernel = scf::ForallOp::create(
      b, loc, SmallVector<OpFoldResult>(ranges.size() + 1, zero),
      prepend(parts, ranges), prepend(one, steps), workspace,
      b.getArrayAttr(tiling.mapping));
  b.setInsertionPoint(kernel.getTerminator());
  Value part = kernel.getInductionVar(0);
  SmallVector<OpFoldResult> offsets(
      llvm::drop_begin(kernel.getInductionVars())),
      sizes;
  for (auto [offset, step, range] : llvm::zip_equal(offsets, steps, ranges))
    sizes.push_back(clampTile(b, loc, offset, step, range, std::nullopt));
  SmallVector<OpFoldResult> sumOffsets =
      prepend(isAtomic ? zero : part, offsets);
  SmallVector<OpFoldResult> sumSizes = prepend(one, sizes),
                            strides(sumSizes.size(), one);
  offsets.push_back(affine::makeComposedFoldedAffineApply(
      b, loc, b.getAffineSymbolExpr(0) * b.getAffineSymbolExpr(1),
      {part, share}));
  sizes.push_back(
      clampTile(b, loc, offsets.back(), share, blocks, schedule.getSplitK()));

  auto tile = cast<ScaledMatvecOp>(
      op.getTiledImplementation(b, offsets, sizes)->tiledOps.front());
  b.setInsertionPoint(tile);
  tile.getInitMutable().assign(
      fillWithZeros(b, loc, createEmptyLike(b, loc, tile.getInit())));
  b.setInsertionPointAfter(tile);
  Value shared = kernel.getRegionIterArgs().front();
  Value slot =
      tensor::ExtractSliceOp::create(b, loc, tile.getResult().getType(), shared,
                                     sumOffsets, sumSizes, strides);
  Value sums =
      isAtomic
          ? createElementwise(b, loc, tile.getResult(), slot,
                              [&](OpBuilder &b, ValueRange args) -> Value {
                                return AtomicAddOp::create(b, loc, args[1],
                                                           args[0]);
                              })
          : linalg::CopyOp::create(b, loc, tile.getResult(), slot).getResult(0);
  b.setInsertionPointToStart(kernel.getTerminator().getBody());
  tensor::ParallelInsertSliceOp::create(b, loc, sums, shared, sumOffsets,
                                        sumSizes, strides);
  return createKernel(b, kernel, op).getResult(0);
}

static void split(ScaledMatvecOp op, linalg::LinalgOp consumer) {
  IRRewriter b(op);
  linalg::GenericOp epilogue = generalize(b, consumer);
  Location loc = op.getLoc();
  Value workspace = buildKernel(b, op);

  b.setInsertionPointToStart(epilogue.getBody());
  SmallVector<Value> indices = createIndices(b, loc, epilogue.getNumLoops());
  indices.insert(indices.begin(), Value());
  Value total;
  for (int64_t part :
       llvm::seq(cast<ShapedType>(workspace.getType()).getDimSize(0))) {
    indices.front() = arith::ConstantIndexOp::create(b, loc, part);
    Value sum = tensor::ExtractOp::create(b, loc, workspace, indices);
    total = total ? arith::AddFOp::create(b, loc, total, sum) : sum;
  }
  b.replaceAllUsesWith(epilogue.getMatchingBlockArgument(&*op->use_begin()),
                       total);
  b.replaceOp(op, op.getInit());
}

namespace {
struct SplitKPass : fp4::impl::SplitKPassBase<SplitKPass> {
  void runOnOperation() override {
    bool changed = false;
    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(getOperation())) {
      if (!op.getSchedule() || op.getSchedule()->getSplitK() == 1 ||
          isInKernel(op))
        continue;
      linalg::LinalgOp epilogue = requireEpilogue(op);
      if (!epilogue)
        return signalPassFailure();
      split(op, epilogue);
      changed = true;
    }
    if (!changed)
      return;
    RewritePatternSet patterns(&getContext());
    linalg::populateEraseUnusedOperandsAndResultsPatterns(patterns);
    simplify(getOperation(), std::move(patterns));
  }
};
} // namespace
