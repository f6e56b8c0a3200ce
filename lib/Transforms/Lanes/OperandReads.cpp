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
  return isa_and_nonnull<memref::SubViewOp, memref::CastOp, AssumeAlignedOp>(
      value.getDefiningOp());
}

/// The source of the views that `view` goes through inside `scope`, or anywhere
/// if that is null.
static Buffer skipViews(Value view, Operation *scope) {
  while (isView(view) && (!scope || scope->isAncestor(view.getDefiningOp())))
    view = view.getDefiningOp()->getOperand(0);
  return cast<Buffer>(view);
}

Buffer fp4::getKernelBuffer(Value view, KernelOp kernel) {
  Buffer whole = skipViews(view, nullptr);
  return isa_and_nonnull<UnswizzleOp, ViewImageOp, ViewGroupedOp>(
             whole.getDefiningOp())
             ? whole
             : skipViews(view, kernel);
}

int64_t fp4::getKnownAlignment(Value view) {
  auto promise = view.getDefiningOp<AssumeAlignedOp>();
  return promise ? std::max(promise.getBytesAttr().getInt(),
                            getKnownAlignment(promise.getView()))
                 : 0;
}

Buffer fp4::skipPromises(Value view) {
  auto promise = view.getDefiningOp<AssumeAlignedOp>();
  return promise ? skipPromises(promise.getView()) : cast<Buffer>(view);
}

Buffer fp4::skipGrouping(Buffer buffer) {
  auto view = buffer.getDefiningOp<ViewGroupedOp>();
  if (!view)
    return buffer;
  Buffer whole = skipViews(view.getBase(), nullptr);
  return whole.getDefiningOp<UnswizzleOp>() ? whole
                                            : cast<Buffer>(view.getBase());
}

UnswizzleOp OperandRead::getSwizzle() const {
  return skipGrouping(buffer).getDefiningOp<UnswizzleOp>();
}

Buffer OperandRead::getStorage() const {
  return getSwizzle() ? cast<Buffer>(getSwizzle().getStorage())
                      : skipGrouping(buffer);
}

int64_t OperandRead::countRingRows() const {
  vector::TransferReadOp op = read;
  if (op.isBroadcastDim(0))
    return 1;
  int64_t rows = op.getVectorType().getDimSize(0),
          extent = op.getShapedType().getShape().end()[-2];
  return isMatrix || isShared || extent <= 0 ? rows
                                             : countRingVectors(rows, extent);
}

int64_t OperandRead::getKnownAlignment() const {
  return fp4::getKnownAlignment(vector::TransferReadOp(read).getBase());
}

