//===- CallerBuffers.cpp - Views of arguments and results -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The outer strides of a caller's buffer are free, so bufferization would copy
// it to merge dimensions. Here the strides are compared at each call instead.
//
//===----------------------------------------------------------------------===//

#include "CallerBuffers.h"

#include "ArgumentViews.h"
#include "Dialect/Utils/TensorUtils.h"
#include "Elements.h"
#include "Support/BitBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;
using Predicate = arith::CmpIPredicate;

static bool isReadByBlocks(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<vector::TransferReadOp, StoreBlocksOp, UnswizzleOp>(user) ||
           (isTensorView(user) && isReadByBlocks(user->getResult(0)));
  });
}

/// Whether `op` merges only blocks into K, which callers keep contiguous, and
/// dimensions of extent 1. Other strides are free.
static bool mergesOnlyBlocks(tensor::CollapseShapeOp op) {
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

namespace {
/// A buffer with groups of its dimensions merged.
struct Merged {
  /// The view is right only if each stride `found` is the one `expected`.
  struct Stride {
    int64_t dim;
    Value expected, found;
  };

  Value view;
  SmallVector<Stride> strides;
};
} // namespace

/// A view of the memory of `buffer`. Its type leaves the outer strides open.
static Value createView(BitBuilder &b, Value buffer, ArrayRef<int64_t> shape,
                        ValueRange sizes, ValueRange strides, bool hasOffset) {
  auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
  SmallVector<OpFoldResult> mixedSizes,
      mixedStrides(strides.begin(), strides.end());
  for (auto [extent, size] : llvm::zip_equal(shape, sizes))
    mixedSizes.push_back(ShapedType::isStatic(extent)
                             ? OpFoldResult(b.getIndexAttr(extent))
                             : size);
  if (!mixedStrides.empty())
    mixedStrides.back() = b.getIndexAttr(1);
  return memref::ReinterpretCastOp::create(
      b, metadata.getBaseBuffer(),
      hasOffset ? OpFoldResult(metadata.getOffset()) : b.getIndexAttr(0),
      mixedSizes, mixedStrides);
}

static bool hasOffset(Value buffer) {
  return cast<MemRefType>(buffer.getType()).getStridesAndOffset().second != 0;
}

static Merged merge(BitBuilder &b, Value buffer,
                    ArrayRef<ReassociationIndices> groups,
                    ArrayRef<int64_t> shape) {
  auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
  SmallVector<Value> given = getValueOrCreateConstantIndexOp(
      b, b.getLoc(), metadata.getConstifiedMixedSizes());
  // A query for the results' sizes may come without data, and so strides.
  Value isUnread =
      b.compare(Predicate::eq,
                memref::ExtractAlignedPointerAsIndexOp::create(b, buffer), 0);
  for (Value size : given)
    isUnread = b.createOrFold<arith::OrIOp>(isUnread,
                                            b.compare(Predicate::eq, size, 0));

  Merged merged;
  Value one = b.integer(b.getIndexType(), 1);
  SmallVector<Value> sizes, strides;
  for (const ReassociationIndices &group : groups) {
    bool isLast = &group == &groups.back();
    Value size = one, stride = one;
    for (int64_t dim : llvm::reverse(group)) {
      Value found = metadata.getStrides()[dim];
      // The stride of a dimension of extent 1 means nothing.
      if (!isLast)
        stride = b.createOrFold<arith::SelectOp>(
            b.compare(Predicate::eq, size, 1), found, stride);
      Value expected = b.createOrFold<arith::MulIOp>(stride, size);
      Value isFree = b.createOrFold<arith::OrIOp>(
          isUnread, b.compare(Predicate::eq, given[dim], 1));
      found = b.createOrFold<arith::SelectOp>(isFree, expected, found);
      if (dim != group.back() && found != expected)
        merged.strides.push_back({dim, expected, found});
      size = b.createOrFold<arith::MulIOp>(size, given[dim]);
    }
    sizes.push_back(size);
    strides.push_back(stride);
  }
  merged.view = createView(b, buffer, shape, sizes, strides, hasOffset(buffer));
  return merged;
}

/// A row-major view of `memory`, with the type and the sizes of `like`.
static Value viewLike(BitBuilder &b, Value memory, Value like) {
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
      b, b.getLoc(), memref::getMixedSizes(b, b.getLoc(), like));
  SmallVector<Value> strides(sizes.size(), b.integer(b.getIndexType(), 1));
  for (size_t dim = sizes.size(); dim > 1; --dim)
    strides[dim - 2] =
        b.createOrFold<arith::MulIOp>(strides[dim - 1], sizes[dim - 1]);
  return createView(b, memory, cast<MemRefType>(like.getType()).getShape(),
                    sizes, strides, hasOffset(like));
}

