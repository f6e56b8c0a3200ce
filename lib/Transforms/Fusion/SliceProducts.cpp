//===- SliceProducts.cpp - Slices of products -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SliceProducts.h"

#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

/// Slices each dimension of `operand` as `slice` does the dimension of the
/// result that `loops` names; a number past them means none.
static Value sliceLike(OpBuilder &b, tensor::ExtractSliceOp slice,
                       Value operand, ArrayRef<unsigned> loops) {
  if (!isa<TensorType>(operand.getType()))
    return operand;
  Location loc = slice.getLoc();
  SmallVector<OpFoldResult> offsets(loops.size(), b.getIndexAttr(0)),
      strides(loops.size(), b.getIndexAttr(1));
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, operand);
  for (auto [dim, loop] : llvm::enumerate(loops))
    if (loop < slice.getType().getRank()) {
      offsets[dim] = slice.getMixedOffsets()[loop];
      sizes[dim] = slice.getMixedSizes()[loop];
      strides[dim] = slice.getMixedStrides()[loop];
    }
  return b.createOrFold<tensor::ExtractSliceOp>(loc, operand, offsets, sizes,
                                                strides);
}

static bool isOnlySliced(tensor::ExtractSliceOp slice) {
  return slice.getDroppedDims().none() &&
         llvm::all_of(slice.getSource().getUsers(),
                      llvm::IsaPred<tensor::ExtractSliceOp>);
}

/// Whether the slices of `tensor`, a result of `op`, are runs of rows that use
/// all of it and go separate ways, as q, k and v do. With few vectors, one
/// kernel then computes them all, and `forwardResults` has it finish each.
static bool isBetterWhole(Value tensor, ScaledMatvecOp op) {
  constexpr int64_t maxVectors = 8;
  auto type = cast<ShapedType>(tensor.getType());
  if (!type.hasStaticShape() || tensor.hasOneUse() || op.getSchedule() ||
      op.getExperts() ||
      ShapedType::getNumElements(type.getShape().drop_back()) > maxVectors)
    return false;
  int64_t rows = 0;
  DenseSet<Operation *> reached;
  for (Operation *user : tensor.getUsers()) {
    auto slice = cast<tensor::ExtractSliceOp>(user);
    if (!slice.hasUnitStride() || !slice.getOffsets().empty() ||
        !slice.getType().hasStaticShape() || slice.getDroppedDims().any() ||
        slice.getType().getShape().drop_back() != type.getShape().drop_back())
      return false;
    rows += slice.getType().getShape().back();
    SetVector<Operation *> own(slice->user_begin(), slice->user_end());
    for (size_t next = 0; next < own.size(); ++next) {
      // Slices that meet again are better as products that share an epilogue.
      if (!isa<linalg::LinalgOp>(own[next]) &&
          !own[next]->hasTrait<OpTrait::Elementwise>())
        continue;
      if (!reached.insert(own[next]).second)
        return false;
      own.insert_range(own[next]->getUsers());
    }
  }
  return rows == type.getShape().back();
}

static LogicalResult sliceProduct(tensor::ExtractSliceOp slice,
                                  PatternRewriter &rewriter) {
  auto op = slice.getSource().getDefiningOp<ScaledMatvecOp>();
  if (!op || !isOnlySliced(slice) || !isZeroTensor(op.getInit()) ||
      isBetterWhole(op.getResult(), op))
    return failure();
  SmallVector<Value> operands;
  for (OpOperand *input : op.getDpsInputOperands())
    operands.push_back(
        sliceLike(rewriter, slice, input->get(), op.getLoopsOf(*input)));
  Location loc = op.getLoc();
  operands.push_back(
      fillWithZeros(rewriter, loc,
                    tensor::EmptyOp::create(rewriter, loc, slice.getType(),
                                            slice.getSizes())));
  rewriter.replaceOp(slice, mlir::clone(rewriter, op.getOperation(),
                                        slice.getType(), operands));
  return success();
}

static LogicalResult sliceEpilogue(tensor::ExtractSliceOp slice,
                                   PatternRewriter &rewriter) {
  auto op = slice.getSource().getDefiningOp<linalg::GenericOp>();
  auto isProduct = [](Value input) {
    return input.getDefiningOp<ScaledMatvecOp>() && input.hasOneUse();
  };
  if (!op || !isOnlySliced(slice) || op.getNumResults() != 1 ||
      !op.getIndexingMapsArray().back().isIdentity() ||
      !llvm::all_of(
          op.getIndexingMapsArray(),
          [](AffineMap map) { return map.isProjectedPermutation(); }) ||
      llvm::none_of(op.getInputs(), isProduct) ||
      isBetterWhole(op.getResult(0), (*llvm::find_if(op.getInputs(), isProduct))
                                         .getDefiningOp<ScaledMatvecOp>()))
    return failure();

  // All slices move together, as the product has other users after the first.
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto each = cast<tensor::ExtractSliceOp>(user);
    if (each.getDroppedDims().any())
      continue;
    rewriter.setInsertionPoint(each);
    SmallVector<Value> operands;
    for (auto [operand, map] :
         llvm::zip_equal(op->getOperands(), op.getIndexingMapsArray()))
      operands.push_back(
          sliceLike(rewriter, each, operand,
                    llvm::map_to_vector(map.getResults(), [](AffineExpr loop) {
                      return cast<AffineDimExpr>(loop).getPosition();
                    })));
    Operation *sliced =
        mlir::clone(rewriter, op.getOperation(), each.getType(), operands);
    for (linalg::IndexOp index : collectOps<linalg::IndexOp>(sliced)) {
      rewriter.setInsertionPointAfter(index);
      AffineExpr offset, stride, position;
      bindSymbols(rewriter.getContext(), offset, stride, position);
      auto original = affine::makeComposedAffineApply(
          rewriter, index.getLoc(), offset + stride * position,
          {each.getMixedOffsets()[index.getDim()],
           each.getMixedStrides()[index.getDim()], index.getResult()});
      rewriter.replaceAllUsesExcept(index, original, original);
    }
    rewriter.replaceOp(each, sliced);
  }
  return success();
}

void fp4::populateSliceProductsPatterns(RewritePatternSet &patterns) {
  patterns.add(sliceProduct).add(sliceEpilogue);
}
