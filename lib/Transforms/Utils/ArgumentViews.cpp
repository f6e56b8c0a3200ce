//===- ArgumentViews.cpp - Read arguments in place ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ArgumentViews.h"

#include "Dialect/Utils/TensorUtils.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

bool fp4::isTensorView(Operation *op) {
  return isa_and_nonnull<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp, tensor::ExtractSliceOp>(op);
}

void fp4::composeSlices(func::FuncOp function) {
  for (auto op : llvm::to_vector(function.getOps<tensor::ExtractSliceOp>())) {
    auto outer = op.getSource().getDefiningOp<tensor::ExtractSliceOp>();
    // A product is computed again for each of its slices, unless that has a
    // lower rank. Composing must change neither.
    if (!outer || op.getType().getRank() != outer.getSourceType().getRank() ||
        !(outer->hasOneUse() || isa<BlockArgument>(outer.getSource())))
      continue;
    IRRewriter b(op);
    SmallVector<OpFoldResult> offsets, sizes, strides;
    if (failed(affine::mergeOffsetsSizesAndStrides(b, op.getLoc(), outer, op,
                                                   outer.getDroppedDims(),
                                                   offsets, sizes, strides)))
      continue;
    b.replaceOpWithNewOp<tensor::ExtractSliceOp>(
        op, op.getType(), outer.getSource(), offsets, sizes, strides);
    if (outer->use_empty())
      b.eraseOp(outer);
  }
}

void fp4::retypeScaleArguments(func::FuncOp function) {
  for (auto bitcast : llvm::to_vector(function.getOps<arith::BitcastOp>())) {
    Type scale = getElementTypeOrSelf(bitcast.getType());
    SmallVector<Operation *> views;
    Value source = bitcast.getIn();
    for (; isTensorView(source.getDefiningOp());
         source = views.back()->getOperand(0))
      views.push_back(source.getDefiningOp());
    auto type = dyn_cast<RankedTensorType>(source.getType());
    if (!getBlockSize(scale) || !type || !type.getElementType().isInteger(8))
      continue;

    OpBuilder b(function.getBody());
    auto bytes = source.getDefiningOp<arith::BitcastOp>();
    if (auto argument = dyn_cast<BlockArgument>(source);
        argument && argument.getOwner()->isEntryBlock()) {
      argument.setType(type.clone(scale));
      bytes = arith::BitcastOp::create(b, argument.getLoc(), type, argument);
      argument.replaceAllUsesExcept(bytes, bytes);
    }
    if (!bytes || getElementTypeOrSelf(bytes.getIn()) != scale)
      continue;
    b.setInsertionPoint(bitcast);
    Value scales = bytes.getIn();
    for (Operation *view : llvm::reverse(views)) {
      SmallVector<Value> operands = view->getOperands();
      operands.front() = scales;
      Type result = cast<ShapedType>(view->getResultTypes()[0]).clone(scale);
      scales = clone(b, view, result, operands)->getResult(0);
    }
    bitcast.replaceAllUsesWith(scales);
    bitcast.erase();
  }
  function.setType(FunctionType::get(function.getContext(),
                                     function.front().getArgumentTypes(),
                                     function.getResultTypes()));
}
