//===- SharedTile.cpp - An operand's way through shared memory ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SharedTile.h"

#include "Support/BitBuilder.h"
#include "Transforms/Utils/Utils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::fp4;

/// Shared memory's 32 banks serve this many pieces of 16 bytes at once. Two
/// pieces that are a multiple of it apart have a bank conflict.
static constexpr int64_t banks = 8;

static int64_t evaluate(AffineExpr expr, int64_t lane) {
  AffineExpr value =
      expr.replaceDims(getAffineConstantExpr(lane, expr.getContext()));
  return cast<AffineConstantExpr>(value).getValue();
}

SharedTile::SharedTile(const LaneContext &context, const OperandRead &read)
    : LaneAccess(context), operand(read), fill(operand.staged.getFill()),
      pieceBytes(fill.getPieceBytes()),
      pieceElements(pieceBytes / getElementBytes(read.buffer.getType())) {
  VectorType tile = operand.read.getVectorType();
  rows = operand.countRingRows();
  piecesPerRow = tile.getDimSize(1) / pieceElements;
  // Lanes either read whole pieces, or each a word of the same one.
  int64_t readers = operand.inner.run < pieceElements ? 4 : 1;
  if (pieceBytes != 16 || !llvm::isPowerOf2_64(piecesPerRow) ||
      (readers > 1 && (operand.inner.getLanes() != readers ||
                       operand.inner.getSpan() != pieceElements)))
    return;

  // An XOR swizzle against bank conflicts. Eight pieces are read together, and
  // they differ in three bits. Each of those that lies above the bank bits is
  // folded into a bank bit that the lanes do not use.
  SmallVector<int64_t> high, spare = {1, 2, 4};
  for (int64_t lane : {1, 2, 4}) {
    int64_t bit =
        evaluate(getPiece(getPosition(operand, 0, 0)), lane * readers);
    llvm::erase(spare, bit);
    if (bit >= banks)
      high.push_back(bit);
  }
  for (auto [from, to] : llvm::zip(high, spare))
    flips.emplace_back(from, to);
}

int64_t SharedTile::getThreads() const {
  return operand.sharers * context.chip.getSubgroupSize();
}

int64_t SharedTile::getPieces() const {
  return llvm::divideCeilSigned(rows * piecesPerRow, getThreads()) *
         getThreads();
}

AffineExpr SharedTile::getPiece(std::array<AffineExpr, 2> position) const {
  return position[0] * (rows > 1 ? piecesPerRow : 0) +
         position[1].floorDiv(pieceElements);
}

/// Its own inverse, so it also gives the piece at a place.
Value SharedTile::swizzle(AffineExpr piece) {
  Value number = atLane(fill.getLoc(), piece), place = number;
  BitBuilder bits(fill.getLoc(), b);
  for (auto [from, to] : flips)
    place = arith::XOrIOp::create(
        bits, place,
        bits.bitAnd(bits.shiftRight(number, llvm::Log2_64(from / to)), to));
  return place;
}

/// The offset is added last, so that it becomes the instruction's immediate.
Value SharedTile::getPlace(Value place, int64_t offset) {
  BitBuilder bits(fill.getLoc(), b);
  Value first = bits.with<arith::MulIOp>(
      bits.with<arith::DivUIOp>(context.subgroup, operand.sharers),
      getPieces());
  return bits.with<arith::AddIOp>(
      bits.createOrFold<arith::AddIOp>(first, place), offset);
}

/// The sums of rows past the end are dropped, so any row may stand in for them.
/// A mask would cost instructions in every step, and its zeros take longer to
/// copy than data does.
SharedTile::RowCheck SharedTile::chooseRowCheck(int64_t lastPiece) {
  // A dynamic K leaves no registers for it. A buffer descriptor masks rows for
  // free, and a lookup has a mask anyway.
  if (operand.read.isDimInBounds(0) ||
      ShapedType::isDynamic(operand.buffer.getType().getShape().back()) ||
      !context.chip.has(Chip::PredicatedLoads) || operand.getSwizzle() ||
      operand.buffer.getDefiningOp<ViewGroupedOp>())
    return RowCheck::Mask;
  // A step's read starts at the first row of its slice.
  int64_t extent = operand.read.getShapedType().getShape().end()[-2];
  return ShapedType::isStatic(extent) && lastPiece / piecesPerRow < extent
             ? RowCheck::None
             : RowCheck::Clamp;
}