/// The merged view where the strides at the call allow it, and else a
/// temporary. That is copied from `buffer` here or, if there is an `end`, to it
/// there.
static Value viewOrCopy(BitBuilder &b, Value buffer, const Merged &merged,
                        Operation **end) {
  if (merged.strides.empty())
    return merged.view;
  Value needsCopy = b.integer(b.getI1Type(), 0),
        count = b.integer(b.getIndexType(), 1);
  for (auto [dim, expected, found] : merged.strides)
    needsCopy = b.createOrFold<arith::OrIOp>(
        needsCopy,
        b.createOrFold<arith::CmpIOp>(Predicate::ne, expected, found));
  auto type = cast<MemRefType>(buffer.getType());
  for (int64_t dim : llvm::seq(type.getRank()))
    count = b.createOrFold<arith::MulIOp>(
        count, b.createOrFold<memref::DimOp>(buffer, dim));
  Value memory = memref::AllocOp::create(
      b, MemRefType::get(ShapedType::kDynamic, type.getElementType()),
      ValueRange(arith::SelectOp::create(b, needsCopy, count,
                                         b.integer(count.getType(), 0))
                     .getResult()));
  Value chosen = arith::SelectOp::create(
      b, needsCopy, viewLike(b, memory, merged.view), merged.view);

  OpBuilder::InsertionGuard guard(b);
  if (end)
    b.setInsertionPoint(*end);
  Value temporary = viewLike(b, memory, buffer);
  auto choice = scf::IfOp::create(b, needsCopy, /*withElseRegion=*/false);
  b.setInsertionPoint(choice.thenYield());
  linalg::CopyOp::create(b, end ? temporary : buffer, end ? buffer : temporary);
  if (end)
    *end = choice;
  return chosen;
}

static BlockArgument getArgument(Value tensor) {
  auto view = tensor.getDefiningOp<bufferization::ToTensorOp>();
  return view ? dyn_cast<BlockArgument>(view.getBuffer()) : BlockArgument();
}

static void replaceByView(BitBuilder &b, Operation *op, Value view) {
  op->replaceAllUsesWith(bufferization::ToTensorOp::create(
      b, op->getResult(0).getType(), view, /*restrict=*/true));
  op->erase();
}

static void viewCollapsed(tensor::CollapseShapeOp op, BlockArgument buffer) {
  BitBuilder b(op.getLoc(), OpBuilder(op));
  Merged merged =
      merge(b, buffer, op.getReassociationIndices(), op.getType().getShape());
  if (mergesOnlyBlocks(op))
    for (auto [dim, expected, found] : std::exchange(merged.strides, {}))
      CheckSizeOp::create(
          b,
          llvm::formatv("the stride of dimension {0} of buffer {1}, which a "
                        "product merges with the next,",
                        dim, buffer.getArgNumber())
              .str(),
          expected, found);
  replaceByView(b, op, viewOrCopy(b, buffer, merged, /*end=*/nullptr));
}

