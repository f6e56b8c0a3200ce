//===- WorkgroupTiling.cpp - A product's tiles ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "WorkgroupTiling.h"

#include "Support/BitBuilder.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::fp4;

/// The fewest rows that make at most a wave of tiles, given the other `tile`
/// sizes, but no more than the schedule's.
static OpFoldResult fitRowsToWave(OpBuilder &builder, ScaledMatvecOp op,
                                  ArrayRef<int64_t> tile) {
  ScheduleAttr schedule = op.getScheduleAttr();
  BitBuilder b(op.getLoc(), builder);
  SmallVector<Range> domain = op.getIterationDomain(builder);
  auto constant = [&](int64_t value) {
    return b.integer(b.getIndexType(), value);
  };
  auto countTiles = [&](unsigned loop, Value size) {
    Value extent =
        getValueOrCreateConstantIndexOp(b, b.getLoc(), domain[loop].size);
    return b.with<arith::MaxUIOp>(
        b.createOrFold<arith::CeilDivUIOp>(extent, size), 1);
  };
  Value share = constant(schedule.getWave() / schedule.getSplitK());
  for (unsigned loop : llvm::seq(op.getRowLoop()))
    share = b.createOrFold<arith::DivUIOp>(
        share, countTiles(loop, constant(tile[loop])));
  int64_t unit = schedule.getRowSubgroups() * schedule.getStepRows();
  Value units =
      countTiles(op.getRowLoop(),
                 b.with<arith::MulIOp>(b.with<arith::MaxUIOp>(share, 1), unit));
  AffineMap rows = AffineMap::get(0, 1,
                                  {b.getAffineSymbolExpr(0) * unit,
                                   b.getAffineConstantExpr(schedule.getRows())},
                                  b.getContext());
  return affine::makeComposedFoldedAffineMin(b, b.getLoc(), rows,
                                             {getAsOpFoldResult(units)});
}

WorkgroupTiling::WorkgroupTiling(OpBuilder &b, ScaledMatvecOp op)
    : mapping(op.getBlockLoop()) {
  SmallVector<int64_t> tile(op.getBlockLoop(), 1);
  // Vectors vary fastest, so that workgroups which read the same rows of the
  // matrix run together and find them in the cache.
  SmallVector<unsigned> fastestFirst;
  if (op.hasVectorLoop()) {
    bool sharesMatrix =
        !op.getExperts() || op.getExperts().getType().getRank() == 1;
    tile[op.getVectorLoop()] =
        sharesMatrix ? op.getScheduleAttr().getVectors() : 1;
    fastestFirst.push_back(op.getVectorLoop());
  }
  tile[op.getRowLoop()] = op.getScheduleAttr().getRows();
  fastestFirst.push_back(op.getRowLoop());
  if (op.hasBatchLoop())
    fastestFirst.push_back(0);
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  for (auto [dim, loop] : llvm::enumerate(fastestFirst)) {
    mapping[loop] =
        getLinearMapping<gpu::GPUBlockMappingAttr>(op.getContext(), dim);
    if (ranges[loop] > 0)
      tile[loop] = std::min(tile[loop], ranges[loop]);
  }
  sizes = getAsIndexOpFoldResult(op.getContext(), tile);
  if (op.getScheduleAttr().getWave())
    sizes[op.getRowLoop()] = fitRowsToWave(b, op, tile);
}

KernelOp fp4::createKernel(RewriterBase &rewriter, Operation *workgroups,
                           ScaledMatvecOp op) {
  KernelOp::Properties properties;
  properties.schedule = op.getScheduleAttr();
  if (llvm::all_of(
          collectOps<ScaledMatvecOp>(workgroups),
          [](ScaledMatvecOp tile) { return tile.getConstantMatrix(); }))
    properties.constant_matrix = rewriter.getUnitAttr();
  return KernelOp::wrap(rewriter, workgroups, properties);
}
