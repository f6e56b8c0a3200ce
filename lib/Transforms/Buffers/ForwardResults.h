//===- ForwardResults.h - Epilogues that finish their results ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_FORWARDRESULTS_H
#define FP4_LIB_TRANSFORMS_BUFFERS_FORWARDRESULTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// Moves each elementwise op on a static view of an epilogue's result into that
/// epilogue, whose threads then store where the op did.
void forwardResults(func::FuncOp function);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_BUFFERS_FORWARDRESULTS_H
