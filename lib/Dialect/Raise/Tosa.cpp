//===- Tosa.cpp - Raise TOSA's block-scaled ops ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Utils/TensorUtils.h"
#include "Raise.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;

/// TOSA has no other block size.
static constexpr int64_t block = 32;

bool raising::isBlockScaledTosaOp(Operation *op) {
  return isa<tosa::CastFromBlockScaledOp, tosa::CastToBlockScaledOp,
             tosa::MatmulTBlockScaledOp>(op);
}

static RankedTensorType getTensorType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

static RankedTensorType getScalesType(RankedTensorType codes) {
  SmallVector<int64_t> shape(codes.getShape());
  if (ShapedType::isStatic(shape.back()))
    shape.back() /= block;
  return codes.clone(shape, Float8E8M0FNUType::get(codes.getContext()));
}

static llvm::Error checkCodes(Value codes, Value scales) {
  if (!isFP4(codes.getType()))
    return reject("expected elements of 'f4E2M1FN', found {0}",
                  getElementTypeOrSelf(codes));
  RankedTensorType expected = getScalesType(getTensorType(codes));
  if (getTensorType(codes).getShape().back() % block != 0 ||
      !tensor::CastOp::areCastCompatible(scales.getType(), expected))
    return reject("expected whole blocks, with scales of {0}, found {1}",
                  expected, scales.getType());
  return llvm::Error::success();
}

static llvm::Error checkValues(Value values) {
  Type type = getElementTypeOrSelf(values);
  if (isa<Float16Type, BFloat16Type, Float32Type>(type))
    return llvm::Error::success();
  return reject("expected values of 'f16', 'bf16' or 'f32', found {0}", type);
}

static Value getInput(OpBuilder &b, Value tensor) {
  auto constant = tensor.getDefiningOp<tosa::ConstOp>();
  if (!constant || constant.getValues().getType() != tensor.getType())
    return tensor;
  return arith::ConstantOp::create(b, tensor.getLoc(), constant.getValues());
}

static Value castTo(OpBuilder &b, Location loc, Type type, Value tensor) {
  return b.createOrFold<tensor::CastOp>(loc, type, tensor);
}

static Replacement raise(OpBuilder &b, tosa::CastFromBlockScaledOp op) {
  if (llvm::Error error = checkCodes(op.getInputData(), op.getInputScale()))
    return error;
  if (llvm::Error error = checkValues(op.getResult()))
    return error;
  Location loc = op.getLoc();
  Value codes = getInput(b, op.getInputData());
  Value scales = castTo(b, loc, getScalesType(getTensorType(codes)),
                        getInput(b, op.getInputScale()));
  Value values = DequantizeOp::create(
      b, loc, getTensorType(codes).clone(op.getType().getElementType()), codes,
      scales);
  return SmallVector<Value>{castTo(b, loc, op.getType(), values)};
}

/// TOSA picks scales as the OCP specification does, which is the default rule.
static Replacement raise(OpBuilder &b, tosa::CastToBlockScaledOp op) {
  if (llvm::Error error = checkCodes(op.getOutputData(), op.getOutputScale()))
    return error;
  if (llvm::Error error = checkValues(op.getInputData()))
    return error;
  Location loc = op.getLoc();
  Value values = getInput(b, op.getInputData());
  RankedTensorType codes =
      getTensorType(values).clone(getElementTypeOrSelf(op.getOutputData()));
  SmallVector<Value> results =
      QuantizeOp::create(b, loc, codes, getScalesType(codes), values,
                         /*global_scale=*/Value(), /*rule=*/ScaleRuleAttr())
          ->getResults();
  for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
    result = castTo(b, loc, type, result);
  return results;
}

/// `a` times `b` transposed, so `b` is the matrix.
static Replacement raise(OpBuilder &b, tosa::MatmulTBlockScaledOp op) {
  if (llvm::Error error = checkCodes(op.getAData(), op.getAScale()))
    return error;
  if (llvm::Error error = checkCodes(op.getBData(), op.getBScale()))
    return error;
  if (!op.getType().getElementType().isF32())
    return reject("expected a sum in 'f32', found {0}",
                  op.getType().getElementType());
  Location loc = op.getLoc();
  SmallVector<Value> operands;
  for (Value operand :
       {op.getBData(), op.getBScale(), op.getAData(), op.getAScale()})
    operands.push_back(getInput(b, operand));
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, operands[2]);
  sizes.back() = tensor::getMixedSize(b, loc, operands[0], 1);
  Value empty = tensor::EmptyOp::create(b, loc, sizes, b.getF32Type());
  Type resultType = empty.getType();

  // One matrix for all batches makes them more vectors.
  SmallVector<ReassociationIndices> groups = {{0, 1}, {2}};
  bool isShared = (getTensorType(operands[0]).getDimSize(0) == 1 ||
                   getTensorType(operands[1]).getDimSize(0) == 1) &&
                  getTensorType(empty).getDimSize(0) != 1;
  operands.push_back(empty);
  if (isShared)
    for (Value &operand : operands)
      operand = tensor::CollapseShapeOp::create(b, loc, operand, groups);
  Value sum = createProduct(b, loc, operands[0], operands[1], operands[2],
                            operands[3], fillWithZeros(b, loc, operands[4]));
  if (isShared)
    sum = tensor::ExpandShapeOp::create(b, loc, resultType, sum, groups, sizes);
  return SmallVector<Value>{castTo(b, loc, op.getType(), sum)};
}

Replacement raising::raiseTosaOp(OpBuilder &b, Operation *op) {
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (auto type = dyn_cast<RankedTensorType>(value.getType());
        !type || type.getEncoding())
      return reject("expected plain, ranked tensors, found {0}",
                    value.getType());
  if (auto from = dyn_cast<tosa::CastFromBlockScaledOp>(op))
    return raise(b, from);
  if (auto to = dyn_cast<tosa::CastToBlockScaledOp>(op))
    return raise(b, to);
  return raise(b, cast<tosa::MatmulTBlockScaledOp>(op));
}
