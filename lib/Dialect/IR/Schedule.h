//===- Schedule.h - A schedule that can be edited ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_IR_SCHEDULE_H
#define FP4_LIB_DIALECT_IR_SCHEDULE_H

#include "AtomTable.h"

namespace mlir::fp4 {

/// The parameters of `#fp4.schedule`, which documents them.
struct Schedule {
  Schedule() = default;
  explicit Schedule(ScheduleAttr attribute);
  /// The smallest schedule of `atom`: one subgroup, and one tile a step.
  explicit Schedule(AtomAttr atom);

  ScheduleAttr toAttribute() const;
  /// The attribute's verifier.
  LogicalResult verify(function_ref<InFlightDiagnostic()> emitError) const;
  /// Whether it verifies. This reports nothing.
  bool isValid() const;

  const AtomInfo &getAtomInfo() const { return describe(atom.getKind()); }
  int64_t getSubgroups() const {
    return rowSubgroups * kSubgroups * vectorSubgroups;
  }
  /// Whether the kernels of the two could share a launch.
  bool hasWorkgroupsOf(const Schedule &other) const {
    return getThreads() == other.getThreads() && resident == other.resident;
  }
  int64_t getThreads() const { return getSubgroups() * atom.getSubgroupSize(); }
  int64_t getSubgroupVectors() const { return vectors / vectorSubgroups; }
  /// Whether a kernel before writes the vectors' image to a workspace.
  bool hasImage() const {
    return getAtomInfo().readsSharedMemory() && !convertVectors;
  }
  /// The f32 registers in which a lane adds up one product.
  int64_t getSumsPerLane() const;

  AtomAttr atom;
  int64_t vectors = 1, rows = 1, rowSubgroups = 1, kSubgroups = 1;
  int64_t stepRows = 1, stepK = 1, prefetch = 0, resident = 512, splitK = 1;
  bool atomic = false;
  int64_t grid = 0, wave = 0;
  bool stageVector = false, prefetchToShared = false, cacheMatrix = false;
  int64_t vectorSubgroups = 1;
  bool epilogueInRegisters = false, shareVectors = false, groupExperts = false;
  bool convertVectors = false;
};

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_IR_SCHEDULE_H
