//===- CostModel.h - Schedules for many vectors -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_SCHEDULE_COSTMODEL_H
#define FP4_LIB_TRANSFORMS_SCHEDULE_COSTMODEL_H

#include "Resources.h"

namespace mlir::fp4 {

/// Whether the atom multiplies tiles of rows by tiles of vectors. The estimate
/// for any other is only that of memory.
bool usesTiles(const Schedule &schedule);

/// Each issues the instructions of a part of a multiprocessor's subgroups.
inline constexpr int64_t schedulers = 4;

inline double real(int64_t value) { return static_cast<double>(value); }

/// Close to the largest of `times`. Units that are all busy get in each other's
/// way, less so the higher `power` is.
double overlap(ArrayRef<double> times, double power);

/// With its share of a scale.
double getBytesPerElement(Format format);

/// The time of a whole call: the product, and the kernels before and after it.
/// Extents that are dynamic count as those of a typical layer.
double estimateNanoseconds(const Schedule &schedule, const Problem &problem,
                           const Chip &chip, int64_t multiprocessors);

/// The schedules worth estimating in which a workgroup's subgroups share each
/// step of its vectors. All of them fit the chip.
SmallVector<Schedule> listSharedSchedules(MLIRContext *context,
                                          const Problem &problem,
                                          const Chip &chip,
                                          bool grouped = false);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_SCHEDULE_COSTMODEL_H
