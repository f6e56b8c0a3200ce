//===- Tile.cpp - Workgroups, subgroups and steps -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Schedule.h"
#include "Passes.h"
#include "Transforms/Utils/Utils.h"
#include "WorkgroupTiling.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/Transforms/TileUsingInterface.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_TILEWORKGROUPSPASS
#define GEN_PASS_DEF_TILESUBGROUPSPASS
#define GEN_PASS_DEF_TILESTEPSPASS
#include "Transforms/Tiling/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

using LoopType = scf::SCFTilingOptions::LoopType;

/// `size` for `loop`, and zero, which leaves a loop whole, for the others.
static SmallVector<OpFoldResult> forLoop(ScaledMatvecOp op, unsigned loop,
                                         OpFoldResult size) {
  SmallVector<OpFoldResult> sizes(op.getNumLoops(),
                                  Builder(op.getContext()).getIndexAttr(0));
  sizes[loop] = size;
  return sizes;
}

/// Tiles `epilogue` into an `scf.forall`, with the producers that `fuses`
/// takes. `counts` fixes the number of tiles, of which the last may be empty.
static FailureOr<scf::SCFTileAndFuseResult>
tileAndFuse(RewriterBase &rewriter, linalg::LinalgOp epilogue,
            ArrayRef<OpFoldResult> sizes, ArrayRef<Attribute> mapping,
            function_ref<bool(Operation *)> fuses,
            ArrayRef<OpFoldResult> counts = {}) {
  using Control = scf::SCFTileAndFuseOptions::ControlFnResult;
  scf::SCFTileAndFuseOptions options;
  options.tilingOptions.setLoopType(LoopType::ForallOp)
      .setTileSizes(sizes)
      .setMapping(mapping);
  if (!counts.empty())
    options.tilingOptions.setNumThreads(counts);
  options.setFusionControlFn([&](tensor::ExtractSliceOp, OpResult producer,
                                 bool) -> std::optional<Control> {
    return fuses(producer.getOwner()) ? std::optional(Control{}) : std::nullopt;
  });
  rewriter.setInsertionPoint(epilogue);
  FailureOr<scf::SCFTileAndFuseResult> tiled =
      scf::tileConsumerAndFuseProducersUsingSCF(
          rewriter, cast<TilingInterface>(*epilogue), options);
  if (failed(tiled))
    return epilogue.emitOpError("could not be tiled");
  rewriter.replaceOp(
      epilogue, llvm::map_to_vector(epilogue->getResults(), [&](Value old) {
        return tiled->replacements.lookup(old);
      }));
  return tiled;
}

/// Has `op` start from zeros of its own.
static void restartSums(RewriterBase &rewriter, ScaledMatvecOp op) {
  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  op.getInitMutable().assign(fillWithZeros(
      rewriter, loc, createEmptyLike(rewriter, loc, op.getInit())));
}

/// Tiles one loop of `op` and returns the tile. The tiles cover the sums once
/// each, so if those are zeroed, the zeroing moves into them.
static FailureOr<ScaledMatvecOp>
tileLoop(RewriterBase &rewriter, ScaledMatvecOp op,
         const scf::SCFTilingOptions &options) {
  rewriter.setInsertionPoint(op);
  FailureOr<scf::SCFTilingResult> tiled =
      scf::tileUsingSCF(rewriter, cast<TilingInterface>(*op), options);
  if (failed(tiled))
    return op.emitOpError("could not be tiled");
  rewriter.replaceOp(op, tiled->replacements);

  auto tile = cast<ScaledMatvecOp>(tiled->tiledOps.front());
  OpOperand &init = tiled->loops.front().getInitsMutable().front();
  auto fill = init.get().getDefiningOp<linalg::FillOp>();
  if (fill && isZeroTensor(init.get())) {
    init.set(fill.output());
    rewriter.setInsertionPoint(tile);
    tile.getInitMutable().assign(
        fillWithZeros(rewriter, tile.getLoc(), tile.getInit()));
  }
  return tile;
}

//===----------------------------------------------------------------------===//
// Workgroups
//===----------------------------------------------------------------------===//

