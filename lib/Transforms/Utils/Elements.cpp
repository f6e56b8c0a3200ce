//===- Elements.cpp - Single elements of linalg ops -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Elements.h"

#include "ArgumentViews.h"
#include "Support/BitBuilder.h"
#include "Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fp4;

Value fp4::extractElement(OpBuilder &b, Value tensor,
                          ArrayRef<OpFoldResult> indices) {
  if (!isa<TensorType>(tensor.getType()))
    return tensor;
  // Reading a fill would take a kernel to store it.
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>();
      fill && fill.value().getType() == getElementTypeOrSelf(tensor))
    return fill.value();
  Location loc = tensor.getLoc();
  return b.createOrFold<tensor::ExtractOp>(
      loc, tensor, getValueOrCreateConstantIndexOp(b, loc, indices));
}

Value fp4::readOperand(OpBuilder &b, OpOperand &operand,
                       ArrayRef<OpFoldResult> loops, ReadFn read) {
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  return read(b, operand.get(),
              affine::makeComposedFoldedMultiResultAffineApply(
                  b, op.getLoc(), op.getMatchingIndexingMap(&operand), loops));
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

bool fp4::isElementwiseGeneric(Operation *op) {
  auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
  return generic && generic.hasPureTensorSemantics() &&
         generic.getNumReductionLoops() == 0 &&
         llvm::all_of(generic.getDpsInitsMutable(), [&](OpOperand &init) {
           return generic.getMatchingIndexingMap(&init).isIdentity() &&
                  !generic.payloadUsesValueFromOperand(&init);
         });
}

bool fp4::isEpilogue(Operation *op) {
  return isa_and_nonnull<linalg::GenericOp, linalg::CopyOp>(op) &&
         cast<linalg::LinalgOp>(op).getNumReductionLoops() == 0 &&
         llvm::any_of(op->getOperands(), [](Value input) {
           return input.getDefiningOp<ScaledMatvecOp>();
         });
}

Value fp4::skipRepeats(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  if (!isElementwiseGeneric(op) || !op.isSingleInputOutput() ||
      isEpilogue(op) ||
      op.getBody()->front().getOperands() !=
          ValueRange(op.getBody()->getArguments().take_front()) ||
      !llvm::hasSingleElement(*op.getBody()))
    return tensor;
  AffineMap map = op.getIndexingMapsArray().front();
  bool keepsRows =
      map.isProjectedPermutation() && map.getNumResults() != 0 &&
      map.getDimPosition(map.getNumResults() - 1) + 1 == op.getNumLoops();
  return keepsRows ? op.getInputs().front() : tensor;
}

/// The indices in the source of `view` of its element at `indices`.
static SmallVector<OpFoldResult> resolveView(OpBuilder &b, Operation *view,
                                             ArrayRef<OpFoldResult> indices) {
  Location loc = view->getLoc();
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(view)) {
    IRRewriter rewriter(b);
    SmallVector<Value> inSource;
    affine::resolveIndicesIntoOpWithOffsetsAndStrides(
        rewriter, loc, slice.getMixedOffsets(), slice.getMixedStrides(),
        slice.getDroppedDims(), indices, inSource);
    return getAsOpFoldResult(inSource);
  }
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(view))
    return mergeIndices(b, loc, expand.getReassociationIndices(),
                        expand.getMixedOutputShape(), indices);
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(view)) {
    // Sizes are the host's to compute.
    OpBuilder host(view);
    return splitIndices(b, loc, collapse.getReassociationIndices(),
                        tensor::getMixedSizes(host, loc, collapse.getSrc()),
                        indices);
  }
  return SmallVector<OpFoldResult>(indices);
}

SmallVector<OpFoldResult> fp4::mergeIndices(
    OpBuilder &b, Location loc, ArrayRef<ReassociationIndices> groups,
    ArrayRef<OpFoldResult> sizes, ArrayRef<OpFoldResult> indices) {
  AffineExpr outer, size, inner;
  bindSymbols(b.getContext(), outer, size, inner);
  return llvm::map_to_vector(groups, [&](ArrayRef<int64_t> group) {
    OpFoldResult index = b.getIndexAttr(0);
    for (int64_t dim : group)
      index = affine::makeComposedFoldedAffineApply(
          b, loc, outer * size + inner, {index, sizes[dim], indices[dim]});
    return index;
  });
}

