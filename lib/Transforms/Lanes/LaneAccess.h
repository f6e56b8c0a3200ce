//===- LaneAccess.h - A lane's loads and addresses --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_LANEACCESS_H
#define FP4_LIB_TRANSFORMS_LANES_LANEACCESS_H

#include "OperandReads.h"
#include "Target/Chip.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fp4 {

struct LaneContext {
  KernelOp kernel;
  Value subgroup, lane;
  const Chip &chip;
  /// Whether the kernel may start before the one that writes its vectors ends.
  bool isOverlapped;
  /// If there is one, the matrices are read only where it holds.
  Value needsMatrix;
};

/// The value of `digit` in `lane`.
AffineExpr getDigit(LaneDigit digit, AffineExpr lane);

/// The index in a tile of element `element` of `lane`'s fragment.
AffineExpr getTileIndex(DimLayout layout, AffineExpr lane, AffineExpr element);

/// Builds a lane's accesses. Positions are affine functions of the lane.
class LaneAccess {
public:
  explicit LaneAccess(const LaneContext &context)
      : b(context.lane.getContext()), context(context), lane(context.lane) {}

  /// Replaces a thread's transfer of one block by loads, or by a store.
  void lowerBlockRead(const OperandRead &operand);
  void lowerBlockWrite(vector::TransferWriteOp write);

  /// Has a thread's store to an `fp4.view_grouped` look up its row.
  void resolveGrouping(memref::StoreOp store);

protected:
  /// One element of a transfer, in storage.
  struct Access {
    Value buffer;
    SmallVector<Value> indices;
    /// Null if the element is always inside.
    Value isInside;
  };

  /// What keeps an access from passing the last row of its transfer.
  enum class RowCheck : uint8_t {
    Mask,
    /// It then takes some other row of the buffer.
    Clamp,
    None,
  };

  /// The thread's number among the subgroups that load `operand` together.
  Value getSharingThread(const OperandRead &operand);
  /// The lane that `operand`'s layouts go by.
  Value getLaneOf(const OperandRead &operand) {
    return operand.isConverted ? getSharingThread(operand) : lane;
  }

  Value atLane(Location loc, AffineExpr expr);
  Value isBelow(Location loc, Value value, OpFoldResult limit);
  Value both(Location loc, Value maybeFirst, Value second);

  Access locate(VectorTransferOpInterface transfer,
                ArrayRef<AffineExpr> position, RowCheck check = RowCheck::Mask);

  /// Takes `access` through an `fp4.view_grouped`, if its buffer is part of
  /// one.
  void resolveGrouping(Location loc, Access &access);

  /// The lane's `count x runs x length` fragment of `element`s, loaded where
  /// the read stands.
  Value loadFragment(const OperandRead &operand, Type element);

  /// Such a fragment, from the bits of each run.
  Value buildFragment(const OperandRead &operand, Type element,
                      function_ref<Value(int64_t index, int64_t run)> getRun);

  /// The position of the first element of a run of the fragment.
  std::array<AffineExpr, 2> getPosition(const OperandRead &operand,
                                        int64_t index, int64_t run);
  Value loadRun(const OperandRead &operand, int64_t index, int64_t run);
  VectorType getLoadType(int64_t bytes);
  Value load(const OperandRead &operand, ArrayRef<AffineExpr> position,
             int64_t bytes, int64_t alignment, bool streaming = false,
             RowCheck check = RowCheck::Mask);

  IRRewriter b;
  const LaneContext &context;
  /// What `laneExpr` stands for.
  Value lane;
  AffineExpr laneExpr = b.getAffineDimExpr(0);

private:
  /// Takes `access` through the views that it has, down to `root`.
  void resolveViews(Location loc, Access &access, Value root);
  /// Adds `row` to `index`, and returns whether that is below `size`.
  Value addRow(Location loc, Value &index, AffineExpr row, Value size);
  void lookUpRow(Location loc, Access &access, ViewGroupedOp view);

  Value loadFromRow(const OperandRead &operand, int64_t index, int64_t run,
                    int64_t bytes);
  Value loadFromSquare(const OperandRead &operand, int64_t index, int64_t run);
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_LANES_LANEACCESS_H
