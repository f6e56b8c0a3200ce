//===- FormatGathers.cpp - Format ops as generics -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "FormatGathers.h"

#include "Dialect/IR/StorageLayout.h"
#include "Support/BitBuilder.h"
#include "TensorUtils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

static Value asStored(OpBuilder &b, Location loc, Value tensor) {
  return isFP4(tensor.getType()) ? toBytes(b, loc, tensor) : tensor;
}

/// Replaces `op` by a generic that computes each stored element of its result:
/// for FP4, each byte.
static void
replaceByGather(RewriterBase &b, Operation *op,
                function_ref<Value(BitBuilder &, SmallVector<Value>)> gather) {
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

static void expandDequantize(RewriterBase &outer, DequantizeOp op) {
  Value bytes = toBytes(outer, op.getLoc(), op.getCodes());
  replaceByGather(
      outer, op, [&](BitBuilder &b, SmallVector<Value> indices) -> Value {
        Value column = indices.back();
        indices.back() = b.shiftRight(column, 1);
        Value byte = tensor::ExtractOp::create(b, bytes, indices);
        Value shift = arith::IndexCastOp::create(
            b, b.getI8Type(), b.shiftLeft(b.bitAnd(column, 1), 2));
        Value nibble = arith::TruncIOp::create(
            b, b.getI4Type(), arith::ShRUIOp::create(b, byte, shift));
        Value element = b.toF32(
            b.bitcast(nibble, op.getCodes().getType().getElementType()));

        indices.back() = b.with<arith::DivUIOp>(column, op.getBlockSize());
        Value value = arith::MulFOp::create(
            b, element,
            b.toF32(tensor::ExtractOp::create(b, op.getScales(), indices)));
        Type type = op.getType().getElementType();
        return type.isF32() ? value : arith::TruncFOp::create(b, type, value);
      });
}

static void expandSwizzle(RewriterBase &outer, SwizzleOp op) {
  Location loc = op.getLoc();
  Value source = asStored(outer, loc, op.getSource());
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
      outer, loc, tensor::getMixedSizes(outer, loc, source));
  size_t rank = sizes.size();
  if (rank == 1)
    sizes.insert(sizes.begin(), arith::ConstantIndexOp::create(outer, loc, 1));

  replaceByGather(
      outer, op, [&](BitBuilder &b, SmallVector<Value> indices) -> Value {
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
        Value bits = arith::SelectOp::create(b, isInside,
                                             b.bitcast(element, b.getI8Type()),
                                             b.integer(b.getI8Type(), 0));
        return b.bitcast(bits, element.getType());
      });
}

static void expandUnswizzle(RewriterBase &outer, UnswizzleOp op) {
  Location loc = op.getLoc();
  Value storage = asStored(outer, loc, op.getStorage());
  Value columns =
      getValueOrCreateConstantIndexOp(outer, loc, op.getMixedSizes().back());
  bool isPacked = isFP4(op.getType());
  replaceByGather(
      outer, op, [&](BitBuilder &b, SmallVector<Value> indices) -> Value {
        Value column = indices.pop_back_val();
        Value row = indices.empty() ? b.integer(b.getIndexType(), 0)
                                    : indices.pop_back_val();
        indices.push_back(StorageLayout::get(op.getLayout())
                              .getOffset(b, loc, row, column,
                                         b.shiftRight(columns, isPacked)));
        return tensor::ExtractOp::create(b, storage, indices);
      });
}

void fp4::expandFormatOp(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    expandDequantize(rewriter, dequantize);
  else if (auto swizzle = dyn_cast<SwizzleOp>(op))
    expandSwizzle(rewriter, swizzle);
  else
    expandUnswizzle(rewriter, cast<UnswizzleOp>(op));
}
