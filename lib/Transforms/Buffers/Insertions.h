//===- Insertions.h - Slices that are written in place ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_INSERTIONS_H
#define FP4_LIB_TRANSFORMS_BUFFERS_INSERTIONS_H

#include "Support/BitBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// The operand holding the `tensor.empty` that becomes `result`, if any.
OpOperand *findEmptyDestination(Value result);

/// If `result` is an argument with slices inserted, has those written to
/// `buffer`. The argument is copied there first, unless it is that very buffer.
LogicalResult updateInPlace(Value result, BlockArgument buffer);

/// Has each kernel whose result is only inserted write it there itself.
void writeIntoSlices(func::FuncOp function);

/// Makes a call fail if `result` is the very buffer of `argument`.
void checkDistinct(BitBuilder &b, BlockArgument argument, Value result);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_BUFFERS_INSERTIONS_H
