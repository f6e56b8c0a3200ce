//===- JoinLaunches.h - One grid for several kernels ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_JOINLAUNCHES_H
#define FP4_LIB_TRANSFORMS_LANES_JOINLAUNCHES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fp4 {

/// Replaces `launches`, which are independent and have the same threads, by one
/// whose workgroups each run one of them. They overlay their shared memory.
gpu::LaunchOp joinLaunches(ArrayRef<gpu::LaunchOp> launches);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_LANES_JOINLAUNCHES_H
