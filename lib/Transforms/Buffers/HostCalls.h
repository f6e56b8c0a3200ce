//===- HostCalls.h - Calls from the host's code -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_HOSTCALLS_H
#define FP4_LIB_TRANSFORMS_BUFFERS_HOSTCALLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// A caller's buffer: rows are contiguous, and outer strides are free.
MemRefType getBufferType(func::FuncOp function, RankedTensorType type);

/// Makes the calls of `function` pass buffers, the results' last. It is still
/// on tensors, and states its results' sizes.
LogicalResult bufferizeCalls(func::FuncOp function);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_BUFFERS_HOSTCALLS_H
