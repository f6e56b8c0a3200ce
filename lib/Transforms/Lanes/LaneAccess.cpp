//===- LaneAccess.cpp - A lane's loads and addresses ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LaneAccess.h"

#include "Dialect/IR/StorageLayout.h"
#include "Support/BitBuilder.h"
#include "Transforms/Utils/SharedMemory.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fp4;

AffineExpr fp4::getDigit(LaneDigit digit, AffineExpr lane) {
  return lane.floorDiv(llvm::bit_floor<uint64_t>(digit.laneStride)) %
         digit.radix;
}

AffineExpr fp4::getTileIndex(DimLayout layout, AffineExpr lane,
                             AffineExpr element) {
  auto [slow, fast] = layout.digits;
  AffineExpr position =
      getDigit(slow, lane) * fast.radix + getDigit(fast, lane);
  return (element.floorDiv(layout.run) * layout.getLanes() + position) *
             layout.run +
         element % layout.run;
}

/// An `affine.apply` would be composed with its users, which turns remainders
/// into differences of signed quotients, and those into many instructions.
Value LaneAccess::atLane(Location loc, AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return arith::ConstantIndexOp::create(b, loc, constant.getValue());
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return lane;
  Value lhs = atLane(loc, binary.getLHS()), rhs = atLane(loc, binary.getRHS());
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return b.createOrFold<arith::AddIOp>(loc, lhs, rhs);
  case AffineExprKind::Mul:
    return b.createOrFold<arith::MulIOp>(loc, lhs, rhs);
  case AffineExprKind::Mod:
    return b.createOrFold<arith::RemUIOp>(loc, lhs, rhs);
  default:
    return b.createOrFold<arith::DivUIOp>(loc, lhs, rhs);
  }
}

Value LaneAccess::getSharingThread(const OperandRead &operand) {
  BitBuilder bits(operand.read->getLoc(), b);
  return bits.createOrFold<arith::AddIOp>(
      bits.with<arith::MulIOp>(
          bits.with<arith::RemUIOp>(context.subgroup, operand.sharers),
          context.chip.getSubgroupSize()),
      context.lane);
}

Value LaneAccess::isBelow(Location loc, Value value, OpFoldResult limit) {
  return b.createOrFold<arith::CmpIOp>(
      loc, arith::CmpIPredicate::slt, value,
      getValueOrCreateConstantIndexOp(b, loc, limit));
}

Value LaneAccess::both(Location loc, Value maybeFirst, Value second) {
  return maybeFirst ? b.createOrFold<arith::AndIOp>(loc, maybeFirst, second)
                    : second;
}

void LaneAccess::resolveViews(Location loc, Access &access, Value root) {
  while (access.buffer != root) {
    Operation *view = access.buffer.getDefiningOp();
    if (auto subview = dyn_cast<memref::SubViewOp>(view)) {
      SmallVector<Value> indices;
      affine::resolveIndicesIntoOpWithOffsetsAndStrides(
          b, loc, subview.getMixedOffsets(), subview.getMixedStrides(),
          subview.getDroppedDims(), getAsOpFoldResult(access.indices), indices);
      access.indices = std::move(indices);
    }
    access.buffer = view->getOperand(0);
  }
}

void LaneAccess::lookUpRow(Location loc, Access &access, ViewGroupedOp view) {
  BitBuilder bits(loc, b);
  Value column = access.indices.pop_back_val();
  // A lane that has no piece left to load may be past the tile.
  access.indices.back() = bits.with<arith::MinUIOp>(
      access.indices.back(), view.getSources().getType().getDimSize(1) - 1);
  Value source =
      memref::LoadOp::create(bits, view.getSources(), access.indices);
  access.isInside = both(loc, access.isInside,
                         bits.compare(arith::CmpIPredicate::sge, source, 0));
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, loc, view.getBase());
  access.indices = delinearize(
      b, loc, arith::IndexCastUIOp::create(bits, b.getIndexType(), source),
      ArrayRef(sizes).drop_back());
  access.indices.push_back(column);
  access.buffer = view.getBase();
}

void LaneAccess::resolveGrouping(Location loc, Access &access) {
  Value root = getKernelBuffer(access.buffer, context.kernel);
  if (auto view = root.getDefiningOp<ViewGroupedOp>()) {
    resolveViews(loc, access, root);
    lookUpRow(loc, access, view);
  }
}

