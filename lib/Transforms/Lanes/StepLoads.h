//===- StepLoads.h - The loads of a loop's steps ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_STEPLOADS_H
#define FP4_LIB_TRANSFORMS_LANES_STEPLOADS_H

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::fp4 {

/// Builds copies of the loads from global memory in a loop's body, for other
/// steps than the current one. Both ways of prefetching derive from it.
class StepLoads {
public:
  StepLoads(scf::ForOp loop, int64_t depth);

  /// Whether the loads can run early: they depend on the step alone, and their
  /// rings have a stage for each step in flight.
  bool analyze();
  bool empty() const { return slice.empty(); }

protected:
  enum Kinds : uint8_t { Registers = 1, Rings = 2, Images = 4 };

  Value constant(int64_t value);
  Value advance(Value iv, int64_t steps);
  Value isInRange(Value iv);
  /// Ends a group of loads into rings, and waits for all but `pending` groups.
  void await(int64_t pending);
  /// Repeats the barrier that keeps a ring's readers and writers apart.
  void synchronize();

  /// Starts the loads of `kinds` for the step at `iv`, those into rings to
  /// `stage`. Returns the results of those into registers.
  SmallVector<Value> start(unsigned kinds, Value iv, Value stage);
  /// Hints at the step at `iv`, for which no registers are free yet.
  void loadToCache(Value iv);

  /// Maps the loop's arguments, and its loads into registers, for one step.
  IRMapping mapStep(Value iv, ValueRange loaded, ValueRange carried);
  /// Clones an op of the body, and has it read `stage` if it reads a ring.
  Operation *cloneForStage(Operation &op, IRMapping &mapping, Value stage);
  SmallVector<Value> getYielded(const IRMapping &mapping);

  IRRewriter b;
  scf::ForOp loop;
  Location loc;
  int64_t depth;
  SmallVector<LoadOp> registerLoads;
  /// The loads into rings that one step has, and whether any writes zeros.
  int64_t groupSize = 0;
  bool padsRings = false;

private:
  Value restrict(Value inRange, Value maybeCondition, const IRMapping &mapping);

  SetVector<Value> rings;
  /// All the loads and the ops that compute their addresses, in order.
  SetVector<Operation *> slice;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_LANES_STEPLOADS_H
