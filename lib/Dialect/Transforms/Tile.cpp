//===- Tile.cpp - Workgroups, subgroups and steps -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Utils.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/Transforms/TileUsingInterface.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_TILEWORKGROUPSPASS
#define GEN_PASS_DEF_TILESUBGROUPSPASS
#define GEN_PASS_DEF_TILESTEPSPASS
#include "fp4/Dialect/Transforms/Passes.h.inc"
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
/// takes.
static FailureOr<scf::SCFTileAndFuseResult>
tileAndFuse(RewriterBase &rewriter, linalg::GenericOp epilogue,
            ArrayRef<int64_t> sizes, ArrayRef<Attribute> mapping,
            function_ref<bool(Operation *)> fuses) {
  using Control = scf::SCFTileAndFuseOptions::ControlFnResult;
  scf::SCFTileAndFuseOptions options;
  options.tilingOptions.setLoopType(LoopType::ForallOp)
      .setTileSizes(getAsIndexOpFoldResult(rewriter.getContext(), sizes))
      .setMapping(mapping);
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

/// Tiles one loop of `op` and returns the tile. If the tiles cover a zeroed
/// tensor once each, the zeroing moves into them.
static FailureOr<ScaledMatvecOp> tileLoop(RewriterBase &rewriter,
                                          ScaledMatvecOp op,
                                          const scf::SCFTilingOptions &options,
                                          bool tilesAreDisjoint) {
  rewriter.setInsertionPoint(op);
  FailureOr<scf::SCFTilingResult> tiled =
      scf::tileUsingSCF(rewriter, cast<TilingInterface>(*op), options);
  if (failed(tiled))
    return op.emitOpError("could not be tiled");
  rewriter.replaceOp(op, tiled->replacements);

  auto tile = cast<ScaledMatvecOp>(tiled->tiledOps.front());
  OpOperand &init = tiled->loops.front().getInitsMutable().front();
  auto fill = init.get().getDefiningOp<linalg::FillOp>();
  if (tilesAreDisjoint && fill && isZeroTensor(init.get())) {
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
                                    linalg::GenericOp epilogue,
                                    ScaledMatvecOp op) {
  WorkgroupTiling tiling(op);
  FailureOr<scf::SCFTileAndFuseResult> tiled = tileAndFuse(rewriter, epilogue, tiling.sizes, tiling.mapping, llvm::IsaPred<ScaledMatvecOp>);
  if (failed(tiled))
    return failure();
  for (ScaledMatvecOp tile : collectOps<ScaledMatvecOp>(tiled->loops.front())) {
    rewriter.setInsertionPoint(tile);
    Location loc = tile.getLoc();
    tile.getInitMutable().assign(fillWithZeros(
        rewriter, loc, createEmptyLike(rewriter, loc, tile.getInit())));
  }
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
  ScheduleAttr schedule = op.getScheduleAttr();
  if (int64_t subgroups = schedule.getKSubgroups(); subgroups > 1) {
    rewriter.setInsertionPoint(op);
    OpFoldResult share = getShareOfBlocks(rewriter, op, subgroups);
    scf::SCFTilingOptions options =
        acrossSubgroups(op, op.getBlockLoop(), subgroups, share);
    options
        .setReductionTilingStrategy(
            ReductionTilingStrategy::PartialReductionOuterParallel)
        .setReductionDims({op.getBlockLoop()});
    FailureOr<ScaledMatvecOp> tile =
        tileLoop(rewriter, op, options, /*tilesAreDisjoint=*/true);
    if (failed(tile))
      return failure();
    op = *tile;
  }
  int64_t subgroups = schedule.getRowSubgroups();
  return tileLoop(
      rewriter, op,
      acrossSubgroups(op, op.getRowLoop(), subgroups,
                      rewriter.getIndexAttr(schedule.getRows() / subgroups)),
      /*tilesAreDisjoint=*/true);
}

/// Gives each output a thread, which also merges its partial sums.
static LogicalResult tileThreads(RewriterBase &rewriter,
                                 linalg::GenericOp epilogue) {
  unsigned rank = epilogue.getNumLoops();
  SmallVector<Attribute> mapping;
  for (unsigned dim : llvm::reverse(llvm::seq(rank)))
    mapping.push_back(getLinearMapping<gpu::GPUThreadMappingAttr>(
        rewriter.getContext(), dim));
  Block *workgroup = epilogue->getBlock();
  return tileAndFuse(rewriter, epilogue, SmallVector<int64_t>(rank, 1), mapping,
                     [&](Operation *producer) {
                       return isa<linalg::ReduceOp, linalg::FillOp>(producer) &&
                              producer->getBlock() == workgroup;
                     });
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

static bool fitsOneStep(Value shaped, int64_t step) {
  int64_t dim = cast<ShapedType>(shaped.getType()).getRank() - 1;
  FailureOr<int64_t> extent = getMaxExtent(shaped, dim);
  return succeeded(extent) && *extent <= step;
}

static LogicalResult tileSteps(RewriterBase &rewriter, ScaledMatvecOp op) {
  ScheduleAttr schedule = op.getScheduleAttr();
  int64_t stepBlocks = schedule.getStepK() / op.getBlockSize();
  bool loopsAlongK = !fitsOneStep(op.getMatrixScales(), stepBlocks);

  scf::SCFTilingOptions options;
  options.setTileSizes(forLoop(op, op.getRowLoop(),
                               rewriter.getIndexAttr(schedule.getStepRows())));
  FailureOr<ScaledMatvecOp> tile =
      tileLoop(rewriter, op, options, /*tilesAreDisjoint=*/true);
  if (failed(tile) || !loopsAlongK)
    return tile;

  op = *tile;
  options.setTileSizes(
      forLoop(op, op.getBlockLoop(), rewriter.getIndexAttr(stepBlocks)));
  tile = tileLoop(rewriter, op, options, /*tilesAreDisjoint=*/false);
  if (failed(tile))
    return failure();

  // Every step adds to the whole of the sums, so it needs no slice of them.
  auto loop = cast<scf::ForOp>((*tile)->getParentOp());
  OpOperand &yielded = loop.getBody()->getTerminator()->getOpOperand(0);
  Operation *insertion = yielded.get().getDefiningOp();
  yielded.set(tile->getResult());
  rewriter.eraseOp(insertion);
  tile->getInitMutable().assign(loop.getRegionIterArg(0));
  tile->getResult().setType(cast<RankedTensorType>(loop.getType(0)));
  return success();
}

//===----------------------------------------------------------------------===//
// Passes
//===----------------------------------------------------------------------===//

using Kernels = llvm::MapVector<linalg::GenericOp, SmallVector<ScaledMatvecOp>>;

/// The products of `function`, by epilogue.
static FailureOr<Kernels> groupByEpilogue(func::FuncOp function) {
  Kernels kernels;
  for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(function)) {
    linalg::GenericOp epilogue = requireEpilogue(op);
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
      if (!isInKernel(epilogue) && failed(tileWorkgroups(rewriter, epilogue, products.front())))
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
      if (!requireSchedule(op) || failed(tileSteps(rewriter, op)))
        return signalPassFailure();
    simplify(getOperation());
  }
};
} // namespace
