//===- InlinedPrologue.h - A prologue, run where it is read -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_INLINEDPROLOGUE_H
#define FP4_LIB_TRANSFORMS_BUFFERS_INLINEDPROLOGUE_H

#include "Support/BitBuilder.h"
#include "Target/Chip.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fp4 {

/// Computes the elements of a prologue's output in place of loading them.
class InlinedPrologue {
public:
  /// `source` is the output of `op`, or a slice of it. Indices refer to that.
  InlinedPrologue(linalg::GenericOp op, Value source, const Chip &chip)
      : op(op), source(source), chip(chip) {}

  /// The prologue behind `source`, if every reader of its output can run it.
  static linalg::GenericOp find(Value source);

  bool hasReductions() { return !op.getOps<scf::ParallelOp>().empty(); }

  /// Has a workgroup reduce the one row at `row`.
  void reduceRow(BitBuilder &b, ValueRange row);
  /// Has it reduce all rows of the source, of which there are `maxRows` at
  /// most.
  void reduceAll(BitBuilder &b, int64_t maxRows);

  /// `count` elements of `row` from `column` on, which is a multiple of that.
  Value read(BitBuilder &b, ValueRange row, Value column, int64_t count);

private:
  void reduce(BitBuilder &b, int64_t maxRows, ValueRange onlyRow);
  void reduceChunks(BitBuilder &b, scf::ParallelOp loop, ValueRange row,
                    Value slot);
  void prefetchWeights(BitBuilder &b, Value thread);
  SmallVector<Value> resolve(BitBuilder &b, ValueRange row, Value column);
  Value mergePartials(BitBuilder &b, scf::ParallelOp loop, Value start,
                      ValueRange row);
  SmallVector<Value> evaluate(BitBuilder &b, Operation *end, IRMapping &mapping,
                              ValueRange row, Value column, int64_t count);

  linalg::GenericOp op;
  Value source;
  const Chip &chip;
  /// The extents of the rows that the workgroup reduces; empty for one row.
  SmallVector<OpFoldResult> rows;
  /// For each reduction, `rows x subgroups` results in shared memory.
  DenseMap<Operation *, TypedValue<MemRefType>> partials;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_BUFFERS_INLINEDPROLOGUE_H
