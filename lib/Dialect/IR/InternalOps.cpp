//===- InternalOps.cpp - Vector, lane and host ops ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::fp4;

static LogicalResult verifyShape(Operation *op, StringRef name, Value value,
                                 ArrayRef<int64_t> expected) {
  auto type = cast<VectorType>(value.getType());
  if (type.getShape() == expected)
    return success();
  return op->emitOpError("expected ")
         << name << " of type "
         << VectorType::get(expected, type.getElementType()) << ", found "
         << type;
}

/// Checks the operands of a contraction whose inputs end in the extents `k`.
template <typename OpT>
static LogicalResult verifyContraction(OpT op, int64_t rows, int64_t vectors,
                                       ArrayRef<int64_t> k,
                                       ArrayRef<int64_t> partials) {
  Type scale = op.getMatrixScales().getType().getElementType();
  bool isScaled = isFP4(op.getVector().getType());
  if (isScaled != static_cast<bool>(op.getVectorScales()) ||
      (isScaled && op.getVectorScales().getType().getElementType() != scale))
    return op.emitOpError("expected vector scales of ")
           << scale << " with an FP4 vector, and none with any other";
  if (!isScaled && op.getSchedule().getAtom().needsScaledVector())
    return op.emitOpError("expected an FP4 vector for the atom, found ")
           << op.getVector().getType();

  auto verifyInput = [&](StringRef name, Value value, int64_t count,
                         int64_t group) {
    SmallVector<int64_t> shape = {count};
    llvm::append_range(shape, k);
    shape.back() /= group;
    return !value || succeeded(verifyShape(op, name, value, shape));
  };
  int64_t block = getBlockSize(scale);
  return success(
      verifyInput("matrix", op.getMatrix(), rows, 1) &&
      verifyInput("matrix scales", op.getMatrixScales(), rows, block) &&
      verifyInput("vector", op.getVector(), vectors, 1) &&
      verifyInput("vector scales", op.getVectorScales(), vectors, block) &&
      succeeded(verifyShape(op, "partial sums", op.getPartials(), partials)));
}

LogicalResult ContractOp::verify() {
  ScheduleAttr schedule = getSchedule();
  int64_t rows = schedule.getStepRows(), vectors = schedule.getVectors();
  return verifyContraction(
      *this, rows, vectors, schedule.getStepK(),
      {vectors, rows, schedule.getAtom().getLayout().partials.getSpan()});
}

LogicalResult LaneContractOp::verify() {
  ScheduleAttr schedule = getSchedule();
  AtomLayout layout = schedule.getAtom().getLayout();
  int64_t rows = schedule.getStepRows(), vectors = schedule.getVectors();
  return verifyContraction(
      *this, rows / layout.rows.lanes, vectors / layout.vectors.lanes,
      {schedule.getStepK() / layout.k.getSpan(), layout.k.run},
      {vectors / layout.sumVectors.lanes, rows / layout.sumRows.lanes,
       layout.partials.run});
}

LogicalResult SumPartialsOp::verify() {
  ArrayRef<int64_t> shape = getPartials().getType().getShape();
  int64_t partials = getAtom().getLayout().partials.getSpan();
  if (failed(verifyShape(*this, "partial sums", getPartials(),
                         {shape[0], shape[1], partials})))
    return failure();
  bool dropsVectors = getType().getRank() == 1 && shape[0] == 1;
  return verifyShape(*this, "a result", getResult(),
                     shape.drop_back().drop_front(dropsVectors ? 1 : 0));
}

LogicalResult LoadOp::verify() {
  int64_t rank = getBuffer().getType().getRank();
  if (static_cast<int64_t>(getIndices().size()) != rank)
    return emitOpError("expected ")
           << rank << " indices, found " << getIndices().size();
  return success();
}

LogicalResult CheckSizeOp::canonicalize(CheckSizeOp op,
                                        PatternRewriter &rewriter) {
  if (!isEqualConstantIntOrValue(op.getExpected(), op.getFound()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}