static LogicalResult tileWorkgroups(RewriterBase &rewriter,
                                    linalg::LinalgOp epilogue,
                                    ScaledMatvecOp op) {
  rewriter.setInsertionPoint(epilogue);
  WorkgroupTiling tiling(rewriter, op);
  FailureOr<scf::SCFTileAndFuseResult> tiled =
      tileAndFuse(rewriter, epilogue, tiling.sizes, tiling.mapping,
                  llvm::IsaPred<ScaledMatvecOp>);
  if (failed(tiled))
    return failure();
  for (ScaledMatvecOp tile : collectOps<ScaledMatvecOp>(tiled->loops.front()))
    restartSums(rewriter, tile);
  createKernel(rewriter, tiled->loops.front(), op);
  return success();
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

static bool fits(Value shaped, int64_t size) {
  FailureOr<int64_t> extent =
      getMaxExtent(shaped, cast<ShapedType>(shaped.getType()).getRank() - 1);
  return succeeded(extent) && *extent <= size;
}

static int64_t getStepBlocks(ScaledMatvecOp op) {
  return op.getScheduleAttr().getStepK() / op.getBlockSize();
}

static bool isInLoopAlongK(ScaledMatvecOp op) {
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  return loop && llvm::is_contained(loop.getRegionIterArgs(), op.getInit());
}

/// Replaces `op` by a loop over every `turns`-th step of K, from step `turn`
/// on. Each step adds to the whole of the sums, so it takes no slice of them.
static void loopAlongK(RewriterBase &rewriter, ScaledMatvecOp op,
                       OpFoldResult turn, int64_t turns) {
  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  int64_t step = getStepBlocks(op), blocks = op.getStaticLoopRanges().back();
  auto divides = [&](int64_t size) {
    return ShapedType::isStatic(blocks) && blocks % size == 0;
  };
  SmallVector<OpFoldResult> sizes = llvm::map_to_vector(
      op.getIterationDomain(rewriter), [](Range range) { return range.size; });
  AffineExpr s0, s1;
  bindSymbols(op.getContext(), s0, s1);
  OpFoldResult zero = rewriter.getIndexAttr(0);
  OpFoldResult first =
      affine::makeComposedFoldedAffineApply(rewriter, loc, s0 * step, {turn});
  // If all turns have as many steps, the trip count can be a constant.
  bool isEven = divides(step * turns);
  SmallVector<Value> bounds =
      getValueOrCreateConstantIndexOp(rewriter, loc,
                                      {isEven ? zero : first, sizes.back(),
                                       rewriter.getIndexAttr(step * turns)});
  auto loop = scf::ForOp::create(rewriter, loc, bounds[0], bounds[1], bounds[2],
                                 op.getInit());

  rewriter.setInsertionPointToStart(loop.getBody());
  OpFoldResult offset = affine::makeComposedFoldedAffineApply(
      rewriter, loc, s0 + s1, {loop.getInductionVar(), isEven ? first : zero});
  AffineMap left = AffineMap::get(
      0, 2, {rewriter.getAffineConstantExpr(step), s0 - s1}, op.getContext());
  sizes.back() = divides(step)
                     ? rewriter.getIndexAttr(step)
                     : affine::makeComposedFoldedAffineMin(
                           rewriter, loc, left, {sizes.back(), offset});
  auto tile = cast<ScaledMatvecOp>(
      op.getTiledImplementation(rewriter,
                                forLoop(op, op.getBlockLoop(), offset), sizes)
          ->tiledOps.front());
  tile.getInitMutable().assign(loop.getRegionIterArg(0));
  tile.getResult().setType(op.getResult().getType());
  scf::YieldOp::create(rewriter, loc, tile.getResult());
  rewriter.replaceOp(op, loop);
}

/// Tiles start on multiples of a step's rows. So if the matrix has a multiple
/// of them too, no step needs masks, even where the last workgroup is short.
static void makeStepsWhole(RewriterBase &rewriter, ScaledMatvecOp step) {
  auto slice = step.getMatrixScales().getDefiningOp<tensor::ExtractSliceOp>();
  auto size = dyn_cast<Value>(slice.getMixedSizes().end()[-2]);
  while (auto outer =
             slice.getSource().getDefiningOp<tensor::ExtractSliceOp>()) {
    if (!isInKernel(outer))
      break;
    slice = outer;
  }
  int64_t rows = slice.getSourceType().getShape().end()[-2],
          stepRows = step.getScheduleAttr().getStepRows();
  if (!size || !size.getDefiningOp<affine::AffineMinOp>() ||
      ShapedType::isDynamic(rows) || rows % stepRows != 0)
    return;
  rewriter.setInsertionPointAfterValue(size);
  rewriter.replaceAllUsesWith(
      size, arith::ConstantIndexOp::create(rewriter, size.getLoc(), stepRows));
}

static LogicalResult tileSteps(RewriterBase &rewriter, ScaledMatvecOp op,
                               OpFoldResult turn, int64_t turns) {
  bool loopsAlongK = !fits(op.getMatrixScales(), getStepBlocks(op));
  // With `epilogue_in_registers` a subgroup has one step of rows, and needs no
  // loop over them. It runs that step even if it has no rows, so that all
  // subgroups reach the barriers in the loop along K.
  if (!op.getScheduleAttr().getEpilogueInRegisters()) {
    scf::SCFTilingOptions options;
    options.setTileSizes(
        forLoop(op, op.getRowLoop(),
                rewriter.getIndexAttr(op.getScheduleAttr().getStepRows())));
    FailureOr<ScaledMatvecOp> tile = tileLoop(rewriter, op, options);
    if (failed(tile))
      return failure();
    op = *tile;
    makeStepsWhole(rewriter, op);
  }
  if (loopsAlongK)
    loopAlongK(rewriter, op, turn, turns);
  return success();
}

//===----------------------------------------------------------------------===//
// Subgroups
//===----------------------------------------------------------------------===//

static scf::SCFTilingOptions acrossSubgroups(ScaledMatvecOp op, unsigned loop,
                                             int64_t subgroups,
                                             OpFoldResult size) {
  Builder b(op.getContext());
  scf::SCFTilingOptions options;
  options.setLoopType(LoopType::ForallOp)
      .setNumThreads(forLoop(op, loop, b.getIndexAttr(subgroups)))
      .setTileSizes(forLoop(op, loop, size))
      .setMapping(getLinearMapping<gpu::GPUWarpMappingAttr>(
          op.getContext(), op.getBlockLoop() - loop));
  return options;
}

static LogicalResult tileSubgroups(RewriterBase &rewriter, ScaledMatvecOp op) {
  // CSE may have found the same zeros outside the kernel.
  if (op.getInit().getParentBlock() != op->getBlock())
    restartSums(rewriter, op);
  ScheduleAttr schedule = op.getScheduleAttr();
  int64_t turns = schedule.getKSubgroups(), step = getStepBlocks(op);
  bool takesTurns = turns > 1 && !fits(op.getMatrixScales(), step * turns);
  SmallVector<Value> wholeInputs = op.getDpsInputs();
  if (turns > 1) {
    scf::SCFTilingOptions options = acrossSubgroups(
        op, op.getBlockLoop(), turns, rewriter.getIndexAttr(step));
    options
        .setReductionTilingStrategy(
            ReductionTilingStrategy::PartialReductionOuterParallel)
        .setReductionDims({op.getBlockLoop()});
    FailureOr<ScaledMatvecOp> tile = tileLoop(rewriter, op, options);
    if (failed(tile))
      return failure();
    op = *tile;
  }
  // Where one step each does not cover K, the subgroups take steps in turn, so
  // that together they read long runs of each row. No slice can say that, so
  // each gets all of K, and at once the loop that picks its steps.
  Value turn = takesTurns
                   ? op->getParentOfType<scf::ForallOp>().getInductionVar(0)
                   : Value();
  if (takesTurns)
    op->setOperands(0, wholeInputs.size(), wholeInputs);

  int64_t subgroups = schedule.getRowSubgroups();
  OpFoldResult rows = rewriter.getIndexAttr(schedule.getRows() / subgroups);
  if (schedule.getWave()) {
    rewriter.setInsertionPoint(op);
    int64_t stepRows = schedule.getStepRows();
    rows = affine::makeComposedFoldedAffineApply(
        rewriter, op.getLoc(),
        rewriter.getAffineSymbolExpr(0).ceilDiv(subgroups * stepRows) *
            stepRows,
        {op.getIterationDomain(rewriter)[op.getRowLoop()].size});
  }
  FailureOr<ScaledMatvecOp> tile = tileLoop(
      rewriter, op, acrossSubgroups(op, op.getRowLoop(), subgroups, rows));
  return succeeded(tile) && takesTurns ? tileSteps(rewriter, *tile, turn, turns)
                                       : LogicalResult(tile);
}

/// Gives each subgroup one tile of the result: its products and their epilogue.
/// Subgroups with the same vectors are consecutive.
static LogicalResult tileWithEpilogue(RewriterBase &rewriter,
                                      linalg::LinalgOp epilogue,
                                      ScaledMatvecOp op) {
  Schedule schedule(op.getScheduleAttr());
  SmallVector<OpFoldResult> sizes(epilogue.getNumLoops(),
                                  rewriter.getIndexAttr(0)),
      counts = sizes;
  SmallVector<Attribute> mapping;
  auto share = [&](unsigned loop, int64_t subgroups, int64_t size) {
    sizes[loop] = rewriter.getIndexAttr(size);
    counts[loop] = rewriter.getIndexAttr(subgroups);
    mapping.push_back(getLinearMapping<gpu::GPUWarpMappingAttr>(
        op.getContext(), op.getRowLoop() - loop));
  };
  if (schedule.vectorSubgroups > 1)
    share(op.getVectorLoop(), schedule.vectorSubgroups,
          schedule.getSubgroupVectors());
  share(op.getRowLoop(), schedule.rowSubgroups, schedule.stepRows);
  FailureOr<scf::SCFTileAndFuseResult> tiled =
      tileAndFuse(rewriter, epilogue, sizes, mapping,
                  llvm::IsaPred<ScaledMatvecOp>, counts);
  if (failed(tiled))
    return failure();
  for (ScaledMatvecOp tile : collectOps<ScaledMatvecOp>(tiled->loops.front()))
    restartSums(rewriter, tile);
  return success();
}

/// Gives each output a thread, which also merges its partial sums.
static LogicalResult tileThreads(RewriterBase &rewriter,
                                 linalg::LinalgOp epilogue) {
  unsigned rank = epilogue.getNumLoops();
  SmallVector<Attribute> mapping;
  for (unsigned dim : llvm::reverse(llvm::seq(rank)))
    mapping.push_back(getLinearMapping<gpu::GPUThreadMappingAttr>(
        rewriter.getContext(), dim));
  Block *workgroup = epilogue->getBlock();
  return tileAndFuse(rewriter, epilogue,
                     SmallVector<OpFoldResult>(rank, rewriter.getIndexAttr(1)),
                     mapping, [&](Operation *producer) {
                       return isa<linalg::ReduceOp, linalg::FillOp>(producer) &&
                              producer->getBlock() == workgroup;
                     });
}

//===----------------------------------------------------------------------===//
// Passes
//===----------------------------------------------------------------------===//

using Kernels = llvm::MapVector<linalg::LinalgOp, SmallVector<ScaledMatvecOp>>;

/// The products of `function`, by epilogue.
static FailureOr<Kernels> groupByEpilogue(func::FuncOp function) {
  Kernels kernels;
  for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(function)) {
    linalg::LinalgOp epilogue = requireEpilogue(op);
    if (!epilogue)
      return failure();
    SmallVector<ScaledMatvecOp> &products = kernels[epilogue];
    products.push_back(op);
    if (op.getScheduleAttr() != products.front().getScheduleAttr())
      return op.emitOpError("expected the schedule of the other products in "
                            "its kernel, ")
             << products.front().getScheduleAttr() << ", found "
             << op.getScheduleAttr();
  }
  return kernels;
}

