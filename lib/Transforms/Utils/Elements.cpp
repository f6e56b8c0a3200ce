//===- Elements.cpp - Single elements of linalg ops -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Elements.h"

#include "Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fp4;

Value fp4::readOperand(OpBuilder &b, OpOperand &operand,
                       ArrayRef<OpFoldResult> loops) {
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  Value tensor = operand.get();
  if (!isa<TensorType>(tensor.getType()))
    return tensor;
  // Reading a fill would take a kernel to store it.
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>();
      fill && fill.value().getType() == getElementTypeOrSelf(tensor))
    return fill.value();
  Location loc = op.getLoc();
  SmallVector<OpFoldResult> indices =
      affine::makeComposedFoldedMultiResultAffineApply(
          b, loc, op.getMatchingIndexingMap(&operand), loops);
  return b.createOrFold<tensor::ExtractOp>(
      loc, tensor, getValueOrCreateConstantIndexOp(b, loc, indices));
}

SmallVector<Value> fp4::inlineBody(OpBuilder &b, linalg::LinalgOp op,
                                   ArrayRef<OpFoldResult> loops,
                                   ValueRange outputs,
                                   function_ref<Value(OpOperand &)> read) {
  IRMapping mapping;
  for (OpOperand *input : op.getDpsInputOperands()) {
    Value element = read ? read(*input) : Value();
    mapping.map(op.getMatchingBlockArgument(input),
                element ? element : readOperand(b, *input, loops));
  }
  mapping.map(op.getRegionOutputArgs(), outputs);
  for (Operation &inner : op.getBlock()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      mapping.map(index.getResult(),
                  getValueOrCreateConstantIndexOp(b, op.getLoc(),
                                                  loops[index.getDim()]));
    else
      b.clone(inner, mapping);
  }
  return llvm::map_to_vector(
      op.getBlock()->back().getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// The elementwise op that makes `tensor`, or the tensor that it is a view of.
static linalg::GenericOp findProducer(Value tensor) {
  while (isa_and_nonnull<tensor::ExtractSliceOp, tensor::CollapseShapeOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  if (!op || op.getNumResults() != 1 || op.getNumReductionLoops() != 0 ||
      !op.getIndexingMapsArray().back().isIdentity() ||
      op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)) ||
      llvm::any_of(op.getInputs(), [](Value input) {
        return input.getDefiningOp<ScaledMatvecOp>();
      }))
    return {};
  return op;
}

Value fp4::computeIndexElement(OpBuilder &b, Location loc, Value tensor,
                               SmallVector<Value> indices) {
  linalg::GenericOp producer = findProducer(tensor);
  if (!producer)
    return tensor::ExtractOp::create(b, loc, tensor, indices);
  IRRewriter rewriter(b);
  for (Operation *view = nullptr; (view = tensor.getDefiningOp()) != producer;
       tensor = view->getOperand(0)) {
    SmallVector<Value> inSource;
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(view)) {
      affine::resolveIndicesIntoOpWithOffsetsAndStrides(
          rewriter, loc, slice.getMixedOffsets(), slice.getMixedStrides(),
          slice.getDroppedDims(), getAsOpFoldResult(indices), inSource);
    } else {
      SmallVector<OpFoldResult> sizes =
          tensor::getMixedSizes(b, loc, view->getOperand(0));
      for (auto [group, index] : llvm::zip_equal(
               cast<tensor::CollapseShapeOp>(view).getReassociationIndices(),
               indices))
        llvm::append_range(
            inSource,
            delinearize(b, loc, index,
                        ArrayRef(sizes).slice(group.front(), group.size())));
    }
    indices = inSource;
  }
  return inlineBody(b, producer, getAsOpFoldResult(indices), /*outputs=*/{})
      .front();
}
