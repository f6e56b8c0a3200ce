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

LogicalResult CopyToStageOp::verify() {
  if (getBuffer().getType().getRank() < 4)
    return emitOpError("expected the image of 'fp4.prepare_vectors', found ")
           << getBuffer().getType();
  return verifyIndices(*this);
}

LogicalResult FillStageOp::verify() {
  auto stages = cast<MemRefType>(getStages().getType());
  bool isRing = stages.getElementType().isInteger(8);
  if (!stages.hasStaticShape() || isRing == static_cast<bool>(getBarriers()) ||
      (isRing && !llvm::is_contained({4, 8, 16}, getPieceBytes())))
    return emitOpError("expected a static ring of 4, 8 or 16 bytes a piece, or "
                       "the stages of an image with barriers; found ")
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
