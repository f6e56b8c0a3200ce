//===- Insertions.cpp - Slices that are written in place ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Insertions.h"

#include "Support/BitBuilder.h"
#include "Transforms/Utils/Accesses.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

/// The tensor that the chain of insertions ending in `op` starts from.
static OpOperand &getFirstDestination(tensor::InsertSliceOp op) {
  auto before = op.getDest().getDefiningOp<tensor::InsertSliceOp>();
  return before && before->hasOneUse() ? getFirstDestination(before)
                                       : op.getDestMutable();
}

OpOperand *fp4::findEmptyDestination(Value result) {
  auto value = dyn_cast<OpResult>(result);
  if (!value)
    return nullptr;
  Operation *op = value.getOwner();
  if (auto cast = dyn_cast<tensor::CastOp>(op))
    return findEmptyDestination(cast.getSource());
  if (auto kernel = dyn_cast<KernelOp>(op))
    return findEmptyDestination(
        kernel.getBody()->getTerminator()->getOperand(value.getResultNumber()));
  OpOperand *init = nullptr;
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    init = &getFirstDestination(insert);
  else if (auto writer = dyn_cast<DestinationStyleOpInterface>(op))
    init = writer.getTiedOpOperand(value);
  return init && init->get().getDefiningOp<tensor::EmptyOp>() ? init : nullptr;
}

static Value haveOtherAddresses(BitBuilder &b, Value lhs, Value rhs) {
  lhs = memref::ExtractAlignedPointerAsIndexOp::create(b, lhs);
  rhs = memref::ExtractAlignedPointerAsIndexOp::create(b, rhs);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, lhs, rhs);
}

void fp4::checkDistinct(BitBuilder &b, BlockArgument argument, Value result) {
  // A query for the results' sizes has no addresses, and those of empty tensors
  // mean nothing.
  Value isUsed = b.with<arith::MinUIOp>(
      memref::ExtractAlignedPointerAsIndexOp::create(b, argument), 1);
  for (OpFoldResult size : memref::getMixedSizes(b, b.getLoc(), result))
    isUsed = b.createOrFold<arith::MinUIOp>(
        isUsed, getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
  CheckSizeOp::create(
      b,
      llvm::formatv(
          "the number of results in the memory of argument {0}, which "
          "is still read after they are written,",
          argument.getArgNumber())
          .str(),
      b.integer(b.getIndexType(), 0),
      b.selectOr(haveOtherAddresses(b, argument, result), 0, isUsed));
}

LogicalResult fp4::updateInPlace(Value result, BlockArgument buffer) {
  auto insert = result.getDefiningOp<tensor::InsertSliceOp>();
  if (!insert)
    return failure();
  OpOperand &first = getFirstDestination(insert);
  auto old = first.get().getDefiningOp<bufferization::ToTensorOp>();
  if (!old || old.getWritable() || !isa<BlockArgument>(old.getBuffer()))
    return failure();

  // The copy goes before every kernel, but after the checks of its size.
  Block *entry = buffer.getOwner();
  BitBuilder b(result.getLoc(), OpBuilder(old->getNextNode()));
  for (auto size : entry->getOps<ResultSizeOp>())
    if (size.getArgument() == buffer.getArgNumber() &&
        !size->isBeforeInBlock(&*b.getInsertionPoint()))
      b.setInsertionPointAfter(size);
  if (first.getOwner()->isBeforeInBlock(&*b.getInsertionPoint()))
    return failure();

  first.set(bufferization::ToTensorOp::create(b, result.getType(), buffer,
                                              /*restrict=*/true,
                                              /*writable=*/true));
  if (!llvm::all_of(old->getUsers(), llvm::IsaPred<tensor::DimOp>))
    checkDistinct(b, cast<BlockArgument>(old.getBuffer()), buffer);
  Value differ = haveOtherAddresses(b, old.getBuffer(), buffer);
  b.setInsertionPoint(scf::IfOp::create(b, differ).thenYield());
  linalg::CopyOp::create(b, old.getBuffer(), buffer);
  return success();
}

static void writeIntoSlice(tensor::InsertSliceOp op) {
  Operation *writer = op.getSource().getDefiningOp();
  OpOperand *empty = findEmptyDestination(op.getSource());
  // Wide stores need contiguous rows, at an address that the host can check.
  if (!empty || !isa<KernelOp, linalg::LinalgOp>(writer) ||
      writer->getNumResults() != 1 || !writer->hasOneUse() ||
      empty->get().getType() != op.getSourceType() ||
      op.getSourceType().getRank() == 0 || op.getStaticStrides().back() != 1 ||
      op.getDroppedDims().test(op.getDestType().getRank() - 1) ||
      llvm::any_of(op.getOffsets(), comesFromLoad))
    return;
  writer->moveBefore(op);
  OpBuilder b(writer);
  // Both uses of the destination must get the same memory.
  if (auto whole = op.getDest().getDefiningOp<tensor::EmptyOp>())
    op.getDestMutable().assign(bufferization::AllocTensorOp::create(
        b, op.getLoc(), whole.getType(), whole.getDynamicSizes()));
  empty->set(tensor::ExtractSliceOp::create(
      b, op.getLoc(), op.getSourceType(), op.getDest(), op.getMixedOffsets(),
      op.getMixedSizes(), op.getMixedStrides()));
}

void fp4::writeIntoSlices(func::FuncOp function) {
  for (auto op : llvm::to_vector(function.getOps<tensor::InsertSliceOp>()))
    writeIntoSlice(op);
}
