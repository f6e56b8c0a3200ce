//===- ArgumentViews.h - Read arguments in place ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_ARGUMENTVIEWS_H
#define FP4_LIB_TRANSFORMS_UTILS_ARGUMENTVIEWS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// Whether `op` is a cast, a reshape or a slice of a tensor. It may be null.
bool isTensorView(Operation *op);

/// Makes a slice of a slice one op. Upstream's bufferization takes cubic time
/// on a chain of them.
void composeSlices(func::FuncOp function);

/// Gives the type of scales to each argument of bytes that is cast to them. To
/// the caller they are the same, and the cast would be a copy.
void retypeScaleArguments(func::FuncOp function);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_ARGUMENTVIEWS_H
