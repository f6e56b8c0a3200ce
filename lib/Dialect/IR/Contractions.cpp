//===- Contractions.cpp - Verifiers of the ops that multiply --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AtomTable.h"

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

/// Checks that `extent` is a whole number of the atom's `unit`.
static LogicalResult verifyWhole(Operation *op, StringRef name, int64_t extent,
                                 int64_t unit) {
  if (extent % unit == 0)
    return success();
  return op->emitOpError("expected a multiple of ")
         << unit << " " << name << " for the atom, found " << extent;
}

/// Checks the codes or the floats of an input that is `shape`, and that its
/// scales are those of `scaled` elements.
static LogicalResult verifyInput(Operation *op, StringRef name, Value elements,
                                 Value scales, ArrayRef<int64_t> shape,
                                 SmallVector<int64_t> scaled) {
  if (failed(verifyShape(op, name, elements, shape)))
    return failure();
  if (!scales)
    return success();
  scaled.back() /= getBlockSize(getElementTypeOrSelf(scales));
  return verifyShape(op, (name + " scales").str(), scales, scaled);
}

/// Checks a lane's part of `count` rows or vectors, for the K of `op`'s matrix.
template <typename OpT>
static LogicalResult verifyLaneInput(OpT op, StringRef name, Value elements,
                                     Value scales, int64_t count) {
  AtomLayout layout = op.getAtom().getLayout();
  DimLayout scaleK = layout.getScaleK();
  int64_t chunks = op.getMatrix().getType().getDimSize(1),
          k = chunks * layout.k.getSpan();
  if (failed(verifyWhole(op, "elements of K", k, layout.getLeastK())))
    return failure();
  return verifyInput(op, name, elements, scales, {count, chunks, layout.k.run},
                     {count, k / scaleK.getSpan(), scaleK.run});
}

template <typename OpT>
static LogicalResult verifyVectorFormat(OpT op) {
  Type scale = op.getMatrixScales().getType().getElementType();
  Formats formats = Formats::of(op);
  if (formats.hasScaledVector() != static_cast<bool>(op.getVectorScales()) ||
      (op.getVectorScales() &&
       op.getVectorScales().getType().getElementType() != scale))
    return op.emitOpError("expected vector scales of ")
           << scale << " with an FP4 vector, and none with any other";
  FormatSet allowed = describe(op.getAtom().getKind()).vectors;
  if (!allowed.contains(formats.vector))
    return op.emitOpError("expected ")
           << allowed.words << " for the atom, found "
           << op.getVector().getType();
  return success();
}

LogicalResult ContractOp::verify() {
  AtomLayout layout = getAtom().getLayout();
  int64_t vectors = getType().getDimSize(0), rows = getType().getDimSize(1),
          k = getMatrix().getType().getDimSize(1);
  return failure(
      failed(verifyVectorFormat(*this)) ||
      failed(verifyWhole(*this, "vectors", vectors,
                         layout.sumVectors.getSpan())) ||
      failed(verifyWhole(*this, "rows", rows, layout.sumRows.getSpan())) ||
      failed(verifyWhole(*this, "elements of K", k, layout.getLeastK())) ||
      failed(verifyInput(*this, "matrix", getMatrix(), getMatrixScales(),
                         {rows, k}, {rows, k})) ||
      failed(verifyInput(*this, "vector", getVector(), getVectorScales(),
                         {vectors, k}, {vectors, k})) ||
      failed(verifyShape(*this, "partial sums", getPartials(),
                         {vectors, rows, layout.partials.getSpan()})));
}

/// Checks a lane's sums and matrix, and whether the atom suits the op.
template <typename OpT>
static LogicalResult verifyLaneMatrix(OpT op) {
  if (describe(op.getAtom().getKind()).usesPanels)
    return op.emitOpError(
               "expected an atom that multiplies in registers, found ")
           << op.getAtom();
  if (describe(op.getAtom().getKind()).readsSharedMemory() !=
      std::is_same_v<OpT, SharedContractOp>)
    return op.emitOpError("expected an atom that reads its vectors where the "
                          "op has them, found ")
           << op.getAtom();
  AtomLayout layout = op.getAtom().getLayout();
  int64_t vectors = op.getType().getDimSize(0),
          rows = op.getType().getDimSize(1);
  return failure(
      failed(verifyWhole(op, "vectors", vectors, layout.sumVectors.run)) ||
      failed(verifyWhole(op, "rows", rows, layout.sumRows.run)) ||
      failed(verifyLaneInput(op, "matrix", op.getMatrix(), op.getMatrixScales(),
                             rows * layout.sumRows.getLanes() /
                                 layout.rows.getLanes())) ||
      failed(verifyShape(op, "partial sums", op.getPartials(),
                         {vectors, rows, layout.partials.run})));
}

LogicalResult LaneContractOp::verify() {
  AtomLayout layout = getAtom().getLayout();
  int64_t vectors = getType().getDimSize(0) * layout.sumVectors.getLanes();
  return failure(
      failed(verifyVectorFormat(*this)) || failed(verifyLaneMatrix(*this)) ||
      failed(verifyLaneInput(*this, "vector", getVector(), getVectorScales(),
                             vectors / layout.vectors.getLanes())));
}

LogicalResult SharedContractOp::verify() {
  if (failed(verifyLaneMatrix(*this)))
    return failure();
  AtomLayout layout = getAtom().getLayout();
  MemRefType stage = getVector().getType();
  int64_t chunks = getMatrix().getType().getDimSize(1),
          elements = getType().getDimSize(0) * layout.sumVectors.getLanes() *
                     layout.k.getSpan();
  if (stage.hasStaticShape() && stage.getDimSize(0) == chunks &&
      stage.getDimSize(2) == elements &&
      Formats::of(*this).getVectorPieces() == 1)
    return success();
  return emitOpError("expected a stage of ")
         << chunks << " x pieces x " << elements
         << " elements, which are bf16 for MXFP4, found " << stage;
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

LogicalResult MultiplyTilesOp::verify() {
  InstructionInfo info = describe(getInstruction());
  VectorType matrix = getMatrix().getType();
  if (info.vectorElements == 0)
    return emitOpError("expected an instruction that takes its vectors in "
                       "registers, found ")
           << stringifyInstruction(info.name);
  if (matrix.getElementType() != getVectors().getType().getElementType() ||
      info.isScaled != isFP4(matrix) ||
      info.isScaled != static_cast<bool>(getMatrixScales()))
    return emitOpError("expected ")
           << (info.isScaled ? "FP4 fragments with scales"
                             : "16-bit fragments of one type, and no scales")
           << ", found " << getOperandTypes();
  return failure(
      failed(verifyInput(*this, "matrix", getMatrix(), getMatrixScales(),
                         info.matrixElements, {info.scaledElements})) ||
      failed(verifyInput(*this, "vector", getVectors(), getVectorScales(),
                         info.vectorElements, {info.scaledElements})) ||
      failed(verifyShape(*this, "sums", getSums(), info.sums)));
}

LogicalResult StartMultiplyOp::verify() {
  InstructionInfo info = describe(getInstruction());
  if (info.vectorElements != 0)
    return emitOpError("expected an instruction that reads its vectors in "
                       "shared memory, found ")
           << stringifyInstruction(info.name);
  Type element = getMatrix().getType().getElementType();
  if (getStage().getType().getElementType() != element)
    return emitOpError("expected a stage of ")
           << element << ", found " << getStage().getType();
  return failure(
      failed(verifyShape(*this, "matrix", getMatrix(), info.matrixElements)) ||
      failed(
          verifyWhole(*this, "sums", getType().getNumElements(), info.sums)));
}
