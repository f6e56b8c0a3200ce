//===- ExpandFormats.cpp - Format ops as generics -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Dialect/IR/StorageLayout.h"
#include "Passes.h"
#include "Support/BitBuilder.h"
#include "Transforms/Utils/ArgumentViews.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_EXPANDFORMATSPASS
#include "Transforms/Fusion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static Value asStored(OpBuilder &b, Location loc, Value tensor) {
  return isFP4(tensor.getType()) ? toBytes(b, loc, tensor) : tensor;
}

/// Replaces `op` by a generic that computes each stored element of its result:
/// for FP4, each byte.
static void
replaceByGather(Operation *op,
                function_ref<Value(BitBuilder &, SmallVector<Value>)> gather) {
  IRRewriter b(op);
  Location loc = op->getLoc();
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  ReifiedRankedShapedTypeDims shapes;
  // Cannot fail for these ops.
  (void)reifyResultShapes(b, op, shapes);
  SmallVector<OpFoldResult> &sizes = shapes.front();
  if (isFP4(type))
    sizes.back() = affine::makeComposedFoldedAffineApply(
        b, loc, b.getAffineSymbolExpr(0).floorDiv(2), {sizes.back()});
  Value empty = tensor::EmptyOp::create(
      b, loc, sizes, isFP4(type) ? b.getI8Type() : type.getElementType());
  Value result =
      createElementwise(b, loc, {}, empty, [&](OpBuilder &inner, ValueRange) {
        BitBuilder bits(loc, inner);
        return gather(bits, createIndices(bits, loc, type.getRank()));
      });
  if (isFP4(type))
    result = fromBytes(b, loc, result);
  b.replaceOp(op, b.createOrFold<tensor::CastOp>(loc, type, result));
}

static void expandDequantize(DequantizeOp op) {
  OpBuilder outer(op);
  Value bytes = toBytes(outer, op.getLoc(), op.getCodes());
  replaceByGather(op, [&](BitBuilder &b, SmallVector<Value> indices) -> Value {
    Value column = indices.back();
    indices.back() = b.shiftRight(column, 1);
    Value byte = tensor::ExtractOp::create(b, bytes, indices);
    Value shift = arith::IndexCastOp::create(
        b, b.getI8Type(), b.shiftLeft(b.bitAnd(column, 1), 2));
    Value nibble = arith::TruncIOp::create(
        b, b.getI4Type(), arith::ShRUIOp::create(b, byte, shift));
    Value element =
        b.toF32(b.bitcast(nibble, op.getCodes().getType().getElementType()));

    indices.back() = b.with<arith::DivUIOp>(column, op.getBlockSize());
    Value value = arith::MulFOp::create(
        b, element,
        b.toF32(tensor::ExtractOp::create(b, op.getScales(), indices)));
    Type type = op.getType().getElementType();
    return type.isF32() ? value : arith::TruncFOp::create(b, type, value);
  });
}

static void expandSwizzle(SwizzleOp op) {
  OpBuilder outer(op);
  Location loc = op.getLoc();
  Value source = asStored(outer, loc, op.getSource());
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
      outer, loc, tensor::getMixedSizes(outer, loc, source));
  size_t rank = sizes.size();
  if (rank == 1)
    sizes.insert(sizes.begin(), arith::ConstantIndexOp::create(outer, loc, 1));

  replaceByGather(op, [&](BitBuilder &b, SmallVector<Value> indices) -> Value {
    auto [row, column] =
        StorageLayout::get(op.getLayout())
            .getPosition(b, loc, indices.pop_back_val(), sizes.back());
    Value isInside = arith::AndIOp::create(
        b,
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, row,
                              sizes.end()[-2]),
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, column,
                              sizes.back()));
    Value zero = b.integer(b.getIndexType(), 0);
    for (Value index : {row, column})
      indices.push_back(arith::SelectOp::create(b, isInside, index, zero));
    Value element = tensor::ExtractOp::create(
        b, source, ValueRange(indices).take_back(rank));
    Value bits =
        arith::SelectOp::create(b, isInside, b.bitcast(element, b.getI8Type()),
                                b.integer(b.getI8Type(), 0));
    return b.bitcast(bits, element.getType());
  });
}

static void expandUnswizzle(UnswizzleOp op) {
  OpBuilder outer(op);
  Location loc = op.getLoc();
  Value storage = asStored(outer, loc, op.getStorage());
  Value columns =
      getValueOrCreateConstantIndexOp(outer, loc, op.getMixedSizes().back());
  bool isPacked = isFP4(op.getType());
  replaceByGather(op, [&](BitBuilder &b, SmallVector<Value> indices) -> Value {
    Value column = indices.pop_back_val();
    Value row = indices.empty() ? b.integer(b.getIndexType(), 0)
                                : indices.pop_back_val();
    indices.push_back(
        StorageLayout::get(op.getLayout())
            .getOffset(b, loc, row, column, b.shiftRight(columns, isPacked)));
    return tensor::ExtractOp::create(b, storage, indices);
  });
}

/// Whether products alone read `tensor`, or whole rows of it.
static bool isReadInPlace(Value tensor) {
  return llvm::all_of(tensor.getUsers(), [](Operation *user) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (!slice)
      return isa<ScaledMatvecOp, tensor::DimOp>(user);
    int64_t columns = slice.getSourceType().getShape().back();
    return slice.getDroppedDims().none() && ShapedType::isStatic(columns) &&
           slice.getType().getShape().back() == columns &&
           slice.getStaticStrides().back() == 1 && isReadInPlace(slice);
  });
}

namespace {
struct ExpandFormatsPass : fp4::impl::ExpandFormatsPassBase<ExpandFormatsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal() || !isOwned(function))
      return;
    composeSlices(function);
    if (!function->hasAttr(FP4Dialect::CalledAttrHelper::getNameStr()))
      retypeScaleArguments(function);
    function.walk([](Operation *op) {
      if (auto dequantize = dyn_cast<DequantizeOp>(op))
        expandDequantize(dequantize);
      else if (auto swizzle = dyn_cast<SwizzleOp>(op))
        expandSwizzle(swizzle);
      else if (auto view = dyn_cast<UnswizzleOp>(op);
               view && isa<TensorType>(view.getType()) && !isReadInPlace(view))
        expandUnswizzle(view);
    });
  }
};
} // namespace
