//===- Heuristics.h - Default schedules -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_SCHEDULE_HEURISTICS_H
#define FP4_LIB_TRANSFORMS_SCHEDULE_HEURISTICS_H

#include "Dialect/IR/Schedule.h"
#include "Problem.h"
#include "Target/Chip.h"

namespace mlir::fp4 {

struct Choice {
  Schedule schedule;
  SmallVector<std::string> reasons;
  /// Whether the product takes a few waits for memory, which is less than the
  /// further launch that larger tiles would need.
  bool isBoundByLatency = false;
};

/// A schedule from the shape of `problem` and the capabilities of `chip`.
Choice chooseSchedule(MLIRContext *context, const Problem &problem,
                      const Chip &chip, int64_t multiprocessors);

/// Whether `other` takes at most `tolerance` times as long for `problem` as its
/// own schedule would.
bool isGoodEnough(const Schedule &other, const Problem &problem,
                  const Chip &chip, int64_t multiprocessors, double tolerance);

/// The one of `schedules` with the least estimate, if there is any.
std::optional<Choice> chooseFastest(ArrayRef<Schedule> schedules,
                                    const Problem &problem, const Chip &chip,
                                    int64_t multiprocessors);

/// The part of `chooseSchedule` in which each subgroup loads its own vectors.
Choice chooseForFewVectors(MLIRContext *context, const Problem &problem,
                           const Chip &chip, int64_t multiprocessors);

/// The part of `chooseSchedule` for a workgroup of one thread.
Choice chooseForCPU(MLIRContext *context, const Problem &problem,
                    const Chip &chip);

/// Whether some experts are sure to be chosen several times.
bool hasRepeats(const Problem &problem);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_SCHEDULE_HEURISTICS_H
