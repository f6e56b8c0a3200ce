//===- Elements.h - Single elements of linalg ops ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_ELEMENTS_H
#define FP4_LIB_TRANSFORMS_UTILS_ELEMENTS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fp4 {

/// The element of `operand` that its `linalg` op reads in the iteration
/// `loops`.
Value readOperand(OpBuilder &b, OpOperand &operand,
                  ArrayRef<OpFoldResult> loops);

/// Copies the body of `op` for the iteration `loops`, and returns what it
/// yields. `outputs` are the values of its outputs so far. `read` may give an
/// input's element, and else returns null.
SmallVector<Value> inlineBody(OpBuilder &b, linalg::LinalgOp op,
                              ArrayRef<OpFoldResult> loops, ValueRange outputs,
                              function_ref<Value(OpOperand &)> read = nullptr);

/// One element of a tensor of indices. If an elementwise op makes the tensor,
/// it is computed here, which spares that op's kernel.
Value computeIndexElement(OpBuilder &b, Location loc, Value tensor,
                          SmallVector<Value> indices);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_ELEMENTS_H
