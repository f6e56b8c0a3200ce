//===- MatvecTiling.cpp - Tiling interfaces of the product ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

/// The part of `operand` that a tile of the loops touches.
static Operation *sliceOperand(OpBuilder &b, ScaledMatvecOp op,
                               OpOperand &operand,
                               ArrayRef<OpFoldResult> loopOffsets,
                               ArrayRef<OpFoldResult> loopSizes) {
  Location loc = op.getLoc();
  SmallVector<OpFoldResult> offsets, sizes;
  for (auto [dim, loop] : llvm::enumerate(op.getLoopsOf(operand))) {
    if (loop == op.getExpertAxis()) {
      offsets.push_back(b.getIndexAttr(0));
      sizes.push_back(linalg::createFoldedDimOp(b, loc, operand.get(), 0));
      continue;
    }
    int64_t unit = op.getElementsPerIteration(operand, dim);
    auto toElements = [&](OpFoldResult iterations) {
      return unit == 1
                 ? iterations
                 : affine::makeComposedFoldedAffineApply(
                       b, loc, b.getAffineDimExpr(0) * unit, {iterations});
    };
    offsets.push_back(toElements(loopOffsets[loop]));
    sizes.push_back(toElements(loopSizes[loop]));
  }
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  if (isa<TensorType>(operand.get().getType()))
    return tensor::ExtractSliceOp::create(b, loc, operand.get(), offsets, sizes,
                                          strides);
  return memref::SubViewOp::create(b, loc, operand.get(), offsets, sizes,
                                   strides);
}

/// `op` on a tile of its inputs, adding to `initSlice`.
static TilingResult buildTile(OpBuilder &b, ScaledMatvecOp op,
                              ArrayRef<OpFoldResult> offsets,
                              ArrayRef<OpFoldResult> sizes,
                              Operation *initSlice) {
  SmallVector<Operation *> slices;
  for (OpOperand *input : op.getDpsInputOperands())
    slices.push_back(sliceOperand(b, op, *input, offsets, sizes));
  slices.push_back(initSlice);

  SmallVector<Value> operands = llvm::map_to_vector(
      slices, [](Operation *slice) -> Value { return slice->getResult(0); });
  SmallVector<Type> types(op->getNumResults(), operands.back().getType());
  Operation *tile = mlir::clone(b, op.getOperation(), types, operands);
  return {{tile}, SmallVector<Value>(tile->getResults()), slices};
}

//===----------------------------------------------------------------------===//
// TilingInterface
//===----------------------------------------------------------------------===//

SmallVector<utils::IteratorType> ScaledMatvecOp::getLoopIteratorTypes() {
  SmallVector<utils::IteratorType> types(getNumLoops(),
                                         utils::IteratorType::parallel);
  types.back() = utils::IteratorType::reduction;
  return types;
}

SmallVector<Range> ScaledMatvecOp::getIterationDomain(OpBuilder &b) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(getOperation());
  SmallVector<Range> domain;
  for (auto [loop, range] : llvm::enumerate(getStaticLoopRanges())) {
    OpFoldResult size;
    if (ShapedType::isStatic(range))
      size = b.getIndexAttr(range);
    else if (loop == getBlockLoop())
      size = linalg::createFoldedDimOp(b, getLoc(), getMatrixScales(),
                                       hasBatchLoop() ? 2 : 1);
    else
      size = linalg::createFoldedDimOp(b, getLoc(), getInit(),
                                       static_cast<int64_t>(loop));
    domain.push_back({b.getIndexAttr(0), size, b.getIndexAttr(1)});
  }
  return domain;
}

FailureOr<TilingResult>
ScaledMatvecOp::getTiledImplementation(OpBuilder &b,
                                       ArrayRef<OpFoldResult> offsets,
                                       ArrayRef<OpFoldResult> sizes) {
  return buildTile(b, *this, offsets, sizes,
                   sliceOperand(b, *this, getInitMutable(), offsets, sizes));
}

LogicalResult ScaledMatvecOp::getResultTilePosition(
    OpBuilder &b, unsigned resultNumber, ArrayRef<OpFoldResult> offsets,
    ArrayRef<OpFoldResult> sizes, SmallVector<OpFoldResult> &resultOffsets,
    SmallVector<OpFoldResult> &resultSizes) {
  resultOffsets.assign(offsets.drop_back());
  resultSizes.assign(sizes.drop_back());
  return success();
}

