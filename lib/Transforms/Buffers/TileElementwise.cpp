//===- TileElementwise.cpp - Elementwise kernels --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "PrepareImage.h"
#include "QuantizeBlock.h"
#include "SortByExpert.h"
#include "Target/Chip.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_TILEELEMENTWISEPASS
#include "Transforms/Buffers/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// Programmatic dependent launch works from each kernel to the next. So in a
/// function with such a product, the elementwise kernels must take part too.
static bool hasOverlappedProduct(func::FuncOp function) {
  return llvm::any_of(function.getOps<KernelOp>(), [](KernelOp kernel) {
    return kernel.getConstantMatrix();
  });
}

static void createKernel(RewriterBase &b, Operation *workgroups) {
  KernelOp::Properties properties;
  if (hasOverlappedProduct(workgroups->getParentOfType<func::FuncOp>()))
    properties.chained = b.getUnitAttr();
  KernelOp::wrap(b, workgroups, properties);
}

using BodyFn = function_ref<LogicalResult(OpBuilder &, ValueRange indices)>;

/// Replaces `op` by a thread for each index below `sizes`. They are numbered in
/// order, whatever the rank, so that neighbours touch neighbouring elements.
static LogicalResult tile(Operation *op, ArrayRef<OpFoldResult> sizes,
                          BodyFn body) {
  const Chip *chip = findChipOf(op);
  if (!chip)
    return failure();
  IRRewriter b(op);
  Location loc = op->getLoc();
  AffineExpr s0, s1;
  bindSymbols(b.getContext(), s0, s1);
  OpFoldResult total = b.getIndexAttr(1);
  for (OpFoldResult size : sizes)
    total =
        affine::makeComposedFoldedAffineApply(b, loc, s0 * s1, {total, size});

  Operation *workgroups = nullptr;
  auto enterKernel = [&]() -> Value {
    int64_t perWorkgroup = chip->limits.elementsPerWorkgroup;
    Value workgroup = enterForall<gpu::GPUBlockMappingAttr>(
        b, loc,
        affine::makeComposedFoldedAffineApply(b, loc, s0.ceilDiv(perWorkgroup),
                                              {total}));
    workgroups = b.getBlock()->getParentOp();
    AffineMap remaining = AffineMap::get(
        0, 2, {b.getAffineConstantExpr(perWorkgroup), s0 - s1 * perWorkgroup},
        b.getContext());
    Value thread = enterForall<gpu::GPUThreadMappingAttr>(
        b, loc,
        affine::makeComposedFoldedAffineMin(b, loc, remaining,
                                            {total, workgroup}));
    return affine::makeComposedAffineApply(b, loc, s0 * perWorkgroup + s1,
                                           {workgroup, thread});
  };
  if (!isZeroInteger(total)) {
    Value index = isInKernel(op)
                      ? enterForall<gpu::GPUThreadMappingAttr>(b, loc, total)
                      : enterKernel();
    if (failed(body(b, delinearize(b, loc, index, sizes))))
      return failure();
  }
  if (workgroups)
    createKernel(b, workgroups);
  b.eraseOp(op);
  return success();
}

/// The elements that one thread of `op` takes from a row. With only one, a
/// kernel between products would have too few loads in flight, and too many
/// workgroups.
static int64_t getElementsPerThread(linalg::LinalgOp op) {
  constexpr int64_t several = 4, fewElements = 1 << 16;
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  const Chip *chip = findChipOf(op);
  if (!chip || ranges.empty() || ShapedType::isDynamic(ranges.back()) ||
      chip->getSubgroupSize() == 1 ||
      ranges.back() % (several * chip->getSubgroupSize() / 2) != 0 ||
      !llvm::hasNItemsOrLess(*op.getBlock(), 256))
    return 1;
  return op.hasDynamicShape() || llvm::product_of(ranges) > fewElements
             ? several
             : 1;
}

