//===- CallerBuffers.h - Views of arguments and results ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_CALLERBUFFERS_H
#define FP4_LIB_TRANSFORMS_UTILS_CALLERBUFFERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// Replaces reshapes, broadcasts and transposes of arguments by views of their
/// buffers. The arguments are `bufferization.to_tensor` ops.
void viewArguments(func::FuncOp function);

/// The tensor below those reshapes of `result` that `reshapeResult` undoes.
Value skipReshapes(Value result);

/// Replaces `result` by that tensor, and `buffer` by a buffer of its shape,
/// built at `b`. If that may be a temporary, it is copied out just before
/// `end`, which then becomes the copy.
void reshapeResult(OpBuilder &b, Value &result, Value &buffer, Operation *&end);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_CALLERBUFFERS_H
