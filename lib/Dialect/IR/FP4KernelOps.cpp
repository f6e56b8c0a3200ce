//===- FP4KernelOps.cpp - Vector, lane and host ops -----------------------===//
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
  if (const char *need = op.getSchedule().getAtom().getUnmetNeed(
          op.getVector().getType().getElementType(), scale))
    return op.emitOpError("expected ")
           << need << " for the atom, found " << op.getVector().getType();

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
  bool dropsVectors = getType().getRank() == 1;
  return verifyShape(*this, "a result", getResult(),
                     shape.drop_back().drop_front(dropsVectors ? 1 : 0));
}

template <typename OpT>
static LogicalResult verifyIndices(OpT op) {
  size_t rank = op.getBuffer().getType().getRank();
  if (op.getIndices().size() != rank)
    return op.emitOpError("expected ")
           << rank << " indices, found " << op.getIndices().size();
  return success();
}

template <typename OpT>
static LogicalResult verifyLoad(OpT op) {
  size_t rank = op.getBuffer().getType().getRank();
  if (failed(verifyIndices(op)))
    return failure();
  if (op.getUniformDims() >= rank)
    return op.emitOpError("expected fewer than ")
           << rank << " uniform dimensions, found " << op.getUniformDims();
  return success();
}

LogicalResult LoadOp::verify() { return verifyLoad(*this); }

LogicalResult LoadToSharedOp::verify() {
  if (!llvm::is_contained({4, 8, 16}, getBytes()))
    return emitOpError("expected slots of 4, 8 or 16 bytes, found ")
           << getSlots().getType();
  return verifyLoad(*this);
}

LogicalResult LoadToCacheOp::verify() { return verifyIndices(*this); }

LogicalResult MultiplyTilesOp::verify() {
  VectorType matrix = getMatrix().getType(), vectors = getVectors().getType();
  bool isScaled = isFP4(matrix);
  if (matrix.getElementType() != vectors.getElementType() ||
      isScaled != (matrix.getNumElements() == 32) ||
      isScaled != (vectors.getNumElements() == 32) ||
      isScaled != static_cast<bool>(getMatrixScale()))
    return emitOpError(
               "expected 16-bit fragments of one type, or 32 FP4 elements "
               "with a scale on each side; found ")
           << getOperandTypes();
  return success();
}

LogicalResult StoreBlocksOp::verify() {
  ShapedType source = getSource().getType();
  auto matches = [&](Value output) {
    return cast<ShapedType>(output.getType()).getRank() == source.getRank();
  };
  if (source.getRank() == 0 || getOutputs().empty() ||
      getOutputs().size() > 2 || !llvm::all_of(getOutputs(), matches))
    return emitOpError(
               "expected one or two outputs of the source's rank, found ")
           << getOutputs().getTypes();
  Type first = getElementTypeOrSelf(getOutputs().front());
  bool isValid =
      quantizes()
          ? first.isInteger(8) &&
                isa<Float16Type, BFloat16Type, Float32Type>(
                    source.getElementType()) &&
                getBlockSize(getElementTypeOrSelf(getOutputs().back())) ==
                    getBlockAttr().getInt()
          : first == source.getElementType() && !isFP4(first);
  if (!isValid)
    return emitOpError("expected a copy of whole bytes, or floats into bytes "
                       "and the block's scales; found ")
           << getOperandTypes();
  return success();
}

void StoreBlocksOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (hasPureTensorSemantics())
    return;
  effects.emplace_back(MemoryEffects::Read::get(), &getSourceMutable());
  for (OpOperand &output : getOutputsMutable())
    effects.emplace_back(MemoryEffects::Write::get(), &output);
}

LogicalResult CheckSizeOp::canonicalize(CheckSizeOp op,
                                        PatternRewriter &rewriter) {
  if (!isEqualConstantIntOrValue(op.getExpected(), op.getFound()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}