SmallVector<OpFoldResult> fp4::splitIndices(
    OpBuilder &b, Location loc, ArrayRef<ReassociationIndices> groups,
    ArrayRef<OpFoldResult> sizes, ArrayRef<OpFoldResult> indices) {
  SmallVector<OpFoldResult> result(sizes.size(), b.getIndexAttr(0));
  for (auto [group, index] : llvm::zip_equal(groups, indices)) {
    // Without its dimensions of extent 1, most groups need no division.
    SmallVector<int64_t> dims = llvm::filter_to_vector(
        group, [&](int64_t dim) { return !isOneInteger(sizes[dim]); });
    SmallVector<Value> digits = delinearize(
        b, loc, getValueOrCreateConstantIndexOp(b, loc, index),
        llvm::map_to_vector(dims, [&](int64_t dim) { return sizes[dim]; }));
    for (auto [dim, digit] : llvm::zip_equal(dims, digits))
      result[dim] = digit;
  }
  return result;
}

/// Reads the nearest element of every piece, and keeps that of the right one.
static Value selectPiece(OpBuilder &builder, tensor::ConcatOp op,
                         ArrayRef<OpFoldResult> indices, ReadFn read) {
  BitBuilder b(op.getLoc(), builder);
  Value index =
      getValueOrCreateConstantIndexOp(b, op.getLoc(), indices[op.getDim()]);
  SmallVector<OpFoldResult> inPiece(indices);
  Value element;
  int64_t first = 0;
  for (Value piece : op.getInputs()) {
    int64_t size = cast<ShapedType>(piece.getType()).getDimSize(op.getDim());
    if (size == 0)
      continue;
    inPiece[op.getDim()] =
        b.with<arith::MinUIOp>(b.with<arith::SubIOp>(index, first), size - 1);
    Value own = read(b, piece, inPiece);
    element = element
                  ? arith::SelectOp::create(
                        b, b.compare(arith::CmpIPredicate::uge, index, first),
                        own, element)
                  : own;
    first += size;
  }
  return element;
}

bool fp4::canComputeElement(Operation *op) {
  if (auto concat = dyn_cast_or_null<tensor::ConcatOp>(op))
    return concat.getType().getDimSize(concat.getDim()) > 0 &&
           llvm::none_of(concat.getInputs(), [&](Value piece) {
             return cast<ShapedType>(piece.getType())
                 .isDynamicDim(concat.getDim());
           });
  // An empty reshape would divide by zero.
  return isElementwiseGeneric(op) ||
         (isTensorView(op) &&
          !llvm::is_contained(
              cast<ShapedType>(op->getOperand(0).getType()).getShape(), 0));
}

Value fp4::computeElement(OpBuilder &b, Value tensor,
                          ArrayRef<OpFoldResult> indices, ReadFn read) {
  Operation *op = tensor.getDefiningOp();
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return selectPiece(b, concat, indices, read);
  if (isTensorView(op))
    return read(b, op->getOperand(0), resolveView(b, op, indices));
  return inlineBody(b, cast<linalg::LinalgOp>(op), indices, /*outputs=*/{},
                    [&](OpOperand &input) {
                      return readOperand(b, input, indices, read);
                    })[cast<OpResult>(tensor).getResultNumber()];
}

Value fp4::generate(OpBuilder &b, Value tensor, Value empty, ReadFn read) {
  Location loc = tensor.getLoc();
  int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  return createElementwise(
      b, loc, /*inputs=*/{}, empty, [&](OpBuilder &b, ValueRange) {
        return read(b, tensor, getAsOpFoldResult(createIndices(b, loc, rank)));
      });
}

Value fp4::skipViews(Value tensor) {
  while (isTensorView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

Value fp4::computeIndexElement(OpBuilder &b, Value tensor,
                               ArrayRef<OpFoldResult> indices) {
  Operation *op = tensor.getDefiningOp(),
            *producer = skipViews(tensor).getDefiningOp();
  if (!isElementwiseGeneric(producer) || isEpilogue(producer) ||
      !canComputeElement(op))
    return extractElement(b, tensor, indices);
  return computeElement(b, tensor, indices,
                        op == producer ? extractElement : computeIndexElement);
}
