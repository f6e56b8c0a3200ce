//===- Heuristics.h - Default schedules -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_SCHEDULE_HEURISTICS_H
#define FP4_LIB_TRANSFORMS_SCHEDULE_HEURISTICS_H

#include "Target/Chip.h"
#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4 {

struct Choice {
  ScheduleAttr schedule;
  SmallVector<std::string> reasons;
};

/// A schedule from the shape of `op` and the capabilities of `chip`.
Choice chooseSchedule(ScaledMatvecOp op, const Chip &chip,
                      int64_t multiprocessors);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_SCHEDULE_HEURISTICS_H
