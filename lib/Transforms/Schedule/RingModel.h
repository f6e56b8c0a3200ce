//===- RingModel.h - Estimates for subgroups with own rings -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_SCHEDULE_RINGMODEL_H
#define FP4_LIB_TRANSFORMS_SCHEDULE_RINGMODEL_H

#include "Resources.h"

namespace mlir::fp4 {

/// Whether the model covers `schedule`: `mma` for up to 16 vectors, with one
/// step of rows a workgroup, on a static shape in plain layouts.
bool hasRingModel(const Schedule &schedule, const Problem &problem);

/// The time of a whole call, for such a schedule.
double estimateRings(const Schedule &schedule, const Problem &problem,
                     const Chip &chip, int64_t multiprocessors);

/// The schedules worth estimating that have the atom and the vectors of
/// `start`. All of them fit the chip.
SmallVector<Schedule> listRingSchedules(const Schedule &start,
                                        const Problem &problem,
                                        const Chip &chip,
                                        int64_t multiprocessors);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_SCHEDULE_RINGMODEL_H
