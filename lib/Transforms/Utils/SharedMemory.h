//===- SharedMemory.h - Sizes in shared memory ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_SHAREDMEMORY_H
#define FP4_LIB_TRANSFORMS_UTILS_SHAREDMEMORY_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fp4 {

bool isSharedMemory(Value buffer);

/// Widens the `... x vectors x rows x parts` in which subgroups' sums meet, so
/// that the lanes which hold a tile of them find different banks.
void padSums(MutableArrayRef<int64_t> shape);

/// The bytes of a static array in shared memory, padded to align the next.
int64_t getSharedBytes(Value memory);

/// Whether the chip has room for the shared memory of `launch`; else an error.
LogicalResult verifySharedMemory(gpu::LaunchOp launch);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_SHAREDMEMORY_H
