//===- OperandReads.cpp - How a contraction reads memory ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "OperandReads.h"

#include "Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fp4;

/// Whether `read` takes the last one or two dimensions of a buffer, in order.
static bool isPlainRead(vector::TransferReadOp read) {
  auto type = dyn_cast<MemRefType>(read.getBase().getType());
  if (!type || type.getRank() == 0 || !type.isStrided() ||
      !type.isLastDimUnitStride() || read.getMask() || isFP4(type))
    return false;
  AffineMap map = read.getPermutationMap();
  return (read.isBroadcastDim(0) ? map.dropResult(0) : map).isMinorIdentity();
}

FailureOr<SmallVector<OperandRead>> fp4::getOperandReads(ContractOp op) {
  AtomLayout layout = op.getSchedule().getAtom().getLayout();
  int64_t block = getBlockSize(op.getMatrixScales().getType().getElementType());
  SmallVector<OperandRead> reads;
  for (auto [index, input] : llvm::enumerate(op->getOperands().drop_front())) {
    Value source = input;
    if (auto bitcast = source.getDefiningOp<vector::BitCastOp>())
      source = bitcast.getSource();
    auto read = source.getDefiningOp<vector::TransferReadOp>();
    if (!read || !isPlainRead(read))
      return op.emitOpError("expected input ")
             << index << " to be read along the contiguous rows of a memref "
             << "of whole bytes; run --fp4-pack and --fp4-bufferize first";
    // Elements of K in one element of the buffer.
    int64_t group =
        op.getSchedule().getStepK() / read.getVectorType().getDimSize(1);
    bool isMatrix = index < 2;
    reads.push_back({read, isMatrix ? layout.rows : layout.vectors,
                     layout.k.inGroupsOf(group), block / group, isMatrix});
  }
  return reads;
}

TypedValue<MemRefType> fp4::getKernelBuffer(Value view, Operation *kernel) {
  while (isa_and_nonnull<memref::SubViewOp, memref::CastOp>(
             view.getDefiningOp()) &&
         kernel->isAncestor(view.getDefiningOp()))
    view = view.getDefiningOp()->getOperand(0);
  return cast<TypedValue<MemRefType>>(view);
}

int64_t fp4::getWidestLoad(const OperandRead &operand, MemRefType buffer,
                           int64_t limit) {
  int64_t elements = operand.inner.run;
  if (int64_t row = buffer.getShape().back(); ShapedType::isStatic(row))
    elements = std::gcd(elements, row);
  return std::min(elements * getElementBytes(buffer), limit);
}