int64_t OperandRead::getWidestPiece(int64_t elements, int64_t limit) const {
  vector::TransferReadOp op = read;
  int64_t row = buffer.getType().getShape().back();
  // A staged row is padded, so its buffer is longer than the row.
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
  int64_t limit = chip.limits.maxLoadBytes,
          row = buffer.getType().getShape().back();
  LoadPlan runs{LoadPlan::Runs, getWidestPiece(inner.run, limit)};
  vector::TransferReadOp op = read;
  ArrayRef<int64_t> step = op.getVectorType().getShape();
  if (getImage())
    return {LoadPlan::Image, 16};
  if (sharers && !isSharedMemory(buffer)) {
    UnswizzleOp swizzle = getSwizzle();
    InputRows rows{getElementBytes(buffer.getType()),
                   row,
                   step[1],
                   inner.run,
                   swizzle ? StorageLayout::get(swizzle.getLayout()).getRun()
                           : 0,
                   /*isBulk=*/blockElements > 1 && (isMatrix || isShared)};
    if (int64_t bytes = rows.getPieceBytes(chip))
      return {LoadPlan::Shared, bytes};
  }

  // Wider loads pay when the lanes would each load one byte of a word.
  constexpr int64_t wordBytes = 4;
  if (inner.run != 1 || isSharedMemory(buffer) ||
      inner.getSpan() * getElementBytes(buffer.getType()) != wordBytes)
    return runs;
  if (UnswizzleOp swizzle = getSwizzle()) {
    // Steps start on the layout's tiles, unless the user sliced the rows.
    StorageLayout layout = StorageLayout::get(swizzle.getLayout());
    auto kernel = op->getParentOfType<KernelOp>();
    bool isSquare = isMatrix && skipViews(op.getBase(), kernel) == buffer &&
                    outer.run == 1 && step[0] % layout.tileRows == 0 &&
                    step[1] % layout.tileColumns == 0 &&
                    outer.getLanes() < layout.tileRows &&
                    inner.getLanes() < layout.tileColumns &&
                    layout.getOffsetInTile(outer.getLanes(), 0) == 1 &&
                    layout.getOffsetInTile(0, inner.getLanes()) == 2;
    return isSquare ? LoadPlan{LoadPlan::Square, wordBytes} : runs;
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
  return cast<MemRefType>(read.getBase().getType()).isLastDimUnitStride() &&
         skipGrouping(skipViews(read.getBase(), nullptr))
             .getType()
             .isLastDimUnitStride();
}

/// Deals out a step of vectors as `fp4.convert_to_stage` expects them.
static void spreadOverSharers(OperandRead &operand, const Schedule &schedule) {
  int64_t lanes = schedule.atom.getSubgroupSize(),
          sharers = schedule.rowSubgroups;
  // A digit's stride must be a power of two.
  int64_t kSubgroups =
      std::gcd(schedule.stepK / PrepareVectorsOp::tileK, sharers & -sharers);
  operand.inner.digits[0] = {kSubgroups, lanes};
  operand.outer.digits[0] = {sharers / kSubgroups, lanes * kSubgroups};
  operand.isConverted = true;
}

FailureOr<SmallVector<OperandRead>> fp4::getOperandReads(ContractOp op) {
  auto kernel = op->getParentOfType<KernelOp>();
  Schedule schedule(kernel.getScheduleAttr());
  AtomLayout layout = op.getAtom().getLayout();
  int64_t block = getBlockSize(op.getMatrixScales().getType().getElementType());
  SmallVector<OperandRead> reads;
  for (auto [index, input] : llvm::enumerate(op->getOperands().drop_front())) {
    Value source = input;
    if (auto bitcast = source.getDefiningOp<vector::BitCastOp>())
      source = bitcast.getSource();
    auto skipStage = [&] {
      auto stage = source.getDefiningOp<ReadStageOp>();
      if (stage)
        source = stage.getFill().getTile();
      return stage;
    };
    ReadStageOp converted =
        schedule.convertVectors && index == 2 ? skipStage() : nullptr;
    ReadStageOp staged = skipStage();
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
    int64_t group = schedule.stepK / read.getVectorType().getDimSize(1);
    bool isMatrix = index < 2, isScale = index % 2 == 1;
    DimLayout k = isScale ? layout.getScaleK() : layout.k;
    reads.push_back({read, getKernelBuffer(read.getBase(), kernel),
                     isMatrix ? layout.rows : layout.vectors,
                     k.inGroupsOf(group), block / group, isMatrix});
    OperandRead &operand = reads.back();
    operand.staged = staged;
    operand.converted = converted;
    operand.isStreamed = isMatrix && !schedule.cacheMatrix;
    operand.isShared = !isMatrix && schedule.shareVectors;
    // Without a loop along K the vector is stationary, and stays in registers.
    bool isInLoopAlongK = isa<BlockArgument>(op.getPartials());
    if (operand.isShared && schedule.convertVectors)
      spreadOverSharers(operand, schedule);
    if (operand.isShared)
      operand.sharers = schedule.rowSubgroups;
    else if (schedule.prefetchToShared && (isMatrix || isInLoopAlongK))
      operand.sharers = 1;
    if (!isMatrix && schedule.hasImage() != !!operand.getImage())
      return op.emitOpError(
          "expected an image of the vectors exactly if the schedule "
          "has one; run --fp4-prepare-vectors first");
  }
  return reads;
}

std::optional<OperandRead> fp4::getBlockRead(vector::TransferReadOp read) {
  int64_t length = read.getVectorType().getNumElements();
  if (read.getVectorType().getRank() != 1 || !isPlainRead(read) ||
      !hasContiguousRows(read) || !llvm::isPowerOf2_64(length))
    return std::nullopt;
  return OperandRead{
      read,
      getKernelBuffer(read.getBase(), read->getParentOfType<KernelOp>()),
      {},
      {{}, length},
      length,
      false};
}

FailureOr<SmallVector<OperandRead>> fp4::collectReads(KernelOp kernel) {
  SmallVector<OperandRead> all;
  for (ContractOp contract : collectOps<ContractOp>(kernel)) {
    FailureOr<SmallVector<OperandRead>> reads = getOperandReads(contract);
    if (failed(reads))
      return failure();
    llvm::append_range(all, *reads);
  }
  for (auto read : collectOps<vector::TransferReadOp>(kernel)) {
    if (std::optional<OperandRead> block = getBlockRead(read))
      all.push_back(*block);
    else if (read.getVectorType().getRank() == 1)
      return read.emitOpError(
                 "expected a whole block that is contiguous along K, found ")
             << read.getBase().getType();
  }
  return all;
}
