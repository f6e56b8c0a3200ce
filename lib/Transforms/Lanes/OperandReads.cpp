//===- OperandReads.cpp - How a kernel reads memory -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "OperandReads.h"

#include "Dialect/IR/StorageLayout.h"
#include "Transforms/Utils/SharedMemory.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fp4;

static bool isView(Value value) {
  return isa_and_nonnull<memref::SubViewOp, memref::CastOp>(
      value.getDefiningOp());
}

/// The source of the views that `view` goes through inside `scope`, or anywhere
/// if that is null.
static Buffer skipViews(Value view, Operation *scope) {
  while (isView(view) && (!scope || scope->isAncestor(view.getDefiningOp())))
    view = view.getDefiningOp()->getOperand(0);
  return cast<Buffer>(view);
}

Buffer fp4::getKernelBuffer(Value view, Operation *kernel) {
  Buffer whole = skipViews(view, nullptr);
  return whole.getDefiningOp<UnswizzleOp>() ? whole : skipViews(view, kernel);
}

Buffer OperandRead::getStorage() const {
  return getSwizzle() ? cast<Buffer>(getSwizzle().getStorage()) : buffer;
}

int64_t OperandRead::getKnownAlignment() const {
  auto known = read->getAttrOfType<IntegerAttr>(
      FP4Dialect::AlignmentAttrHelper::getNameStr());
  return known ? known.getInt() : 0;
}

int64_t OperandRead::getWidestPiece(int64_t elements, int64_t limit) const {
  vector::TransferReadOp op = read;
  int64_t row = buffer.getType().getShape().back();
  // Shared memory is longer than the row that it holds.
  if (isSharedMemory(buffer) && !op.isDimInBounds(op.getTransferRank() - 1))
    elements = std::gcd(elements, blockElements);
  if (ShapedType::isStatic(row))
    elements = std::gcd(elements, row);
  if (UnswizzleOp swizzle = getSwizzle())
    elements =
        std::gcd(elements, StorageLayout::get(swizzle.getLayout()).getRun());
  return std::min(elements * getElementBytes(buffer.getType()), limit);
}

LoadPlan OperandRead::planLoads(const Chip &chip) const {
  int64_t limit = chip.getMaxLoadBytes(),
          row = buffer.getType().getShape().back();
  LoadPlan runs{LoadPlan::Runs, getWidestPiece(inner.run, limit)};
  vector::TransferReadOp op = read;
  ArrayRef<int64_t> step = op.getVectorType().getShape();
  if (prefersShared && !isSharedMemory(buffer)) {
    // Wider pieces would ask more of a dynamic row's length than runs do.
    int64_t run = ShapedType::isStatic(row) ? step[1] & -step[1] : inner.run;
    int64_t bytes = getWidestPiece(run, 16);
    // Without narrow loads, only the matrix's codes take this way.
    if (chip.has(Chip::NarrowLoadToShared)
            ? bytes >= 4
            : bytes == 16 && isMatrix && blockElements > 1)
      return {LoadPlan::Shared, bytes};
  }
  // Wider loads pay when four lanes would each load one byte of a word.
  if (inner.run != 1 || inner.lanes != 4 || isSharedMemory(buffer))
    return runs;
  if (UnswizzleOp swizzle = getSwizzle()) {
    // Steps start on the layout's tiles, unless the user sliced the rows.
    StorageLayout layout = StorageLayout::get(swizzle.getLayout());
    Operation *kernel = op->getParentOfType<gpu::LaunchOp>();
    for (Operation *scope = op; scope; scope = scope->getParentOp())
      if (isForallOver<gpu::GPUBlockMappingAttr>(scope))
        kernel = scope;
    bool isSquare = isMatrix && skipViews(op.getBase(), kernel) == buffer &&
                    outer.run == 1 && step[0] % layout.tileRows == 0 &&
                    step[1] % layout.tileColumns == 0 &&
                    outer.lanes < layout.tileRows &&
                    inner.lanes < layout.tileColumns &&
                    layout.getOffsetInTile(outer.lanes, 0) == 1 &&
                    layout.getOffsetInTile(0, inner.lanes) == 2;
    return isSquare ? LoadPlan{LoadPlan::Square, 4} : runs;
  }
  int64_t bytes =
      ShapedType::isStatic(row) ? std::gcd(std::gcd(step[1], row), limit) : 0;
  return bytes >= 8 ? LoadPlan{LoadPlan::Row, bytes} : runs;
}

/// Whether `read` takes the last one or two dimensions of a buffer, in order.
static bool isPlainRead(vector::TransferReadOp read) {
  auto type = dyn_cast<MemRefType>(read.getBase().getType());
  if (!type || type.getRank() == 0 || !type.isStrided() || read.getMask() ||
      isFP4(type))
    return false;
  AffineMap map = read.getPermutationMap();
  return (read.isBroadcastDim(0) ? map.dropResult(0) : map).isMinorIdentity();
}

static bool hasContiguousRows(vector::TransferReadOp read) {
  return cast<MemRefType>(read.getBase().getType()).isLastDimUnitStride();
}

FailureOr<SmallVector<OperandRead>> fp4::getOperandReads(ContractOp op,
                                                         Operation *kernel) {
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
             << index
             << " to be read from a memref of whole bytes; run --fp4-pack and "
                "--fp4-bufferize first";
    if (!hasContiguousRows(read))
      return op.emitOpError("expected input ")
             << index << " to be contiguous along K, found "
             << read.getBase().getType();
    // Elements of K in one element of the buffer.
    int64_t group =
        op.getSchedule().getStepK() / read.getVectorType().getDimSize(1);
    bool isMatrix = index < 2;
    reads.push_back({read, getKernelBuffer(read.getBase(), kernel),
                     isMatrix ? layout.rows : layout.vectors,
                     layout.k.inGroupsOf(group), block / group, isMatrix});
    reads.back().isStreamed = isMatrix && !op.getSchedule().getCacheMatrix();
    // A stationary vector was hoisted, and stays in registers.
    reads.back().prefersShared = op.getSchedule().getPrefetchToShared() &&
                                 read->getBlock() == op->getBlock();
  }
  return reads;
}

std::optional<OperandRead> fp4::getBlockRead(vector::TransferReadOp read,
                                             Operation *kernel) {
  int64_t length = read.getVectorType().getNumElements();
  if (read.getVectorType().getRank() != 1 || read.hasOutOfBoundsDim() ||
      !isPlainRead(read) || !hasContiguousRows(read) ||
      !llvm::isPowerOf2_64(length))
    return std::nullopt;
  return OperandRead{read,   getKernelBuffer(read.getBase(), kernel),
                     {},     {1, 1, length},
                     length, false};
}

FailureOr<SmallVector<OperandRead>> fp4::collectReads(Operation *kernel) {
  SmallVector<OperandRead> all;
  for (ContractOp contract : collectOps<ContractOp>(kernel)) {
    FailureOr<SmallVector<OperandRead>> reads =
        getOperandReads(contract, kernel);
    if (failed(reads))
      return failure();
    llvm::append_range(all, *reads);
  }
  for (auto read : collectOps<vector::TransferReadOp>(kernel)) {
    if (std::optional<OperandRead> block = getBlockRead(read, kernel))
      all.push_back(*block);
    else if (read.getVectorType().getRank() == 1)
      return read.emitOpError(
                 "expected a whole block that is contiguous along K, found ")
             << read.getBase().getType();
  }
  return all;
}
