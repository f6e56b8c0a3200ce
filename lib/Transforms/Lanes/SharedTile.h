//===- SharedTile.h - An operand's way through shared memory ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_SHAREDTILE_H
#define FP4_LIB_TRANSFORMS_LANES_SHAREDTILE_H

#include "LaneAccess.h"

namespace mlir::fp4 {

/// One step of an operand, which a subgroup or a group of them loads into a
/// ring in whole lines, and reads back in the atom's layout.
///
/// The tile is cut into pieces, numbered row by row. Lanes load consecutive
/// pieces into consecutive places, which is all that some chips can do.
class SharedTile : LaneAccess {
public:
  /// `operand` must be staged.
  SharedTile(const LaneContext &context, const OperandRead &operand);

  // These build at the fill and at the read, and use the ring's first stage.
  void startLoads();
  Value readFragment(Type element);

private:
  /// The threads that load the tile, and its pieces with their padding.
  int64_t getThreads() const;
  int64_t getPieces() const;
  AffineExpr getPiece(std::array<AffineExpr, 2> position) const;
  RowCheck chooseRowCheck(int64_t lastPiece);
  Value swizzle(AffineExpr piece);
  Value getPlace(Value place, int64_t offset);

  OperandRead operand;
  FillStageOp fill;
  int64_t pieceBytes, pieceElements, rows, piecesPerRow;
  /// A piece's place is its number, with the second bit of each pair flipped if
  /// the first is set.
  SmallVector<std::pair<int64_t, int64_t>> flips;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_LANES_SHAREDTILE_H