namespace {
struct TileWorkgroupsPass
    : fp4::impl::TileWorkgroupsPassBase<TileWorkgroupsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    FailureOr<Kernels> kernels = groupByEpilogue(getOperation());
    if (failed(kernels))
      return signalPassFailure();
    for (auto &[epilogue, products] : *kernels)
      if (!isInKernel(epilogue) &&
          failed(tileWorkgroups(rewriter, epilogue, products.front())))
        return signalPassFailure();
    simplify(getOperation());
  }
};

struct TileSubgroupsPass : fp4::impl::TileSubgroupsPassBase<TileSubgroupsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    FailureOr<Kernels> kernels = groupByEpilogue(getOperation());
    if (failed(kernels))
      return signalPassFailure();
    for (auto &[epilogue, products] : *kernels) {
      if (products.front().getScheduleAttr().getEpilogueInRegisters()) {
        if (failed(tileWithEpilogue(rewriter, epilogue, products.front())))
          return signalPassFailure();
        continue;
      }
      for (ScaledMatvecOp op : products)
        if (failed(tileSubgroups(rewriter, op)))
          return signalPassFailure();
      if (failed(tileThreads(rewriter, epilogue)))
        return signalPassFailure();
    }
    simplify(getOperation());
  }
};

struct TileStepsPass : fp4::impl::TileStepsPassBase<TileStepsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(getOperation()))
      if (!requireSchedule(op) ||
          (!isInLoopAlongK(op) &&
           failed(tileSteps(rewriter, op, rewriter.getIndexAttr(0), 1))))
        return signalPassFailure();
    simplify(getOperation());
  }
};
} // namespace
