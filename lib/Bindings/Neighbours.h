//===- Neighbours.h - Schedules near a given one ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_BINDINGS_NEIGHBOURS_H
#define FP4_LIB_BINDINGS_NEIGHBOURS_H

#include "Transforms/Schedule/Resources.h"

namespace mlir::fp4 {

/// The schedules that the tuner tries after `start`, which all fit the problem
/// and the chip. The likeliest gains come first, in case the time runs out.
/// `atomic` would change results, so it is never turned on.
SetVector<ScheduleAttr> findNeighbours(const Schedule &start,
                                       const Problem &problem, const Chip &chip,
                                       int64_t multiprocessors);

} // namespace mlir::fp4

#endif // FP4_LIB_BINDINGS_NEIGHBOURS_H
