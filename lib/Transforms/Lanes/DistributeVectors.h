//===- DistributeVectors.h - Vectors as lane fragments ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_DISTRIBUTEVECTORS_H
#define FP4_LIB_TRANSFORMS_LANES_DISTRIBUTEVECTORS_H

#include "LaneAccess.h"

namespace mlir::fp4 {

/// Replaces the vector reads, contractions and writes of a kernel by the share
/// of one lane.
LogicalResult distributeVectors(const LaneContext &context);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_LANES_DISTRIBUTEVECTORS_H
