//===- DistributeVectors.h - Vectors as lane fragments ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_TRANSFORMS_DISTRIBUTEVECTORS_H
#define FP4_LIB_DIALECT_TRANSFORMS_DISTRIBUTEVECTORS_H

#include "fp4/Target/Chip.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fp4 {

/// Replaces the reads, contractions and writes of whole subgroups in `kernel`
/// by the share of `lane`.
LogicalResult distributeVectors(gpu::LaunchOp kernel, Value lane,
                                const Chip &chip);

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_TRANSFORMS_DISTRIBUTEVECTORS_H
