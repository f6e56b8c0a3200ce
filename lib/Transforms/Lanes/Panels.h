//===- Panels.h - Steps that are decoded into memory ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_PANELS_H
#define FP4_LIB_TRANSFORMS_LANES_PANELS_H

#include "LaneAccess.h"

namespace mlir::fp4 {

/// Replaces each product of the kernel whose atom uses panels, from its reads
/// to the write of its sums.
LogicalResult multiplyInPanels(const LaneContext &context);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_LANES_PANELS_H
