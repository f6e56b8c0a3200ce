//===- TensorUtils.cpp - Helpers that need no GPU dialect -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorUtils.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;

bool fp4::isZeroTensor(Value tensor) {
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    tensor = fill.value();
  return matchPattern(tensor, m_AnyZeroFloat());
}

Value fp4::fillWithZeros(OpBuilder &b, Location loc, Value destination) {
  Value zero = arith::ConstantOp::create(b, loc, b.getF32FloatAttr(0));
  return linalg::FillOp::create(b, loc, zero, destination).getResult(0);
}

Value fp4::createEmptyLike(OpBuilder &b, Location loc, Value tensor) {
  return tensor::EmptyOp::create(
      b, loc, tensor.getType(), tensor::createDynamicDimValues(b, loc, tensor));
}

Value fp4::createElementwise(
    OpBuilder &b, Location loc, ValueRange inputs, Value init,
    function_ref<Value(OpBuilder &, ValueRange)> body) {
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  auto op = linalg::GenericOp::create(
      b, loc, init.getType(), inputs, init,
      SmallVector<AffineMap>(inputs.size() + 1, b.getMultiDimIdentityMap(rank)),
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [](OpBuilder &, Location, ValueRange) {});
  // Affine's builders look at the op around a block, so that must exist first.
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.getBody());
  linalg::YieldOp::create(b, loc, body(b, op.getBody()->getArguments()));
  return op.getResult(0);
}

SmallVector<Value> fp4::createIndices(OpBuilder &b, Location loc,
                                      int64_t rank) {
  return llvm::map_to_vector(llvm::seq(rank), [&](int64_t dim) -> Value {
    return linalg::IndexOp::create(b, loc, dim);
  });
}

std::pair<Value, Value> fp4::clampExpert(OpBuilder &b, Location loc,
                                         Value expert, Value matrices) {
  Value index = arith::IndexCastOp::create(b, loc, b.getIndexType(), expert);
  // As an unsigned number, a negative index is too large.
  Value isValid =
      arith::CmpIOp::create(b, loc, arith::CmpIPredicate::ult, index,
                            b.createOrFold<tensor::DimOp>(loc, matrices, 0));
  Value zero = arith::ConstantIndexOp::create(b, loc, 0);
  return {arith::SelectOp::create(b, loc, isValid, index, zero), isValid};
}

static Type scaleLastDim(Value tensor, int64_t numerator, int64_t denominator,
                         Type element) {
  SmallVector<int64_t> shape(cast<ShapedType>(tensor.getType()).getShape());
  if (ShapedType::isStatic(shape.back()))
    shape.back() = shape.back() * numerator / denominator;
  return RankedTensorType::get(shape, element);
}

Value fp4::toBytes(OpBuilder &b, Location loc, Value codes) {
  return ToBytesOp::create(b, loc, scaleLastDim(codes, 1, 2, b.getI8Type()),
                           codes);
}

Value fp4::fromBytes(OpBuilder &b, Location loc, Value bytes) {
  return FromBytesOp::create(
      b, loc, scaleLastDim(bytes, 2, 1, Float4E2M1FNType::get(b.getContext())),
      bytes);
}

Value fp4::createProduct(OpBuilder &b, Location loc, Value matrix,
                         Value matrixScales, Value vector, Value vectorScales,
                         Value init) {
  return ScaledMatvecOp::create(b, loc, init.getType(), matrix, matrixScales,
                                vector, vectorScales, /*experts=*/Value(), init,
                                ScheduleAttr())
      .getResult();
}

void fp4::eraseUnused(ArrayRef<Operation *> ops) {
  SetVector<Operation *> worklist(ops.begin(), ops.end());
  while (!worklist.empty()) {
    Operation *op = worklist.pop_back_val();
    if (!isOpTriviallyDead(op))
      continue;
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (Operation *producer = operand.getDefiningOp())
          worklist.insert(producer);
    });
    op->walk([&](Operation *inner) { worklist.remove(inner); });
    op->erase();
  }
}
