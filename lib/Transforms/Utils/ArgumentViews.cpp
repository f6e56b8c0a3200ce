//===- ArgumentViews.cpp - Read arguments in place ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ArgumentViews.h"

#include "Dialect/Utils/TensorUtils.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;

static bool isView(Operation *op) {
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
    for (; isView(source.getDefiningOp()); source = views.back()->getOperand(0))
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

static bool isReadByBlocks(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<vector::TransferReadOp, StoreBlocksOp, UnswizzleOp>(user) ||
           (isView(user) && isReadByBlocks(user->getResult(0)));
  });
}

/// Whether `op` merges only blocks into K, which callers keep contiguous, and
/// dimensions of extent 1. Other strides are free.
static bool isWorthACheck(tensor::CollapseShapeOp op) {
  if (op.getType().getRank() == 0 || !isReadByBlocks(op))
    return false;
  auto getExtents = [&](ArrayRef<int64_t> dims) {
    SmallVector<int64_t> extents;
    for (int64_t dim : dims)
      if (int64_t extent = op.getSrcType().getDimSize(dim); extent != 1)
        extents.push_back(extent);
    return extents;
  };
  SmallVector<ReassociationIndices> groups = op.getReassociationIndices();
  if (op.getSrcType().getShape().back() == 1 ||
      llvm::any_of(llvm::drop_end(groups), [&](ArrayRef<int64_t> dims) {
        return getExtents(dims).size() > 1;
      }))
    return false;
  SmallVector<int64_t> k = getExtents(groups.back());
  ArrayRef<int64_t> block = ArrayRef(k).drop_front();
  if (block.empty() || ShapedType::isDynamicShape(block))
    return block.empty();
  int64_t elements = ShapedType::getNumElements(block) *
                     (op.getType().getElementType().isInteger(8) ? 2 : 1);
  return elements == 16 || elements == 32;
}

static void mergeDimensions(tensor::CollapseShapeOp op, BlockArgument buffer) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value one = arith::ConstantIndexOp::create(b, 1);
  auto equals = [&](Value lhs, Value rhs) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, lhs, rhs);
  };
  // A query for the results' sizes may come without data, and so strides.
  Value isUnread =
      equals(memref::ExtractAlignedPointerAsIndexOp::create(b, buffer), zero);
  for (Value size : metadata.getSizes())
    isUnread = arith::OrIOp::create(b, isUnread, equals(size, zero));

  SmallVector<OpFoldResult> sizes, strides;
  for (auto [group, extent] :
       llvm::zip_equal(op.getReassociationIndices(), op.getType().getShape())) {
    bool isLast = group.back() + 1 == op.getSrcType().getRank();
    Value size = one, stride = isLast ? one : nullptr;
    for (int64_t dim : llvm::reverse(group)) {
      Value found = metadata.getStrides()[dim];
      // The stride of a dimension of extent 1 means nothing.
      if (!stride)
        stride = found;
      else if (!isLast)
        stride = arith::SelectOp::create(b, equals(size, one), found, stride);
      Value expected = arith::MulIOp::create(b, stride, size);
      Value isFree = arith::OrIOp::create(
          b, isUnread, equals(metadata.getSizes()[dim], one));
      if (dim != group.back())
        CheckSizeOp::create(
            b,
            llvm::formatv("the stride of dimension {0} of buffer {1}, which a "
                          "product merges with the next,",
                          dim, buffer.getArgNumber())
                .str(),
            expected, arith::SelectOp::create(b, isFree, expected, found));
      size = arith::MulIOp::create(b, size, metadata.getSizes()[dim]);
    }
    sizes.push_back(ShapedType::isStatic(extent)
                        ? OpFoldResult(b.getIndexAttr(extent))
                        : OpFoldResult(size));
    strides.push_back(isLast ? OpFoldResult(b.getIndexAttr(1)) : stride);
  }
  Value merged = memref::ReinterpretCastOp::create(
      b, metadata.getBaseBuffer(), metadata.getConstifiedMixedOffset(), sizes,
      strides);
  op.replaceAllUsesWith(bufferization::ToTensorOp::create(
                            b, op.getType(), merged, /*restrict=*/true)
                            .getResult());
  op.erase();
}

void fp4::mergeArgumentDimensions(func::FuncOp function) {
  for (auto op : llvm::to_vector(function.getOps<tensor::CollapseShapeOp>())) {
    auto tensor = op.getSrc().getDefiningOp<bufferization::ToTensorOp>();
    if (tensor && isa<BlockArgument>(tensor.getBuffer()) && isWorthACheck(op))
      mergeDimensions(op, cast<BlockArgument>(tensor.getBuffer()));
  }
}
