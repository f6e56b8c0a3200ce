//===- TileElementwise.cpp - Elementwise kernels --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "InlinedPrologue.h"
#include "Passes.h"
#include "PrepareImage.h"
#include "QuantizeBlock.h"
#include "SortByExpert.h"
#include "Target/Chip.h"
#include "Transforms/Utils/Accesses.h"
#include "Transforms/Utils/Prologues.h"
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

/// The kernel that merges a split is short, so its launch would be most of it.
static bool followsSplit(Operation *op) {
  while (op && !isa<KernelOp>(op))
    op = op->getPrevNode();
  return op && cast<KernelOp>(op).splitsK();
}

static void createKernel(RewriterBase &b, Operation *workgroups) {
  KernelOp::Properties properties;
  if (hasOverlappedProduct(workgroups->getParentOfType<func::FuncOp>()) ||
      followsSplit(workgroups))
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
  OpFoldResult total = multiplySizes(b, loc, sizes);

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

/// As `tile`, for the indices of `rows` and then of `within`. A workgroup takes
/// each row, and first runs the reductions of `prologue` on `getRow` of it.
static LogicalResult
tileByRows(Operation *op, InlinedPrologue &prologue,
           ArrayRef<OpFoldResult> rows, ArrayRef<OpFoldResult> within,
           BodyFn body,
           function_ref<SmallVector<Value>(BitBuilder &, ValueRange)> getRow =
               nullptr) {
  IRRewriter rewriter(op);
  Location loc = op->getLoc();
  BitBuilder b(loc, rewriter);
  OpFoldResult count = multiplySizes(b, loc, rows),
               threads = multiplySizes(b, loc, within);
  if (!isZeroInteger(count) && !isZeroInteger(threads)) {
    Value workgroup = enterForall<gpu::GPUBlockMappingAttr>(b, loc, count);
    Operation *workgroups = b.getBlock()->getParentOp();
    SmallVector<Value> indices = delinearize(b, loc, workgroup, rows);
    prologue.reduceRow(b, getRow ? getRow(b, indices) : indices);
    Value thread = enterForall<gpu::GPUThreadMappingAttr>(b, loc, threads);
    llvm::append_range(indices, delinearize(b, loc, thread, within));
    if (failed(body(b, indices)))
      return failure();
    createKernel(rewriter, workgroups);
  }
  rewriter.eraseOp(op);
  return success();
}

/// The extents of `buffer`, with its rows counted in runs of `length`.
static SmallVector<OpFoldResult> countRuns(Operation *op, Value buffer,
                                           int64_t length) {
  OpBuilder b(op);
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, op->getLoc(), buffer);
  sizes.back() = affine::makeComposedFoldedAffineApply(
      b, op->getLoc(), b.getAffineSymbolExpr(0).floorDiv(length),
      {sizes.back()});
  return sizes;
}