LogicalResult ScaledMatvecOp::getIterationDomainTileFromResultTile(
    OpBuilder &b, unsigned resultNumber, ArrayRef<OpFoldResult> offsets,
    ArrayRef<OpFoldResult> sizes,
    SmallVectorImpl<OpFoldResult> &iterDomainOffsets,
    SmallVectorImpl<OpFoldResult> &iterDomainSizes) {
  Range blocks = getIterationDomain(b).back();
  iterDomainOffsets.assign(offsets);
  iterDomainOffsets.push_back(blocks.offset);
  iterDomainSizes.assign(sizes);
  iterDomainSizes.push_back(blocks.size);
  return success();
}

FailureOr<TilingResult>
ScaledMatvecOp::generateResultTileValue(OpBuilder &b, unsigned resultNumber,
                                        ArrayRef<OpFoldResult> offsets,
                                        ArrayRef<OpFoldResult> sizes) {
  SmallVector<OpFoldResult> loopOffsets, loopSizes;
  if (failed(getIterationDomainTileFromResultTile(
          b, resultNumber, offsets, sizes, loopOffsets, loopSizes)))
    return failure();
  return getTiledImplementation(b, loopOffsets, loopSizes);
}

//===----------------------------------------------------------------------===//
// PartialReductionOpInterface
//
// The partial sums have the result's shape and one more dimension, last.
//===----------------------------------------------------------------------===//

FailureOr<SmallVector<Value>>
ScaledMatvecOp::generateInitialTensorForPartialReduction(
    OpBuilder &b, Location loc, ArrayRef<OpFoldResult> tileSizes,
    const SetVector<unsigned> &reductionDims) {
  if (!hasPureTensorSemantics())
    return emitOpError(
        "expected tensors to split the reduction, found memrefs");
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, getInit());
  sizes.push_back(tileSizes[getBlockLoop()]);
  Value empty = tensor::EmptyOp::create(b, loc, sizes, b.getF32Type());
  Value zero = arith::ConstantOp::create(b, loc, b.getF32FloatAttr(0));
  return SmallVector<Value>{
      linalg::FillOp::create(b, loc, zero, empty).getResult(0)};
}

LogicalResult ScaledMatvecOp::getPartialResultTilePosition(
    OpBuilder &b, unsigned resultNumber, ReductionTilingStrategy tilingStrategy,
    ArrayRef<OpFoldResult> offsets, ArrayRef<OpFoldResult> sizes,
    const SetVector<unsigned> &reductionDims,
    ArrayRef<OpFoldResult> splitReductionIvs,
    SmallVector<OpFoldResult> &resultOffsets,
    SmallVector<OpFoldResult> &resultSizes) {
  // A serial loop has no use for several sums: it adds to the first.
  bool isParallel =
      tilingStrategy == ReductionTilingStrategy::PartialReductionOuterParallel;
  resultOffsets.assign(offsets.drop_back());
  resultOffsets.push_back(isParallel ? splitReductionIvs.front()
                                     : b.getIndexAttr(0));
  resultSizes.assign(sizes.drop_back());
  resultSizes.push_back(b.getIndexAttr(1));
  return success();
}

FailureOr<TilingResult> ScaledMatvecOp::tileToPartialReduction(
    OpBuilder &b, Location loc, ReductionTilingStrategy tilingStrategy,
    ValueRange init, ArrayRef<OpFoldResult> offsets,
    ArrayRef<OpFoldResult> sizes, const SetVector<unsigned> &reductionDims,
    ArrayRef<OpFoldResult> splitReductionIvs) {
  SmallVector<OpFoldResult> sumOffsets, sumSizes;
  if (failed(getPartialResultTilePosition(b, 0, tilingStrategy, offsets, sizes,
                                          reductionDims, splitReductionIvs,
                                          sumOffsets, sumSizes)))
    return failure();
  auto type = RankedTensorType::get(
      decomposeMixedValues(sizes.drop_back()).first, b.getF32Type());
  SmallVector<OpFoldResult> strides(sumSizes.size(), b.getIndexAttr(1));
  return buildTile(b, *this, offsets, sizes,
                   tensor::ExtractSliceOp::create(b, loc, type, init.front(),
                                                  sumOffsets, sumSizes,
                                                  strides));
}

FailureOr<MergeResult>
ScaledMatvecOp::mergeReductions(OpBuilder &b, Location loc,
                                ValueRange partialReduce,
                                const SetVector<unsigned> &reductionDims) {
  auto merge = linalg::ReduceOp::create(
      b, loc, partialReduce, getInit(), ArrayRef<int64_t>(getBlockLoop()),
      [](OpBuilder &b, Location loc, ValueRange sums) {
        Value sum = arith::AddFOp::create(b, loc, sums[0], sums[1]);
        linalg::YieldOp::create(b, loc, sum);
      });
  return MergeResult{{merge}, {merge.getResult(0)}};
}