void LaneAccess::resolveGrouping(memref::StoreOp store) {
  b.setInsertionPoint(store);
  Access access{store.getMemref(), store.getIndices(), {}};
  resolveGrouping(store.getLoc(), access);
  if (!access.isInside)
    return;
  store.getMemrefMutable().assign(access.buffer);
  store.getIndicesMutable().assign(access.indices);
  store->moveBefore(
      scf::IfOp::create(b, store.getLoc(), access.isInside).thenYield());
}

/// A lane's rows differ by constants. Kept apart, those become offsets from one
/// address, and comparisons with one 32-bit count. LLVM would otherwise hold a
/// pointer and a 64-bit index for each row.
Value LaneAccess::addRow(Location loc, Value &index, AffineExpr row,
                         Value size) {
  int64_t constant = 0;
  if (auto sum = dyn_cast<AffineBinaryOpExpr>(row);
      sum && sum.getKind() == AffineExprKind::Add &&
      isa<AffineConstantExpr>(sum.getRHS())) {
    constant = cast<AffineConstantExpr>(sum.getRHS()).getValue();
    row = sum.getLHS();
  }
  BitBuilder bits(loc, b);
  Value first = bits.createOrFold<arith::AddIOp>(index, atLane(loc, row));
  index = affine::AffineApplyOp::create(
      bits, AffineMap::get(0, 1, b.getAffineSymbolExpr(0) + constant), first);
  // A tile has far fewer than 2^31 rows.
  Value left = arith::IndexCastOp::create(
      bits, b.getI32Type(), bits.createOrFold<arith::SubIOp>(size, first));
  return bits.compare(arith::CmpIPredicate::sgt, left, constant);
}

LaneAccess::Access LaneAccess::locate(VectorTransferOpInterface transfer,
                                      ArrayRef<AffineExpr> position,
                                      RowCheck check) {
  Location loc = transfer.getLoc();
  Access access{skipPromises(transfer.getBase()), transfer.getIndices(), {}};
  for (auto [vectorDim, result] :
       llvm::enumerate(transfer.getPermutationMap().getResults())) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    if (!dim)
      continue;
    Value &index = access.indices[dim.getPosition()];
    OpFoldResult size =
        memref::getMixedSize(b, loc, access.buffer, dim.getPosition());
    bool isRow = vectorDim + 1 < position.size(),
         isMasked = !transfer.isDimInBounds(vectorDim) &&
                    (!isRow || check == RowCheck::Mask);
    if (isMasked && isa<Value>(size) && isRow) {
      access.isInside =
          both(loc, access.isInside,
               addRow(loc, index, position[vectorDim], cast<Value>(size)));
      continue;
    }
    index = b.createOrFold<arith::AddIOp>(loc, index,
                                          atLane(loc, position[vectorDim]));
    if (isMasked)
      access.isInside = both(loc, access.isInside, isBelow(loc, index, size));
  }

  Value root = getKernelBuffer(access.buffer, context.kernel);
  resolveViews(loc, access, root);
  if (check == RowCheck::Clamp) {
    BitBuilder bits(loc, b);
    Value &row = access.indices.end()[-2];
    Value rows =
        bits.createOrFold<memref::DimOp>(root, access.indices.size() - 2);
    row = arith::MinUIOp::create(bits, row, bits.with<arith::SubIOp>(rows, 1));
  }
  if (auto view = root.getDefiningOp<ViewGroupedOp>()) {
    lookUpRow(loc, access, view);
    root = skipGrouping(cast<Buffer>(root));
    resolveViews(loc, access, root);
  }
  if (auto swizzle = root.getDefiningOp<UnswizzleOp>()) {
    Value column = access.indices.pop_back_val();
    Value row = access.indices.empty()
                    ? arith::ConstantIndexOp::create(b, loc, 0)
                    : access.indices.pop_back_val();
    Value columns =
        getValueOrCreateConstantIndexOp(b, loc, swizzle.getMixedSizes().back());
    access.indices.push_back(StorageLayout::get(swizzle.getLayout())
                                 .getOffset(b, loc, row, column, columns));
    access.buffer = swizzle.getStorage();
  }
  if (auto view = root.getDefiningOp<ViewImageOp>()) {
    // Only the start of a tile is ever asked for.
    BitBuilder bits(loc, b);
    Value zero = bits.integer(b.getIndexType(), 0);
    Value k = access.indices.pop_back_val();
    size_t batches = view.getImage().getType().getRank() - 4;
    Value vector =
        access.indices.size() > batches ? access.indices.pop_back_val() : zero;
    access.indices.append(
        {bits.with<arith::DivUIOp>(k, PrepareVectorsOp::tileK), zero,
         bits.with<arith::DivUIOp>(vector, PrepareVectorsOp::tileVectors),
         zero});
    access.buffer = view.getImage();
  }
  return access;
}

