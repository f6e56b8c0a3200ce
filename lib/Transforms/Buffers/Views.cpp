//===- Views.cpp - Views that kernels can read ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Views.h"

#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::fp4;

/// The use of the memory behind `read`: the storage of a layout, or else the
/// tensor that enters the kernel.
static OpOperand &findStorage(OpOperand &read) {
  OpOperand *entering = &read;
  for (OpOperand *use = &read;;) {
    Operation *view = use->get().getDefiningOp();
    if (isa_and_nonnull<UnswizzleOp>(view))
      return view->getOpOperand(0);
    if (!isa_and_nonnull<tensor::ExtractSliceOp, tensor::CastOp>(view))
      return *entering;
    use = &view->getOpOperand(0);
    if (isInKernel(view))
      entering = use;
  }
}

void fp4::copyStridedRows(Operation *root,
                          const bufferization::BufferizationOptions &given) {
  // A constant's layout is unknown until it is bufferized, and then plain.
  bufferization::BufferizationOptions options = given;
  options.unknownTypeConverterFn =
      [](TensorType type, Attribute space,
         const bufferization::BufferizationOptions &) {
        return bufferization::getMemRefTypeWithStaticIdentityLayout(type,
                                                                    space);
      };
  bufferization::BufferizationState state;
  auto copyIfStrided = [&](OpOperand &rows) {
    OpOperand &use = findStorage(rows);
    auto tensor = dyn_cast<TypedValue<RankedTensorType>>(use.get());
    if (!tensor)
      return;
    auto buffer = bufferization::getBufferType(tensor, options, state);
    if (failed(buffer) || cast<MemRefType>(*buffer).isLastDimUnitStride())
      return;
    OpBuilder b(root->getContext());
    b.setInsertionPointAfterValue(tensor);
    use.set(bufferization::AllocTensorOp::create(
        b, tensor.getLoc(), tensor.getType(), ValueRange(), /*copy=*/tensor));
  };
  root->walk([&](Operation *op) {
    if (isa<vector::TransferReadOp, StoreBlocksOp, ViewGroupedOp>(op))
      copyIfStrided(op->getOpOperand(0));
    if (auto prepare = dyn_cast<PrepareVectorsOp>(op))
      for (OpOperand *input : prepare.getDpsInputOperands())
        copyIfStrided(*input);
  });
}

void fp4::splitStridedSlices(Operation *root) {
  for (auto op : collectOps<tensor::ExtractSliceOp>(root)) {
    if (op.hasUnitStride() || op.getDroppedDims().none() ||
        !llvm::is_contained(op.getType().getShape(), 1))
      continue;
    IRRewriter b(op);
    SmallVector<OpFoldResult> sizes = op.getMixedSizes();
    Value whole = tensor::ExtractSliceOp::create(b, op.getLoc(), op.getSource(),
                                                 op.getMixedOffsets(), sizes,
                                                 op.getMixedStrides());
    b.replaceOpWithNewOp<tensor::ExtractSliceOp>(
        op, op.getType(), whole,
        SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(0)), sizes,
        SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(1)));
  }
}

void fp4::resolveExpansions(Operation *root) {
  for (auto op : collectOps<memref::ExpandShapeOp>(root)) {
    if (op.getOutputShape().size() < 2 || !op.getSrcType().isStrided())
      continue;
    IRRewriter b(op);
    Location loc = op.getLoc();
    auto source = memref::ExtractStridedMetadataOp::create(b, loc, op.getSrc());
    SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
    SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
    for (auto [stride, group] : llvm::zip(source.getConstifiedMixedStrides(),
                                          op.getReassociationIndices())) {
      OpFoldResult next = stride;
      for (int64_t dim : llvm::reverse(group)) {
        strides[dim] = next;
        next = affine::makeComposedFoldedAffineApply(
            b, loc, b.getAffineSymbolExpr(0) * b.getAffineSymbolExpr(1),
            {next, sizes[dim]});
      }
    }
    b.replaceOpWithNewOp<memref::ReinterpretCastOp>(
        op, op.getType(), source.getBaseBuffer(),
        source.getConstifiedMixedOffset(), sizes, strides);
  }
}
