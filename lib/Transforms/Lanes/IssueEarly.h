//===- IssueEarly.h - Loads that need not wait ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_ISSUEEARLY_H
#define FP4_LIB_TRANSFORMS_LANES_ISSUEEARLY_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fp4 {

/// Whether `op` loads global memory, into registers or shared memory.
bool isGlobalLoad(Operation *op);

/// Adds to `slice` the ops of `load`'s block that it depends on, then itself.
/// Returns whether they can all run anywhere in the block.
bool collectAddress(Operation *load, SetVector<Operation *> &slice);

/// Moves the loads before the first product's loop above whatever else the
/// kernel waits for: the kernel before it, or the staging of its vectors.
void issueFirstStepsEarly(gpu::LaunchOp kernel);

/// Starts the loads of each thread's first output, such as its bias, before the
/// products. At the end of the kernel nothing would hide their latency.
void issueEpilogueEarly(gpu::LaunchOp kernel);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_LANES_ISSUEEARLY_H
