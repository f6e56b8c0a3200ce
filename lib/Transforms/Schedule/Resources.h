//===- Resources.h - What a schedule takes of a chip ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_SCHEDULE_RESOURCES_H
#define FP4_LIB_TRANSFORMS_SCHEDULE_RESOURCES_H

#include "Dialect/IR/Schedule.h"
#include "Problem.h"
#include "Target/Chip.h"

namespace mlir::fp4 {

/// The needs of one workgroup.
struct Resources {
  int64_t getSharedBytes() const {
    return sumBytes + stagedBytes + stages * stepBytes;
  }

  int64_t threads = 0;
  /// Shared memory in which the subgroups' sums meet.
  int64_t sumBytes = 0;
  /// Shared memory for `stage_vector`.
  int64_t stagedBytes = 0;
  /// Shared memory for each of the `stages` steps that it holds.
  int64_t stepBytes = 0, stages = 0;
  /// Registers of a thread that cannot be spilled, and those that it can have.
  int64_t pinnedRegisters = 0, registerBudget = 0;
};

Resources getResources(const Schedule &schedule, const Problem &problem,
                       const Chip &chip);

/// Empty if `chip` can run the schedule, and else "expected ..., found ...".
std::string findObstacle(const Schedule &schedule, const Problem &problem,
                         const Chip &chip);

/// How many workgroups of `sharedBytes` a multiprocessor's shared memory holds.
int64_t countFittingWorkgroups(int64_t sharedBytes, const Chip &chip);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_SCHEDULE_RESOURCES_H
