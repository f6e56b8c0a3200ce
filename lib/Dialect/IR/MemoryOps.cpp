//===- MemoryOps.cpp - Verifiers of loads and stages ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Dialect/IR/FP4.h"

using namespace mlir;
using namespace mlir::fp4;

template <typename OpT>
static LogicalResult verifyIndices(OpT op) {
  size_t rank = op.getBuffer().getType().getRank();
  if (op.getIndices().size() != rank)
    return op.emitOpError("expected ")
           << rank << " indices, found " << op.getIndices().size();
  return success();
}

template <typename OpT>
static LogicalResult verifyLoad(OpT op) {
  size_t rank = op.getBuffer().getType().getRank();
  if (failed(verifyIndices(op)))
    return failure();
  if (op.getUniformDims() >= rank)
    return op.emitOpError("expected fewer than ")
           << rank << " uniform dimensions, found " << op.getUniformDims();
  return success();
}

LogicalResult LoadOp::verify() { return verifyLoad(*this); }

LogicalResult LoadToSharedOp::verify() {
  if (!llvm::is_contained({4, 8, 16}, getBytes()))
    return emitOpError("expected slots of 4, 8 or 16 bytes, found ")
           << getSlots().getType();
  return verifyLoad(*this);
}

LogicalResult LoadToCacheOp::verify() { return verifyIndices(*this); }

static LogicalResult verifyStages(Operation *op, MemRefType stages) {
  // This library does not link the GPU dialect, which names the memory spaces.
  if (stages.getLayout().isIdentity() && stages.getMemorySpace())
    return success();
  return op->emitOpError("expected dense stages in workgroup memory, found ")
         << stages;
}

LogicalResult CopyToStageOp::verify() {
  if (getBuffer().getType().getRank() < 4)
    return emitOpError("expected the image of 'fp4.prepare_vectors', found ")
           << getBuffer().getType();
  return failure(failed(verifyIndices(*this)) ||
                 failed(verifyStages(*this, getStages().getType())));
}

LogicalResult ConvertToStageOp::verify() {
  VectorType vector = getVector().getType();
  MemRefType stages = getStages().getType();
  Type element = vector.getElementType();
  bool isScaled = isa<Float4E2M1FNType>(element);
  if (isScaled != static_cast<bool>(getScales()))
    return emitOpError("expected scales exactly for FP4 vectors, found ")
           << (isScaled ? "none" : "some");
  constexpr int64_t chunk = 32;
  if (isScaled) {
    VectorType scales = getScales().getType();
    std::array<int64_t, 3> shape = {vector.getDimSize(0), vector.getDimSize(1),
                                    chunk /
                                        getBlockSize(scales.getElementType())};
    if (scales.getShape() != ArrayRef(shape))
      return emitOpError("expected scales of ")
             << VectorType::get(shape, scales.getElementType()) << ", found "
             << scales;
  }

  bool isSplit = element.isF16() && stages.getElementType().isBF16();
  constexpr int64_t tileElements =
      PrepareVectorsOp::tileK * PrepareVectorsOp::tileVectors;
  if (!stages.hasStaticShape() || stages.getNumElements() == 0 ||
      stages.getDimSize(3) != 1 + isSplit ||
      stages.getDimSize(4) % tileElements != 0 ||
      (!element.isF16() && !stages.getElementType().isBF16()))
    return emitOpError("expected static stages with whole tiles of ")
           << (element.isF16() ? "one f16 piece or two bf16 ones"
                               : "one bf16 piece")
           << ", found " << stages;
  int64_t sharers = getSharersAttr().getInt();
  if (vector.getDimSize(2) != chunk ||
      stages.getDimSize(2) % vector.getDimSize(1) != 0 ||
      sharers % getKSubgroups() != 0 ||
      vector.getDimSize(0) !=
          llvm::divideCeilSigned(stages.getDimSize(4) / tileElements,
                                 sharers / getKSubgroups()))
    return emitOpError("expected a fragment with which ")
           << sharers << " subgroups just fill a stage of " << stages
           << ", found " << vector;
  return verifyStages(*this, stages);
}

LogicalResult StoreToStageOp::verify() {
  if (getPairs().getType().getNumElements() != 8)
    return emitOpError("expected four pairs, found ") << getPairs().getType();
  return failure(failed(verifyIndices(*this)) ||
                 failed(verifyStages(*this, getBuffer().getType())));
}

LogicalResult FillStageOp::verify() {
  auto stages = cast<MemRefType>(getStages().getType());
  bool isRing = stages.getElementType().isInteger(8);
  if (!stages.hasStaticShape() || isRing == static_cast<bool>(getStep()) ||
      (isRing && getBarriers()) ||
      (isRing && !llvm::is_contained({4, 8, 16}, getPieceBytes())))
    return emitOpError("expected a static ring of 4, 8 or 16 bytes a piece, or "
                       "the stages of an image with a step; found ")
           << stages;
  return success();
}

FillStageOp ReadStageOp::getFill() {
  for (Operation *op = (*this)->getPrevNode(); op; op = op->getPrevNode())
    if (auto fill = dyn_cast<FillStageOp>(op);
        fill && fill.getStages() == getStages())
      return fill;
  return {};
}

LogicalResult ReadStageOp::verify() {
  FillStageOp fill = getFill();
  if (!fill)
    return emitOpError("expected an 'fp4.fill_stage' of the same stages before "
                       "it in its block, found none");
  if (fill.getTile().getType() != getType())
    return emitOpError("expected the type of the tile in the stage, ")
           << fill.getTile().getType() << ", found " << getType();
  return success();
}