std::array<AffineExpr, 2> LaneAccess::getPosition(const OperandRead &operand,
                                                  int64_t index, int64_t run) {
  AffineExpr row =
      getTileIndex(operand.outer, laneExpr, b.getAffineConstantExpr(index));
  // Subgroups that are left without vectors to convert load the first again.
  int64_t rows =
      vector::TransferReadOp(operand.read).getVectorType().getDimSize(0);
  if (operand.isConverted && (index + 1) * operand.outer.getLanes() > rows)
    row = row % rows;
  return {row, getTileIndex(operand.inner, laneExpr,
                            b.getAffineConstantExpr(run * operand.inner.run))};
}

VectorType LaneAccess::getLoadType(int64_t bytes) {
  int64_t wordBytes = std::min<int64_t>(bytes, 4);
  return VectorType::get(bytes / wordBytes, b.getIntegerType(8 * wordBytes));
}

/// Loads `bytes`, as a vector of integers.
Value LaneAccess::load(const OperandRead &operand,
                       ArrayRef<AffineExpr> position, int64_t bytes,
                       int64_t alignment, bool streaming, RowCheck check) {
  vector::TransferReadOp read = operand.read;
  Access access =
      locate(read, position.take_back(read.getTransferRank()), check);
  // The batch index is the same in all lanes of a product, but not in a kernel
  // where each thread takes a block.
  int64_t rank = static_cast<int64_t>(access.indices.size());
  int64_t varying = read.getTransferRank() == 1 ||
                            operand.buffer.getDefiningOp<ViewGroupedOp>()
                        ? rank
                    : operand.getSwizzle() || read.isBroadcastDim(0) ? 1
                                                                     : 2;
  bool coherent = context.isOverlapped && !operand.isMatrix &&
                  !isSharedMemory(access.buffer);
  // Any code is finite, so past K it meets the vector's zeros harmlessly, and
  // past M its sum is dropped. Only scales must be padded.
  bool unpadded =
      operand.isMatrix && operand.blockElements > 1 && access.isInside;
  if (operand.isMatrix && context.needsMatrix) {
    unpadded |= !access.isInside;
    access.isInside = both(read.getLoc(), access.isInside, context.needsMatrix);
  }
  return LoadOp::create(b, read.getLoc(), getLoadType(bytes), access.buffer,
                        access.indices, access.isInside, alignment, streaming,
                        coherent, unpadded, rank - varying);
}

Value LaneAccess::loadRun(const OperandRead &operand, int64_t index,
                          int64_t run) {
  MemRefType buffer = operand.buffer.getType();
  int64_t elementBytes = getElementBytes(buffer),
          widest = context.chip.limits.maxLoadBytes;

  // A piece is loaded whole or not at all, so it must not span a row's end.
  int64_t bytes = operand.getWidestPiece(operand.inner.run, widest),
          alignment = elementBytes;
  if (int64_t known =
          isSharedMemory(operand.buffer) ? 16 : operand.getKnownAlignment())
    alignment = bytes = std::max(elementBytes, std::gcd(bytes, known));
  else if (ShapedType::isDynamic(buffer.getShape().back()))
    bytes = std::gcd(bytes, operand.blockElements * elementBytes);
  // A narrow load must go through L1, unless the lanes together use its whole
  // 32-byte sector. Other loads stream: their lines are evicted from L2 first,
  // which keeps the vectors and the kernel's code there.
  constexpr int64_t sectorBytes = 32;
  bool takesSectors = !operand.getSwizzle() &&
                      alignment == operand.inner.run * elementBytes &&
                      alignment * operand.inner.getLanes() >= sectorBytes;
  bool streaming = operand.isStreamed && (alignment == widest || takesSectors);

  auto [row, column] = getPosition(operand, index, run);
  SmallVector<Value> pieces;
  for (int64_t start = 0; start < operand.inner.run;
       start += bytes / elementBytes)
    pieces.push_back(
        load(operand, {row, column + start}, bytes, alignment, streaming));
  return BitBuilder(operand.read->getLoc(), b).concatenate(pieces);
}

