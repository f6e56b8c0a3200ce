//===- TensorOps.cpp - Semantics of the public ops ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

//===----------------------------------------------------------------------===//
// ScaledMatvecOp
//===----------------------------------------------------------------------===//

static ShapedType getShapedType(OpOperand &operand) {
  return cast<ShapedType>(operand.get().getType());
}

int64_t ScaledMatvecOp::getBlockSize() {
  return fp4::getBlockSize(getMatrixScales().getType().getElementType());
}

SmallVector<unsigned> ScaledMatvecOp::getLoopsOf(OpOperand &operand) {
  if (isDpsInit(&operand))
    return llvm::to_vector(llvm::seq(getBlockLoop()));
  SmallVector<unsigned> loops;
  if (hasBatchLoop())
    loops.push_back(0);
  if (&operand == &getMatrixMutable() || &operand == &getMatrixScalesMutable())
    loops.push_back(getRowLoop());
  else if (hasVectorLoop())
    loops.push_back(getVectorLoop());
  loops.push_back(getBlockLoop());
  return loops;
}

int64_t ScaledMatvecOp::getElementsPerIteration(OpOperand &operand,
                                                unsigned dim) {
  bool holdsElements =
      &operand == &getMatrixMutable() || &operand == &getVectorMutable();
  bool isLast = dim + 1 == getShapedType(operand).getRank();
  return holdsElements && isLast ? getBlockSize() : 1;
}

SmallVector<int64_t> ScaledMatvecOp::getStaticLoopRanges() {
  SmallVector<int64_t> ranges(getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &operand : getOperation()->getOpOperands())
    for (auto [dim, loop] : llvm::enumerate(getLoopsOf(operand))) {
      int64_t size = getShapedType(operand).getDimSize(dim);
      if (ShapedType::isDynamic(ranges[loop]) && ShapedType::isStatic(size))
        ranges[loop] = size / getElementsPerIteration(operand, dim);
    }
  return ranges;
}

StringRef ScaledMatvecOp::getLoopName(unsigned loop) {
  if (loop == getBlockLoop())
    return "K";
  if (loop == getRowLoop())
    return "M";
  return loop == 0 && hasBatchLoop() ? "L" : "N";
}

StringRef ScaledMatvecOp::getOperandName(OpOperand &operand) {
  static constexpr std::array<StringRef, 4> inputs = {
      "matrix", "matrix scales", "vector", "vector scales"};
  return isDpsInit(&operand) ? StringRef("outs")
                             : inputs[operand.getOperandNumber()];
}

static LogicalResult verifyElementTypes(ScaledMatvecOp op) {
  Type matrix = op.getMatrix().getType().getElementType();
  Type scale = op.getMatrixScales().getType().getElementType();
  Type vector = op.getVector().getType().getElementType();
  Type sum = op.getInit().getType().getElementType();
  if (!isFP4(matrix))
    return op.emitOpError("expected a matrix of 'f4E2M1FN', found ") << matrix;
  if (!op.getBlockSize())
    return op.emitOpError("expected matrix scales of 'f8E4M3FN' or "
                          "'f8E8M0FNU', found ")
           << scale;
  if (!sum.isF32())
    return op.emitOpError("expected outs of 'f32', found ") << sum;

  if (!op.getVectorScales()) {
    if (isFP4(vector))
      return op.emitOpError("expected scales of ")
             << scale << " with an FP4 vector, found none";
    if (!isa<Float16Type, BFloat16Type, Float32Type>(vector))
      return op.emitOpError("expected a vector of 'f4E2M1FN', 'f16', 'bf16' "
                            "or 'f32', found ")
             << vector;
    return success();
  }
  if (!isFP4(vector))
    return op.emitOpError("expected a vector of 'f4E2M1FN' with scales, found ")
           << vector;
  Type vectorScale = op.getVectorScales().getType().getElementType();
  if (vectorScale != scale)
    return op.emitOpError("expected vector scales of ")
           << scale << " like the matrix's, found " << vectorScale;
  return success();
}

static LogicalResult verifyRanks(ScaledMatvecOp op) {
  int64_t matrixRank = op.getMatrix().getType().getRank();
  int64_t vectorRank = op.getVector().getType().getRank();
  if (matrixRank != 2 && matrixRank != 3)
    return op.emitOpError("expected a matrix of rank 2 or 3, found rank ")
           << matrixRank;
  if (vectorRank != matrixRank - 1 && vectorRank != matrixRank)
    return op.emitOpError("expected a vector of rank ")
           << matrixRank - 1 << " or " << matrixRank << ", found rank "
           << vectorRank;
  for (OpOperand &operand : op->getOpOperands()) {
    int64_t expected = operand.getOperandNumber() < 2 ? matrixRank : vectorRank;
    int64_t found = getShapedType(operand).getRank();
    if (found != expected)
      return op.emitOpError("expected ")
             << op.getOperandName(operand) << " of rank " << expected
             << ", found rank " << found;
  }
  return success();
}

