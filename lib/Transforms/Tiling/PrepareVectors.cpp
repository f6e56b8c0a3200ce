//===- PrepareVectors.cpp - Images of the vectors -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Schedule.h"
#include "Passes.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_PREPAREVECTORSPASS
#include "Transforms/Tiling/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// The sizes of an image from which every workgroup can copy whole steps.
static SmallVector<OpFoldResult> getImageSizes(OpBuilder &b, ScaledMatvecOp op,
                                               ArrayRef<OpFoldResult> sizes) {
  Schedule schedule(op.getScheduleAttr());
  Location loc = op.getLoc();
  AffineExpr extent = b.getAffineSymbolExpr(0);
  int64_t stepTiles = schedule.stepK / PrepareVectorsOp::tileK;
  SmallVector<OpFoldResult> image(sizes.take_front(op.hasBatchLoop() ? 1 : 0));
  // A part of a split that has no loop along K runs its step even if it is
  // empty.
  image.push_back(affine::makeComposedFoldedAffineMax(
      b, loc,
      AffineMap::get(0, 1,
                     {extent.ceilDiv(schedule.stepK) * stepTiles,
                      b.getAffineConstantExpr(schedule.splitK * stepTiles)},
                     b.getContext()),
      {sizes.back()}));
  image.push_back(b.getIndexAttr(Formats::of(op).getVectorPieces()));
  image.push_back(affine::makeComposedFoldedAffineApply(
      b, loc,
      extent.ceilDiv(schedule.vectors) *
          (schedule.vectors / PrepareVectorsOp::tileVectors),
      {op.hasVectorLoop() ? sizes.end()[-2] : b.getIndexAttr(1)}));
  image.push_back(
      b.getIndexAttr(PrepareVectorsOp::tileK * PrepareVectorsOp::tileVectors));
  return image;
}

static void prepare(ScaledMatvecOp op) {
  OpBuilder b(op);
  Location loc = op.getLoc();
  Formats formats = Formats::of(op);
  Type element = formats.getImageType(b);
  Value source = op.getVector();
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, source);
  Value empty =
      tensor::EmptyOp::create(b, loc, getImageSizes(b, op, sizes), element);
  Value image = PrepareVectorsOp::create(b, loc, empty.getType(),
                                         formats.hasScaledVector()
                                             ? toBytes(b, loc, source)
                                             : source,
                                         op.getVectorScales(), empty)
                    .getResult();

  ShapedType type = op.getVector().getType();
  SmallVector<Value> dynamicSizes;
  for (auto [extent, size] : llvm::zip_equal(type.getShape(), sizes))
    if (ShapedType::isDynamic(extent))
      dynamicSizes.push_back(getValueOrCreateConstantIndexOp(b, loc, size));
  op.getVectorMutable().assign(
      ViewImageOp::create(b, loc, type.clone(element), image, dynamicSizes));
  op.getVectorScalesMutable().clear();
  // The product may read its matrix early. The kernel that makes the image
  // writes no matrix, and lets the product start only once all earlier kernels
  // have ended.
  op.setConstantMatrix(true);
}

namespace {
struct PrepareVectorsPass
    : fp4::impl::PrepareVectorsPassBase<PrepareVectorsPass> {
  void runOnOperation() override {
    bool changed = false;
    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(getOperation())) {
      if (!requireSchedule(op))
        return signalPassFailure();
      if (!Schedule(op.getScheduleAttr()).hasImage() || isInKernel(op) ||
          op.getVector().getDefiningOp<ViewImageOp>())
        continue;
      prepare(op);
      changed = true;
    }
    // Products with the same vectors then share one image.
    if (changed)
      simplify(getOperation());
  }
};
} // namespace