static Value toByteVector(BitBuilder &b, Value word) {
  return b.reinterpret(arith::TruncIOp::create(b, b.getI8Type(), word),
                       b.getI8Type());
}

// These two repeat their loads for each scale, and leave it to CSE to keep one.

Value LaneAccess::loadFromRow(const OperandRead &operand, int64_t index,
                              int64_t run, int64_t bytes) {
  auto [row, column] = getPosition(operand, index, 0);
  int64_t words = bytes / 4;
  Value loaded =
      load(operand, {row, b.getAffineConstantExpr(run / words * bytes)}, bytes,
           bytes);
  Value bit = atLane(loaded.getLoc(), column * 8);
  BitBuilder bits(loaded.getLoc(), b);
  return toByteVector(
      bits, arith::ShRUIOp::create(
                bits, bits.extract(loaded, run % words),
                arith::IndexCastOp::create(bits, b.getI32Type(), bit)));
}

Value LaneAccess::loadFromSquare(const OperandRead &operand, int64_t index,
                                 int64_t run) {
  Value loaded =
      load(operand, getPosition(operand, index & ~1, run & ~1), 4, 4);
  // The rest of the word may be padding.
  Value isInside =
      locate(operand.read, getPosition(operand, index, run)).isInside;
  BitBuilder bits(loaded.getLoc(), b);
  Value word =
      bits.shiftRight(bits.extract(loaded, 0), 8 * (index % 2 + 2 * (run % 2)));
  if (isInside)
    word = arith::SelectOp::create(bits, isInside, word,
                                   bits.integer(word.getType(), 0));
  return toByteVector(bits, word);
}

Value LaneAccess::buildFragment(const OperandRead &operand, Type element,
                                function_ref<Value(int64_t, int64_t)> getRun) {
  vector::TransferReadOp read = operand.read;
  Location loc = read.getLoc();
  VectorType tile = read.getVectorType();
  int64_t count =
      llvm::divideCeilSigned(tile.getDimSize(0), operand.outer.getLanes());
  int64_t runs = tile.getDimSize(1) / operand.inner.getSpan();
  int64_t length = operand.inner.run * tile.getElementTypeBitWidth() /
                   element.getIntOrFloatBitWidth();

  Value fragment = ub::PoisonOp::create(
      b, loc, VectorType::get({count, runs, length}, element));
  for (int64_t index : llvm::seq(count))
    for (int64_t run : llvm::seq(runs)) {
      Value values = vector::BitCastOp::create(
          b, loc, VectorType::get(length, element), getRun(index, run));
      fragment = vector::InsertOp::create(b, loc, values, fragment,
                                          ArrayRef<int64_t>{index, run});
    }
  return fragment;
}

Value LaneAccess::loadFragment(const OperandRead &operand, Type element) {
  b.setInsertionPoint(operand.read);
  llvm::SaveAndRestore reader(lane, getLaneOf(operand));
  LoadPlan plan = operand.planLoads(context.chip);
  if (operand.getKnownAlignment() < plan.bytes)
    plan.kind = LoadPlan::Runs;
  return buildFragment(operand, element, [&](int64_t index, int64_t run) {
    if (plan.kind == LoadPlan::Row)
      return loadFromRow(operand, index, run, plan.bytes);
    if (plan.kind == LoadPlan::Square)
      return loadFromSquare(operand, index, run);
    return loadRun(operand, index, run);
  });
}

void LaneAccess::lowerBlockRead(const OperandRead &operand) {
  vector::TransferReadOp read = operand.read;
  b.setInsertionPoint(read);
  b.replaceOpWithNewOp<vector::BitCastOp>(read, read.getType(),
                                          loadRun(operand, 0, 0));
}

void LaneAccess::lowerBlockWrite(vector::TransferWriteOp write) {
  b.setInsertionPoint(write);
  Access access = locate(write, b.getAffineConstantExpr(0));
  // A buffer that we allocated is aligned, and its rows are whole blocks.
  VectorType type = write.getVectorType();
  int64_t alignment = getElementBytes(type);
  if (access.buffer.getDefiningOp<memref::AllocOp>())
    alignment = std::gcd(alignment * type.getNumElements(), int64_t{16});
  b.replaceOpWithNewOp<vector::StoreOp>(
      write, write.getVector(), access.buffer, access.indices,
      /*nontemporal=*/false, llvm::MaybeAlign(alignment));
}
