//===- StorageLayout.cpp - Swizzles as digits -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StorageLayout.h"

#include "Support/BitBuilder.h"

using namespace mlir;
using namespace mlir::fp4;

StorageLayout StorageLayout::get(Layout layout) {
  auto row = [](int64_t unit, int64_t radix) {
    return Digit{true, unit, radix};
  };
  auto column = [](int64_t unit, int64_t radix) {
    return Digit{false, unit, radix};
  };
  switch (layout) {
  case Layout::Blocked128x4:
    return {128, 4, {row(1, 32), row(32, 4), column(1, 4)}, 128, 4, false};
  case Layout::AITERScales:
    return {32,  8, {column(1, 4), row(1, 16), column(4, 2), row(16, 2)},
            256, 8, false};
  case Layout::AITERCodes:
    return {16, 16, {row(1, 16), column(1, 16)}, 16, 32, true};
  }
  llvm_unreachable("unknown layout");
}

AffineExpr StorageLayout::getSize(AffineExpr rows, AffineExpr columns) const {
  return rows.ceilDiv(rowMultiple) * columns.ceilDiv(columnMultiple) *
         (rowMultiple * columnMultiple);
}

// Indices are never negative, and unsigned division by a power of two is a
// shift.

static Value countTiles(BitBuilder &b, Value columns, int64_t tileColumns) {
  return b.with<arith::DivUIOp>(b.with<arith::AddIOp>(columns, tileColumns - 1),
                                tileColumns);
}

Value StorageLayout::getOffset(OpBuilder &builder, Location loc, Value row,
                               Value column, Value columns) const {
  BitBuilder b(loc, builder);
  Value rowTile = b.with<arith::DivUIOp>(row, tileRows);
  Value offset = b.createOrFold<arith::MulIOp>(
      rowTile, countTiles(b, columns, tileColumns));
  offset = b.with<arith::MulIOp>(offset, tileRows * tileColumns);
  // The two shares stay apart, as a loop changes only one of them.
  Value columnShare = b.with<arith::MulIOp>(
      b.with<arith::DivUIOp>(column, tileColumns), tileRows * tileColumns);
  int64_t weight = 1;
  for (Digit digit : llvm::reverse(digits)) {
    Value value =
        b.with<arith::DivUIOp>(digit.isRow ? row : column, digit.unit);
    value = b.with<arith::MulIOp>(b.with<arith::RemUIOp>(value, digit.radix),
                                  weight);
    Value &share = digit.isRow ? offset : columnShare;
    share = b.createOrFold<arith::AddIOp>(share, value);
    weight *= digit.radix;
  }
  return b.createOrFold<arith::AddIOp>(offset, columnShare);
}

std::pair<Value, Value> StorageLayout::getPosition(OpBuilder &builder,
                                                   Location loc, Value offset,
                                                   Value columns) const {
  BitBuilder b(loc, builder);
  Value tile = b.with<arith::DivUIOp>(offset, tileRows * tileColumns);
  // A matrix without columns has no offsets, but the division may be hoisted.
  Value tiles = b.with<arith::MaxUIOp>(countTiles(b, columns, tileColumns), 1);
  Value row =
      b.with<arith::MulIOp>(arith::DivUIOp::create(b, tile, tiles), tileRows);
  Value column = b.with<arith::MulIOp>(arith::RemUIOp::create(b, tile, tiles),
                                       tileColumns);
  for (Digit digit : llvm::reverse(digits)) {
    Value value = b.with<arith::MulIOp>(
        b.with<arith::RemUIOp>(offset, digit.radix), digit.unit);
    Value &index = digit.isRow ? row : column;
    index = arith::AddIOp::create(b, index, value);
    offset = b.with<arith::DivUIOp>(offset, digit.radix);
  }
  return {row, column};
}

int64_t StorageLayout::getOffsetInTile(int64_t row, int64_t column) const {
  int64_t offset = 0;
  for (Digit digit : digits)
    offset = offset * digit.radix +
             (digit.isRow ? row : column) / digit.unit % digit.radix;
  return offset;
}