static LogicalResult verifyExtents(ScaledMatvecOp op) {
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  for (OpOperand &operand : op->getOpOperands())
    for (auto [dim, loop] : llvm::enumerate(op.getLoopsOf(operand))) {
      int64_t found = getShapedType(operand).getDimSize(dim);
      if (ShapedType::isDynamic(found))
        continue;
      int64_t unit = op.getElementsPerIteration(operand, dim);
      if (found % unit != 0)
        return op.emitOpError("expected K of the ")
               << op.getOperandName(operand) << " to be a multiple of " << unit
               << ", found " << found;
      if (found / unit == ranges[loop])
        continue;
      InFlightDiagnostic error = op.emitOpError("expected dimension ")
                                 << dim << " of " << op.getOperandName(operand)
                                 << " to be " << ranges[loop] * unit << " ("
                                 << op.getLoopName(loop);
      if (loop == op.getBlockLoop() && unit == 1)
        error << " / " << op.getBlockSize();
      return error << "), found " << found;
    }
  return success();
}

LogicalResult ScaledMatvecOp::verify() {
  if (!hasPureTensorSemantics() && !hasPureBufferSemantics())
    return emitOpError("expected all tensors or all memrefs, found both");
  if (failed(verifyElementTypes(*this)) || failed(verifyRanks(*this)) ||
      failed(verifyExtents(*this)))
    return failure();
  ScheduleAttr schedule = getScheduleAttr();
  if (!schedule)
    return success();
  if (schedule.getAtom().needsScaledVector() && !getVectorScales())
    return emitOpError("expected an FP4 vector for the ")
           << stringifyAtomKind(schedule.getAtom().getKind()) << " atom, found "
           << getVector().getType().getElementType();
  if (!hasVectorLoop() && schedule.getVectors() != 1)
    return emitOpError("expected vectors = 1 in the schedule of a single "
                       "vector, found ")
           << schedule.getVectors();
  return success();
}

LogicalResult ScaledMatvecOp::fold(FoldAdaptor,
                                   SmallVectorImpl<OpFoldResult> &results) {
  if (!getResult() || !llvm::is_contained(getStaticLoopRanges(), 0))
    return failure();
  results.push_back(getInit());
  return success();
}

Speculation::Speculatability ScaledMatvecOp::getSpeculatability() {
  // Dynamic extents may disagree where the op would not have run.
  bool isStatic = llvm::all_of(getOperandTypes(), [](Type type) {
    return cast<ShapedType>(type).hasStaticShape();
  });
  return isStatic && hasPureTensorSemantics() ? Speculation::Speculatable
                                              : Speculation::NotSpeculatable;
}

void ScaledMatvecOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (hasPureTensorSemantics())
    return;
  for (OpOperand &operand : getOperation()->getOpOperands())
    effects.emplace_back(MemoryEffects::Read::get(), &operand);
  effects.emplace_back(MemoryEffects::Write::get(), &getInitMutable());
}

LogicalResult
ScaledMatvecOp::reifyResultShapes(OpBuilder &builder,
                                  ReifiedRankedShapedTypeDims &shapes) {
  if (getResult())
    shapes.push_back(tensor::getMixedSizes(builder, getLoc(), getInit()));
  return success();
}

//===----------------------------------------------------------------------===//
// FromBytesOp
//===----------------------------------------------------------------------===//

LogicalResult FromBytesOp::verify() {
  ShapedType bytes = getBytes().getType();
  if (!bytes.getElementType().isSignlessInteger(8) || bytes.getRank() == 0)
    return emitOpError("expected 'i8' elements and a rank of at least 1, "
                       "found ")
           << bytes;
  SmallVector<int64_t> shape(bytes.getShape());
  if (ShapedType::isStatic(shape.back()) &&
      llvm::MulOverflow<int64_t>(shape.back(), 2, shape.back()))
    return emitOpError("expected fewer than 2^62 bytes a row, found ") << bytes;
  ShapedType found = getResult().getType();
  if (!isFP4(found) || found.getShape() != ArrayRef(shape) ||
      isa<TensorType>(found) != isa<TensorType>(bytes))
    return emitOpError("expected the result ")
           << bytes.clone(shape, Float4E2M1FNType::get(getContext()))
           << ", found " << found;
  return success();
}

LogicalResult
FromBytesOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  SmallVector<OpFoldResult> &sizes = shapes.emplace_back();
  for (int64_t dim : llvm::seq(getBytes().getType().getRank()))
    sizes.push_back(
        linalg::createFoldedDimOp(builder, getLoc(), getBytes(), dim));
  sizes.back() = affine::makeComposedFoldedAffineApply(
      builder, getLoc(), builder.getAffineSymbolExpr(0) * 2, {sizes.back()});
  return success();
}