void SharedTile::startLoads() {
  b.setInsertionPoint(fill);
  Location loc = operand.read.getLoc();
  int64_t lanes = getThreads();
  Value thread = getSharingThread(operand);
  llvm::SaveAndRestore amongSharers(lane, thread);
  // The bits of a place that do more than add a constant to a position.
  int64_t mixed = llvm::isPowerOf2_64(piecesPerRow * lanes) ? 0 : -1;
  for (auto [from, to] : flips)
    mixed |= from | to;

  for (int64_t first = 0; first < getPieces(); first += lanes) {
    // Here a lane goes by the number of its piece.
    llvm::SaveAndRestore piece(lane, swizzle(laneExpr + (first & mixed)));
    int64_t rest = first & ~mixed;
    AffineExpr row = laneExpr.floorDiv(piecesPerRow) + rest / piecesPerRow;
    AffineExpr column =
        (laneExpr % piecesPerRow + rest % piecesPerRow) * pieceElements;
    // Narrow copies go through L1, since several use each line. The rest bypass
    // it: shared memory leaves too little L1 to keep the vectors anyway.
    bool streaming =
        pieceBytes == 16 && (operand.isStreamed || !operand.isMatrix);
    RowCheck check = chooseRowCheck(first + lanes - 1);
    auto plain =
        load(operand, {row, column}, pieceBytes, pieceBytes, streaming, check)
            .getDefiningOp<LoadOp>();
    Value condition = plain.getCondition();
    // A short ring's spare pieces repeat its last vector.
    bool isShort = rows < operand.read.getVectorType().getDimSize(0) &&
                   check != RowCheck::Mask;
    if (!isShort && first + lanes > rows * piecesPerRow)
      condition = both(loc, condition,
                       isBelow(loc, atLane(loc, row), b.getIndexAttr(rows)));
    LoadToSharedOp::create(
        b, loc, plain.getBuffer(), plain.getIndices(), condition,
        fill.getStages(), arith::ConstantIndexOp::create(b, loc, 0),
        getPlace(thread, first), streaming, plain.getCoherent(),
        /*unpadded=*/false, plain.getUniformDims());
    b.eraseOp(plain);
  }
}

Value SharedTile::readFragment(Type element) {
  b.setInsertionPoint(operand.staged);
  llvm::SaveAndRestore reader(lane, getLaneOf(operand));
  Location loc = operand.read.getLoc();
  int64_t elementBytes = pieceBytes / pieceElements;
  int64_t length = std::min(operand.inner.run, pieceElements),
          bytes = length * elementBytes;

  return buildFragment(operand, element, [&](int64_t index, int64_t run) {
    std::array<AffineExpr, 2> own = getPosition(operand, 0, 0);
    // Lanes that are past the ring's last row start again from its first.
    if ((index + 1) * operand.outer.getLanes() > rows) {
      own[0] = getPosition(operand, index, 0)[0] % rows;
      index = 0;
    }
    SmallVector<Value> parts;
    for (int64_t start = 0; start < operand.inner.run; start += length) {
      auto [row, column] = getPosition(operand, index, run);
      int64_t offset = evaluate(getPiece({row, column + start}), 0);
      int64_t low = flips.empty() ? 0 : offset % banks;
      SmallVector<Value> indices = {
          arith::ConstantIndexOp::create(b, loc, 0),
          getPlace(swizzle(getPiece(own) + low), offset - low),
          atLane(loc, (own[1] % pieceElements +
                       evaluate(column, 0) % pieceElements) *
                          elementBytes)};
      parts.push_back(LoadOp::create(b, loc, getLoadType(bytes),
                                     fill.getStages(), indices, Value(),
                                     bytes));
    }
    return BitBuilder(loc, b).concatenate(parts);
  });
}
