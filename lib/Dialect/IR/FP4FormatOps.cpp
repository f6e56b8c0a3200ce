//===- FP4FormatOps.cpp - Quantization and storage ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StorageLayout.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fp4;

static SmallVector<OpFoldResult> getSizes(OpBuilder &b, Location loc,
                                          Value shaped) {
  return llvm::map_to_vector(
      llvm::seq(cast<ShapedType>(shaped.getType()).getRank()),
      [&](int64_t dim) {
        return linalg::createFoldedDimOp(b, loc, shaped, dim);
      });
}

/// The sizes of `shaped`, with the last one times `numerator / denominator`.
static SmallVector<OpFoldResult> scaleLastSize(OpBuilder &b, Location loc,
                                               Value shaped, int64_t numerator,
                                               int64_t denominator) {
  SmallVector<OpFoldResult> sizes = getSizes(b, loc, shaped);
  sizes.back() = affine::makeComposedFoldedAffineApply(
      b, loc, (b.getAffineSymbolExpr(0) * numerator).floorDiv(denominator),
      {sizes.back()});
  return sizes;
}

/// Checks that `grouped` has an element for each `group` of a row of `codes`.
static LogicalResult verifyGrouped(Operation *op, ShapedType codes,
                                   StringRef name, ShapedType grouped,
                                   int64_t group) {
  if (!isFP4(codes) || codes.getRank() == 0)
    return op->emitOpError(
               "expected codes of 'f4E2M1FN' and a rank of at least 1, found ")
           << codes;
  SmallVector<int64_t> shape(codes.getShape());
  if (ShapedType::isStatic(shape.back())) {
    if (shape.back() % group != 0)
      return op->emitOpError("expected rows of a multiple of ")
             << group << " codes, found " << shape.back();
    shape.back() /= group;
  }
  if (grouped.getShape() != ArrayRef(shape) ||
      isa<TensorType>(codes) != isa<TensorType>(grouped))
    return op->emitOpError("expected ")
           << name << " of type "
           << RankedTensorType::get(shape, grouped.getElementType())
           << ", found " << grouped;
  return success();
}

//===----------------------------------------------------------------------===//
// QuantizeOp and DequantizeOp
//===----------------------------------------------------------------------===//

static LogicalResult verifyQuantized(Operation *op, ShapedType floats,
                                     ShapedType codes, ShapedType scales) {
  if (!isa<Float16Type, BFloat16Type, Float32Type>(floats.getElementType()))
    return op->emitOpError("expected values of 'f16', 'bf16' or 'f32', found ")
           << floats.getElementType();
  int64_t block = getBlockSize(scales.getElementType());
  if (!block)
    return op->emitOpError(
               "expected scales of 'f8E4M3FN' or 'f8E8M0FNU', found ")
           << scales.getElementType();
  return failure(failed(verifyGrouped(op, codes, "scales", scales, block)) ||
                 failed(verifyGrouped(op, codes, "values", floats, 1)));
}

int64_t QuantizeOp::getBlockSize() {
  return fp4::getBlockSize(getScales().getType().getElementType());
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifyQuantized(*this, getInput().getType(), getCodes().getType(),
                             getScales().getType())))
    return failure();
  Type scale = getScales().getType().getElementType();
  if (getRule() && !isa<Float8E8M0FNUType>(scale))
    return emitOpError("expected scales of 'f8E8M0FNU' with a rule, found ")
           << scale;
  if (getGlobalScale() && !isa<Float8E4M3FNType>(scale))
    return emitOpError(
               "expected scales of 'f8E4M3FN' with a global scale, found ")
           << scale;
  return success();
}

LogicalResult
QuantizeOp::reifyResultShapes(OpBuilder &b,
                              ReifiedRankedShapedTypeDims &shapes) {
  shapes.push_back(getSizes(b, getLoc(), getInput()));
  shapes.push_back(scaleLastSize(b, getLoc(), getInput(), 1, getBlockSize()));
  return success();
}

int64_t DequantizeOp::getBlockSize() {
  return fp4::getBlockSize(getScales().getType().getElementType());
}

LogicalResult DequantizeOp::verify() {
  return verifyQuantized(*this, getType(), getCodes().getType(),
                         getScales().getType());
}

LogicalResult
DequantizeOp::reifyResultShapes(OpBuilder &b,
                                ReifiedRankedShapedTypeDims &shapes) {
  shapes.push_back(getSizes(b, getLoc(), getCodes()));
  return success();
}

//===----------------------------------------------------------------------===//
// SwizzleOp and UnswizzleOp
//===----------------------------------------------------------------------===//

/// The storage's elements, in terms of the matrix's rows and columns.
static AffineMap getStorageSize(Layout kind, Type element) {
  AffineExpr rows, columns;
  bindSymbols(element.getContext(), rows, columns);
  int64_t perByte = isFP4(element) ? 2 : 1;
  return AffineMap::get(
      0, 2,
      StorageLayout::get(kind).getSize(rows, columns.floorDiv(perByte)) *
          perByte);
}

