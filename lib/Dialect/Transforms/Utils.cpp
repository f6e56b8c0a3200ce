//===- Utils.cpp - Helpers that passes share ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Utils.h"

#include "Support/BitBuilder.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

#include "fp4/Target/Chip.h"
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

void fp4::padSums(MutableArrayRef<int64_t> shape) {
  if (shape.size() < 3 || shape.end()[-3] == 1)
    return;
  shape.back() |= 1;
  if (shape.end()[-2] % 8 == 0)
    shape.end()[-2] += 4;
}

int64_t fp4::getSharedBytes(Value memory) {
  auto type = cast<MemRefType>(memory.getType());
  return llvm::divideCeilSigned(type.getNumElements() * getElementBytes(type),
                                16) *
         16;
}

LogicalResult fp4::verifySharedMemory(gpu::LaunchOp launch) {
  const Chip *chip = findChipOf(launch);
  if (!chip)
    return failure();
  int64_t bytes = 0;
  for (BlockArgument memory : launch.getWorkgroupAttributions())
    bytes += getSharedBytes(memory);
  if (bytes <= chip->getMaxSharedBytes())
    return success();
  return emitError(launch.getLoc(), "the schedule is impossible on ")
         << chip->name << ": expected at most " << chip->getMaxSharedBytes()
         << " bytes of shared memory for sums, staged vectors and prefetched "
            "steps, found "
         << bytes;
}

bool fp4::isSharedMemory(Value buffer) {
  return gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
      cast<MemRefType>(buffer.getType()));
}

void fp4::simplify(Operation *root, RewritePatternSet &&patterns) {
  if (!isOwned(root))
    return;
  MLIRContext *context = root->getContext();
  for (Dialect *dialect : context->getLoadedDialects())
    dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    name.getCanonicalizationPatterns(patterns, context);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  tensor::populateFoldTensorEmptyPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns),
                                 {FP4Dialect::refinementLabel.str()});

  // Upstream's patterns can undo each other for ever, as on an empty reshape.
  // The IR is valid whether or not they converge.
  int64_t ops = 0;
  root->walk([&](Operation *) { ++ops; });
  GreedyRewriteConfig config;
  config.setMaxNumRewrites(1000 + 20 * ops);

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

int64_t fp4::getElementBytes(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? 8 : (element.getIntOrFloatBitWidth() + 7) / 8;
}
