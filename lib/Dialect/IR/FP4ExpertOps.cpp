//===- FP4ExpertOps.cpp - Vectors grouped by expert -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fp4;

/// On memrefs, an op reads its inputs and writes its outputs.
static void
getCopyEffects(DestinationStyleOpInterface op,
               SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (op.hasPureTensorSemantics())
    return;
  for (OpOperand *input : op.getDpsInputOperands())
    effects.emplace_back(MemoryEffects::Read::get(), input);
  for (OpOperand &output : op.getDpsInitsMutable())
    effects.emplace_back(MemoryEffects::Write::get(), &output);
}

static LogicalResult verifySources(Operation *op, ShapedType sources) {
  if (sources.getRank() == 2 && !sources.isDynamicDim(1) &&
      sources.getDimSize(1) > 0 &&
      sources.getElementType().isSignlessInteger(32))
    return success();
  return op->emitOpError(
             "expected sources of tiles x a static number of 'i32', found ")
         << sources;
}

LogicalResult GroupExpertsOp::verify() {
  ShapedType indices = getIndices().getType(), sources = getSources().getType();
  if (!llvm::is_contained({1, 2}, indices.getRank()) ||
      !indices.getElementType().isSignlessInteger())
    return emitOpError("expected integer indices of rank 1 or 2, found ")
           << indices;
  if (failed(verifySources(*this, sources)))
    return failure();
  ShapedType experts = getExperts().getType();
  if (experts.getShape() != sources.getShape().take_front() ||
      experts.getElementType() != sources.getElementType())
    return emitOpError("expected an 'i32' expert for each tile of ")
           << sources << ", found " << experts;
  return success();
}

void GroupExpertsOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  getCopyEffects(*this, effects);
}

static LogicalResult verifyTiles(Operation *op, ShapedType base,
                                 ShapedType sources, ShapedType tiles) {
  if (failed(verifySources(op, sources)))
    return failure();
  if (!llvm::is_contained({2, 3}, base.getRank()))
    return op->emitOpError(
               "expected a row for each vector, of rank 2 or 3, found ")
           << base;
  SmallVector<int64_t> shape(sources.getShape());
  shape.push_back(base.getShape().back());
  if (failed(verifyCompatibleShape(tiles.getShape(), shape)) ||
      tiles.getElementType() != base.getElementType())
    return op->emitOpError("expected tiles like ")
           << RankedTensorType::get(shape, base.getElementType()) << ", found "
           << tiles;
  return success();
}

LogicalResult ViewGroupedOp::verify() {
  return verifyTiles(*this, getBase().getType(), getSources().getType(),
                     getType());
}

LogicalResult
ViewGroupedOp::reifyResultShapes(OpBuilder &b,
                                 ReifiedRankedShapedTypeDims &shapes) {
  std::array<std::pair<Value, int64_t>, 3> origins = {
      {{getSources(), 0},
       {getSources(), 1},
       {getBase(), getBase().getType().getRank() - 1}}};
  SmallVector<OpFoldResult> &sizes = shapes.emplace_back();
  for (auto [extent, origin] : llvm::zip_equal(getType().getShape(), origins))
    sizes.push_back(ShapedType::isStatic(extent)
                        ? OpFoldResult(b.getIndexAttr(extent))
                        : linalg::createOrFoldDimOp(b, getLoc(), origin.first,
                                                    origin.second));
  return success();
}

LogicalResult UngroupOp::verify() {
  return verifyTiles(*this, getBase().getType(), getSources().getType(),
                     getTiles().getType());
}

void UngroupOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  getCopyEffects(*this, effects);
}