OpFoldResult fp4::getStorageSize(OpBuilder &b, Location loc, Layout layout,
                                 Type element, ArrayRef<OpFoldResult> sizes) {
  OpFoldResult rows = sizes.size() > 1 ? sizes.end()[-2] : b.getIndexAttr(1);
  return affine::makeComposedFoldedAffineApply(
      b, loc, ::getStorageSize(layout, element), {rows, sizes.back()});
}

static LogicalResult verifySwizzle(Operation *op, Layout kind, ShapedType plain,
                                   ShapedType storage) {
  StorageLayout layout = StorageLayout::get(kind);
  Type element = plain.getElementType();
  if (layout.holdsCodes ? !isFP4(element) && !element.isInteger(8)
                        : !getBlockSize(element))
    return op->emitOpError("expected ")
           << (layout.holdsCodes ? "codes" : "scales") << " for "
           << stringifyLayout(kind) << ", found " << element;
  if (plain.getRank() < 1 || plain.getRank() > 3)
    return op->emitOpError("expected a matrix of rank 1 to 3, found rank ")
           << plain.getRank();

  int64_t rows = plain.getRank() > 1 ? plain.getShape().end()[-2] : 1;
  int64_t columns = plain.getShape().back();
  int64_t columnMultiple = layout.columnMultiple * (isFP4(element) ? 2 : 1);
  auto isRagged = [](int64_t size, int64_t multiple) {
    return size > 0 && size % multiple != 0;
  };
  if (layout.holdsCodes &&
      (isRagged(rows, layout.rowMultiple) || isRagged(columns, columnMultiple)))
    return op->emitOpError("expected multiples of ")
           << layout.rowMultiple << " rows and " << columnMultiple
           << " columns for " << stringifyLayout(kind) << ", found " << plain;
  if (int64_t product = 0;
      rows > 0 && columns > 0 &&
      (llvm::MulOverflow(rows, columns, product) || product > int64_t{1} << 48))
    return op->emitOpError("expected at most 2^48 elements, found ") << plain;

  SmallVector<int64_t> shape(
      plain.getShape().take_front(plain.getRank() == 3 ? 1 : 0));
  shape.push_back(ShapedType::kDynamic);
  if (rows >= 0 && columns >= 0) {
    Builder b(op);
    AffineExpr size = getStorageSize(kind, element)
                          .getResult(0)
                          .replaceSymbols({b.getAffineConstantExpr(rows),
                                           b.getAffineConstantExpr(columns)});
    shape.back() = cast<AffineConstantExpr>(size).getValue();
  }
  if (storage.getShape() != ArrayRef(shape) ||
      storage.getElementType() != element ||
      isa<TensorType>(plain) != isa<TensorType>(storage))
    return op->emitOpError("expected storage of type ")
           << RankedTensorType::get(shape, element) << ", found " << storage;
  return success();
}

LogicalResult UnswizzleOp::verify() {
  if (getSizes().size() != getType().getNumDynamicDims())
    return emitOpError("expected ")
           << getType().getNumDynamicDims() << " dynamic sizes, found "
           << getSizes().size();
  return verifySwizzle(*this, getLayout(), getType(), getStorage().getType());
}

SmallVector<OpFoldResult> UnswizzleOp::getMixedSizes() {
  return getMixedValues(getType().getShape(), getSizes(), getContext());
}

LogicalResult
UnswizzleOp::reifyResultShapes(OpBuilder &,
                               ReifiedRankedShapedTypeDims &shapes) {
  shapes.push_back(getMixedSizes());
  return success();
}

LogicalResult SwizzleOp::verify() {
  return verifySwizzle(*this, getLayout(), getSource().getType(), getType());
}

LogicalResult
SwizzleOp::reifyResultShapes(OpBuilder &b,
                             ReifiedRankedShapedTypeDims &shapes) {
  SmallVector<OpFoldResult> sizes = ::getSizes(b, getLoc(), getSource());
  shapes.emplace_back(ArrayRef(sizes).take_front(getType().getRank() - 1));
  shapes.back().push_back(fp4::getStorageSize(
      b, getLoc(), getLayout(), getType().getElementType(), sizes));
  return success();
}

//===----------------------------------------------------------------------===//
// FromBytesOp and ToBytesOp
//===----------------------------------------------------------------------===//

static LogicalResult verifyBytes(Operation *op, ShapedType codes,
                                 ShapedType bytes) {
  if (!bytes.getElementType().isSignlessInteger(8))
    return op->emitOpError("expected bytes of 'i8', found ")
           << bytes.getElementType();
  return verifyGrouped(op, codes, "bytes", bytes, 2);
}

LogicalResult FromBytesOp::verify() {
  return verifyBytes(*this, getType(), getBytes().getType());
}

LogicalResult
FromBytesOp::reifyResultShapes(OpBuilder &b,
                               ReifiedRankedShapedTypeDims &shapes) {
  shapes.push_back(scaleLastSize(b, getLoc(), getBytes(), 2, 1));
  return success();
}

LogicalResult ToBytesOp::verify() {
  return verifyBytes(*this, getCodes().getType(), getType());
}

LogicalResult
ToBytesOp::reifyResultShapes(OpBuilder &b,
                             ReifiedRankedShapedTypeDims &shapes) {
  shapes.push_back(scaleLastSize(b, getLoc(), getCodes(), 1, 2));
  return success();
}