/// Views `op` if it only repeats or reorders rows, for a product.
static void viewRows(linalg::GenericOp op) {
  if (op.getNumResults() != 1 || !isReadByBlocks(op.getResult(0)))
    return;
  Value source = skipRepeats(op.getResult(0)), buffer = getArgument(source);
  // The rows of any other view might not be contiguous.
  if (source == op.getResult(0) ||
      !(buffer ||
        isa_and_nonnull<KernelOp, linalg::GenericOp>(source.getDefiningOp())))
    return;
  BitBuilder b(op.getLoc(), OpBuilder(op));
  if (!buffer)
    buffer = bufferization::ToBufferOp::create(
        b,
        bufferization::getMemRefTypeWithFullyDynamicLayout(
            cast<TensorType>(source.getType())),
        source, /*read_only=*/true);
  AffineMap map = op.getIndexingMapsArray().front();
  auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
  SmallVector<Value> strides(op.getNumLoops(), b.integer(b.getIndexType(), 0));
  for (auto [dim, stride] : llvm::enumerate(metadata.getStrides()))
    strides[map.getDimPosition(dim)] = stride;
  Value init = op.getOutputs().front();
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
      b, b.getLoc(), tensor::getMixedSizes(b, b.getLoc(), init));

  replaceByView(b, op,
                createView(b, buffer, op.getShape(op.getDpsInitOperand(0)),
                           sizes, strides, hasOffset(buffer)));
}

void fp4::viewArguments(func::FuncOp function) {
  for (auto op : llvm::to_vector(function.getOps<tensor::CollapseShapeOp>()))
    if (BlockArgument buffer = getArgument(op.getSrc());
        buffer && op.getType().getRank() != 0)
      viewCollapsed(op, buffer);
  for (auto op : llvm::to_vector(function.getOps<linalg::GenericOp>()))
    viewRows(op);
}

/// Whether the sizes of the source of `op` follow from those of its result.
static bool canUndo(Operation *op) {
  if (auto expand = dyn_cast_or_null<tensor::ExpandShapeOp>(op))
    return expand.getSrcType().getRank() != 0;
  auto collapse = dyn_cast_or_null<tensor::CollapseShapeOp>(op);
  if (!collapse || collapse.getType().getRank() == 0)
    return false;
  ArrayRef<int64_t> shape = collapse.getSrcType().getShape();
  return !llvm::is_contained(shape, 0) &&
         llvm::all_of(
             collapse.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
               return llvm::count_if(shape.slice(group.front(), group.size()),
                                     ShapedType::isDynamic) <= 1;
             });
}

Value fp4::skipReshapes(Value result) {
  while (canUndo(result.getDefiningOp()))
    result = result.getDefiningOp()->getOperand(0);
  return result;
}

/// `buffer`, which holds the result of `op`, in the shape of its source.
static Value split(BitBuilder &b, Value buffer, tensor::CollapseShapeOp op) {
  auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
  ArrayRef<int64_t> shape = op.getSrcType().getShape();
  SmallVector<Value> sizes(shape.size()), strides(shape.size());
  for (auto [group, whole, innermost] :
       llvm::zip_equal(op.getReassociationIndices(), metadata.getSizes(),
                       metadata.getStrides())) {
    int64_t known = 1;
    for (int64_t dim : group)
      known *= std::max<int64_t>(shape[dim], 1);
    Value stride = innermost;
    for (int64_t dim : llvm::reverse(group)) {
      sizes[dim] = ShapedType::isStatic(shape[dim])
                       ? b.integer(b.getIndexType(), shape[dim])
                       : b.with<arith::DivUIOp>(whole, known);
      strides[dim] = std::exchange(
          stride, b.createOrFold<arith::MulIOp>(stride, sizes[dim]));
    }
  }
  return createView(b, buffer, shape, sizes, strides, hasOffset(buffer));
}

void fp4::reshapeResult(OpBuilder &builder, Value &result, Value &buffer,
                        Operation *&end) {
  for (; canUndo(result.getDefiningOp());
       result = result.getDefiningOp()->getOperand(0)) {
    BitBuilder b(result.getLoc(), builder);
    if (auto expand = result.getDefiningOp<tensor::ExpandShapeOp>())
      buffer = viewOrCopy(b, buffer,
                          merge(b, buffer, expand.getReassociationIndices(),
                                expand.getSrcType().getShape()),
                          &end);
    else
      buffer =
          split(b, buffer, result.getDefiningOp<tensor::CollapseShapeOp>());
  }
}
