//===- FP4TensorOps.cpp - Semantics of the product ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AtomTable.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

static ShapedType getShapedType(OpOperand &operand) {
  return cast<ShapedType>(operand.get().getType());
}

static bool isExperts(ScaledMatvecOp op, OpOperand &operand) {
  return op.getExperts() && &operand == op.getExpertsMutable().begin();
}

int64_t ScaledMatvecOp::getBlockSize() {
  return fp4::getBlockSize(getMatrixScales().getType().getElementType());
}

SmallVector<unsigned> ScaledMatvecOp::getLoopsOf(OpOperand &operand) {
  if (isDpsInit(&operand))
    return llvm::to_vector(llvm::seq(getBlockLoop()));
  if (isExperts(*this, operand))
    return llvm::to_vector(
        llvm::seq<unsigned>(getShapedType(operand).getRank()));
  SmallVector<unsigned> loops;
  bool isMatrix =
      &operand == &getMatrixMutable() || &operand == &getMatrixScalesMutable();
  if (hasBatchLoop())
    loops.push_back(isMatrix && getExperts() ? getExpertAxis() : 0);
  if (isMatrix)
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

SmallVector<int64_t> ScaledMatvecOp::getStaticExtents() {
  SmallVector<int64_t> ranges(getNumLoops() + 1, ShapedType::kDynamic);
  for (OpOperand &operand : getOperation()->getOpOperands())
    for (auto [dim, loop] : llvm::enumerate(getLoopsOf(operand))) {
      int64_t size = getShapedType(operand).getDimSize(dim);
      if (ShapedType::isDynamic(ranges[loop]) && ShapedType::isStatic(size))
        ranges[loop] = size / getElementsPerIteration(operand, dim);
    }
  return ranges;
}

StringRef ScaledMatvecOp::getLoopName(unsigned loop) {
  if (loop == getExpertAxis())
    return "E";
  if (loop == getBlockLoop())
    return "K";
  if (loop == getRowLoop())
    return "M";
  return loop == 0 && hasBatchLoop() ? "L" : "N";
}

StringRef ScaledMatvecOp::getOperandName(OpOperand &operand) {
  static constexpr std::array<StringRef, 4> inputs = {
      "matrix", "matrix scales", "vector", "vector scales"};
  if (isExperts(*this, operand))
    return "experts";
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
    if (isExperts(op, operand))
      continue;
    int64_t expected = operand.getOperandNumber() < 2 ? matrixRank : vectorRank;
    int64_t found = getShapedType(operand).getRank();
    if (found != expected)
      return op.emitOpError("expected ")
             << op.getOperandName(operand) << " of rank " << expected
             << ", found rank " << found;
  }
  return success();
}

static LogicalResult verifyExperts(ScaledMatvecOp op) {
  if (!op.getExperts())
    return success();
  ShapedType indices = op.getExperts().getType();
  if (!op.hasBatchLoop())
    return op.emitOpError(
        "expected a matrix of rank 3 with experts, found rank 2");
  if (!indices.getElementType().isSignlessInteger(32) &&
      !indices.getElementType().isSignlessInteger(64))
    return op.emitOpError("expected experts of 'i32' or 'i64', found ")
           << indices.getElementType();
  if (indices.getRank() < 1 || indices.getRank() > op.getRowLoop())
    return op.emitOpError(
               "expected an expert for each batch or each vector, found ")
           << indices;
  return success();
}

static LogicalResult verifySchedule(ScaledMatvecOp op) {
  ScheduleAttr schedule = op.getScheduleAttr();
  if (!schedule)
    return success();
  AtomAttr atom = schedule.getAtom();
  const AtomInfo &info = describe(atom.getKind());
  if (!info.vectors.contains(Formats::of(op).vector))
    return op.emitOpError("expected ")
           << info.vectors.words << " for the "
           << stringifyAtomKind(atom.getKind()) << " atom, found "
           << op.getVector().getType().getElementType();
  if (info.readsSharedMemory() && op.getExperts() &&
      !schedule.getGroupExperts() && op.getExperts().getType().getRank() == 2)
    return op.emitOpError("expected one expert for each batch with the ")
           << stringifyAtomKind(atom.getKind())
           << " atom, found one for each vector; set group_experts";
  int64_t fewest = atom.getLayout().sumVectors.getSpan();
  if (!op.hasVectorLoop() && !schedule.getGroupExperts() &&
      schedule.getVectors() != fewest)
    return op.emitOpError("expected vectors = ")
           << fewest << " in the schedule of a single vector, found "
           << schedule.getVectors();
  if (op.getBatchInvariant() && schedule.getAtomic())
    return op.emitOpError("expected a fixed order of sums with "
                          "batch_invariant, found atomic = true");
  return success();
}

static LogicalResult verifyExtents(ScaledMatvecOp op) {
  SmallVector<int64_t> ranges = op.getStaticExtents();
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
  return failure(failed(verifyElementTypes(*this)) ||
                 failed(verifyRanks(*this)) || failed(verifyExperts(*this)) ||
                 failed(verifyExtents(*this)) || failed(verifySchedule(*this)));
}

LogicalResult ScaledMatvecOp::fold(FoldAdaptor,
                                   SmallVectorImpl<OpFoldResult> &results) {
  if (!getResult() || !llvm::is_contained(getStaticExtents(), 0))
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