static LogicalResult tileElements(linalg::LinalgOp op) {
  OpBuilder b(op);
  auto tileable = cast<TilingInterface>(*op);
  SmallVector<OpFoldResult> sizes = llvm::map_to_vector(
      tileable.getIterationDomain(b), [](Range range) { return range.size; });
  // A thread's elements are far apart, so that neighbouring threads still touch
  // neighbouring ones.
  int64_t count = getElementsPerThread(op), distance = 0;
  if (count > 1) {
    distance = op.getStaticLoopRanges().back() / count;
    sizes.back() = b.getIndexAttr(distance);
  }
  return tile(op, sizes, [&](OpBuilder &builder, ValueRange first) {
    BitBuilder b(op.getLoc(), builder);
    SmallVector<Value> indices = first;
    for (int64_t element : llvm::seq(count)) {
      if (element > 0)
        indices.back() =
            b.with<arith::AddIOp>(first.back(), element * distance);
      if (failed(
              tileable.generateScalarImplementation(b, op.getLoc(), indices)))
        return failure();
    }
    // A store may alias the next element's loads, which would then wait for it.
    Block *body = b.getBlock();
    for (auto store : llvm::to_vector(body->getOps<memref::StoreOp>()))
      store->moveBefore(body->getTerminator());
    return success();
  });
}

static void storeBlock(BitBuilder &b, StoreBlocksOp op, ValueRange indices) {
  auto at = [&](int64_t perBlock) {
    SmallVector<Value> scaled = indices;
    scaled.back() = b.with<arith::MulIOp>(scaled.back(), perBlock);
    return scaled;
  };
  auto write = [&](Value vector, Value buffer) {
    vector::TransferWriteOp::create(
        b, vector, buffer,
        at(cast<VectorType>(vector.getType()).getNumElements()),
        ArrayRef(true));
  };
  auto type = VectorType::get(op.getBlockAttr().getInt(),
                              op.getSource().getType().getElementType());
  Value values = vector::TransferReadOp::create(
      b, type, op.getSource(), at(type.getNumElements()),
      /*padding=*/std::nullopt, ArrayRef(true));
  if (!op.quantizes())
    return write(values, op.getOutputs().front());
  Value scales = op.getOutputs().back();
  QuantizedBlock block =
      isa<Float8E8M0FNUType>(getElementTypeOrSelf(scales))
          ? quantizeMXFP4(b, values, op.getRule().value_or(ScaleRule::Floor))
          : quantizeNVFP4(b, values, op.getGlobalScale());
  write(block.bytes, op.getOutputs().front());
  memref::StoreOp::create(b, block.scale, scales, indices);
}

static LogicalResult tileBlocks(StoreBlocksOp op) {
  OpBuilder b(op);
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, op.getLoc(), op.getSource());
  sizes.back() = affine::makeComposedFoldedAffineApply(
      b, op.getLoc(), b.getAffineSymbolExpr(0).floorDiv(op.getBlock()),
      {sizes.back()});
  return tile(op, sizes, [&](OpBuilder &builder, ValueRange indices) {
    BitBuilder b(op.getLoc(), builder);
    storeBlock(b, op, indices);
    return success();
  });
}

static LogicalResult tileImage(PrepareVectorsOp op) {
  OpBuilder b(op);
  return tile(op, getImageThreads(b, op),
              [&](OpBuilder &builder, ValueRange indices) {
                BitBuilder b(op.getLoc(), builder);
                writeImagePart(b, op, indices);
                return success();
              });
}

static LogicalResult tileGrouping(GroupExpertsOp op) {
  const Chip *chip = findChipOf(op);
  if (!chip)
    return failure();
  IRRewriter b(op);
  createKernel(b, buildSortByExpert(op, *chip));
  b.eraseOp(op);
  return success();
}

namespace {
struct TileElementwisePass
    : fp4::impl::TileElementwisePassBase<TileElementwisePass> {
  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    for (auto op : collectOps<linalg::LinalgOp>(getOperation()))
      if (!isInKernel(op) && op.hasPureBufferSemantics() &&
          op.getNumReductionLoops() == 0 && failed(tileElements(op)))
        return signalPassFailure();
    for (StoreBlocksOp op : collectOps<StoreBlocksOp>(getOperation()))
      if (op.hasPureBufferSemantics() && failed(tileBlocks(op)))
        return signalPassFailure();
    for (GroupExpertsOp op : collectOps<GroupExpertsOp>(getOperation()))
      if (op.hasPureBufferSemantics() && failed(tileGrouping(op)))
        return signalPassFailure();
    for (PrepareVectorsOp op : collectOps<PrepareVectorsOp>(getOperation()))
      if (op.hasPureBufferSemantics() && failed(tileImage(op)))
        return signalPassFailure();
  }
};
} // namespace
