//===- StorageLayout.h - Swizzles as digits ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every layout splits the row and the column into digits and permutes them.
// Rows, columns and offsets here count bytes.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_IR_STORAGELAYOUT_H
#define FP4_LIB_DIALECT_IR_STORAGELAYOUT_H

#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4 {

struct StorageLayout {
  /// `index / unit % radix` of a row or a column.
  struct Digit {
    bool isRow;
    int64_t unit, radix;
  };

  static StorageLayout get(Layout layout);

  /// A matrix's bytes, with padding.
  AffineExpr getSize(AffineExpr rows, AffineExpr columns) const;
  /// Columns that are adjacent in storage.
  int64_t getRun() const {
    return digits.back().isRow ? 1 : digits.back().radix;
  }

  /// The offset of an element, in a matrix with so many `columns`.
  Value getOffset(OpBuilder &b, Location loc, Value row, Value column,
                  Value columns) const;
  /// The row and the column at `offset`, which may be those of padding.
  std::pair<Value, Value> getPosition(OpBuilder &b, Location loc, Value offset,
                                      Value columns) const;
  /// The offset of an element of the first tile.
  int64_t getOffsetInTile(int64_t row, int64_t column) const;

  /// Storage is a row-major array of tiles, each laid out by `digits`.
  int64_t tileRows, tileColumns;
  SmallVector<Digit, 4> digits;
  /// A matrix has a multiple of so many rows and columns, if need be by
  /// padding.
  int64_t rowMultiple, columnMultiple;
  /// Layouts of codes have no padding.
  bool holdsCodes;
};

/// The elements that store one matrix of `sizes`, which may start with a batch.
OpFoldResult getStorageSize(OpBuilder &b, Location loc, Layout layout,
                            Type element, ArrayRef<OpFoldResult> sizes);

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_IR_STORAGELAYOUT_H