/// A prologue with reductions that no other op runs.
static LogicalResult tilePrologue(linalg::GenericOp op, const Chip &chip) {
  Value output = op.getOutputs().front();
  int64_t k = cast<MemRefType>(output.getType()).getShape().back(),
          length = std::gcd(std::max<int64_t>(k, 1), int64_t{8});
  InlinedPrologue prologue(op, output, chip);
  SmallVector<OpFoldResult> sizes = countRuns(op, output, length);
  return tileByRows(
      op, prologue, ArrayRef(sizes).drop_back(), sizes.back(),
      [&](OpBuilder &builder, ValueRange indices) {
        BitBuilder b(op.getLoc(), builder);
        SmallVector<Value> place = indices;
        place.back() = b.with<arith::MulIOp>(place.back(), length);
        vector::TransferWriteOp::create(
            b, prologue.read(b, indices.drop_back(), place.back(), length),
            output, place, ArrayRef(true));
        return success();
      });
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

static void storeBlock(BitBuilder &b, StoreBlocksOp op, ValueRange indices,
                       InlinedPrologue *prologue) {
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
  SmallVector<Value> first = at(type.getNumElements());
  Value values = prologue ? prologue->read(b, indices.drop_back(), first.back(),
                                           type.getNumElements())
                          : vector::TransferReadOp::create(
                                b, type, op.getSource(), first,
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

static LogicalResult tileBlocks(StoreBlocksOp op, InlinedPrologue *prologue) {
  SmallVector<OpFoldResult> sizes =
      countRuns(op, op.getSource(), op.getBlockAttr().getInt());
  auto body = [&](OpBuilder &builder, ValueRange indices) {
    BitBuilder b(op.getLoc(), builder);
    storeBlock(b, op, indices, prologue);
    return success();
  };
  if (!prologue || !prologue->hasReductions())
    return tile(op, sizes, body);
  if (!isInKernel(op))
    return tileByRows(op, *prologue, ArrayRef(sizes).drop_back(), sizes.back(),
                      body);

  auto stage =
      cast<MemRefType>(getRoots(op.getOutputs().front()).front().getType());
  BitBuilder b(op.getLoc(), OpBuilder(op));
  prologue->reduceAll(b, llvm::product_of(stage.getShape().drop_back()));
  return tile(op, sizes, body);
}

static LogicalResult tileImage(PrepareVectorsOp op, InlinedPrologue *prologue) {
  OpBuilder b(op);
  SmallVector<OpFoldResult> sizes = getImageThreads(b, op);
  auto body = [&](OpBuilder &builder, ValueRange indices) {
    BitBuilder b(op.getLoc(), builder);
    writeImagePart(b, op, indices, prologue);
    return success();
  };
  if (!prologue || !prologue->hasReductions())
    return tile(op, sizes, body);

  // The position in a tile of vectors moves ahead of the two indices along K.
  std::rotate(sizes.end() - 3, sizes.end() - 1, sizes.end());
  return tileByRows(
      op, *prologue, ArrayRef(sizes).drop_back(2), ArrayRef(sizes).take_back(2),
      [&](OpBuilder &builder, ValueRange rotated) {
        SmallVector<Value> indices = rotated;
        std::rotate(indices.end() - 3, indices.end() - 2, indices.end());
        return body(builder, indices);
      },
      [&](BitBuilder &b, ValueRange place) {
        return getSourceRow(b, op, place);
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

/// Tiles the ops that stage or prepare vectors, each with its prologue.
static LogicalResult tileReaders(func::FuncOp function) {
  SmallVector<std::pair<Operation *, linalg::GenericOp>> readers;
  function.walk([&](DestinationStyleOpInterface op) {
    if (isa<StoreBlocksOp, PrepareVectorsOp>(op) && op.hasPureBufferSemantics())
      readers.emplace_back(op, InlinedPrologue::find(op->getOperand(0)));
  });
  SetVector<Operation *> inlined;
  for (auto [op, producer] : readers) {
    const Chip *chip = findChipOf(op);
    if (!chip)
      return failure();
    InlinedPrologue prologue(producer, op->getOperand(0), *chip);
    InlinedPrologue *own = producer ? &prologue : nullptr;
    if (producer)
      inlined.insert(producer);
    if (failed(isa<StoreBlocksOp>(op)
                   ? tileBlocks(cast<StoreBlocksOp>(op), own)
                   : tileImage(cast<PrepareVectorsOp>(op), own)))
      return failure();
  }
  for (Operation *op : inlined)
    op->erase();
  return success();
}

static LogicalResult tileAll(func::FuncOp function) {
  bool hasPrologues =
      llvm::any_of(function.getOps<linalg::GenericOp>(), isPrologue);
  if (failed(tileReaders(function)))
    return failure();
  for (auto op : collectOps<linalg::LinalgOp>(function)) {
    if (isInKernel(op) || !op.hasPureBufferSemantics() ||
        op.getNumReductionLoops() != 0)
      continue;
    const Chip *chip = findChipOf(op);
    bool reduces =
        isPrologue(op) && !op.getBlock()->getOps<scf::ParallelOp>().empty();
    if (!chip ||
        failed(reduces ? tilePrologue(cast<linalg::GenericOp>(*op), *chip)
                       : tileElements(op)))
      return failure();
  }
  for (GroupExpertsOp op : collectOps<GroupExpertsOp>(function))
    if (op.hasPureBufferSemantics() && failed(tileGrouping(op)))
      return failure();
  // Each phase of a prologue was given all the ops before it, needed or not.
  if (hasPrologues)
    simplify(function);
  return success();
}

namespace {
struct TileElementwisePass
    : fp4::impl::TileElementwisePassBase<TileElementwisePass> {
  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    if (failed(tileAll(getOperation())))
      signalPassFailure();
  }
};
} // namespace
