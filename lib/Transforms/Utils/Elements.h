//===- Elements.h - Single elements of linalg ops ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_ELEMENTS_H
#define FP4_LIB_TRANSFORMS_UTILS_ELEMENTS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fp4 {

/// Gives the element of a tensor at some indices.
using ReadFn =
    function_ref<Value(OpBuilder &, Value, ArrayRef<OpFoldResult> indices)>;

/// A `ReadFn` that takes the element from the tensor's memory.
Value extractElement(OpBuilder &b, Value tensor,
                     ArrayRef<OpFoldResult> indices);

/// The element of `operand` that its `linalg` op reads in the iteration
/// `loops`.
Value readOperand(OpBuilder &b, OpOperand &operand,
                  ArrayRef<OpFoldResult> loops, ReadFn read = extractElement);

/// Copies the body of `op` for the iteration `loops`, and returns what it
/// yields. `outputs` are the values of its outputs so far. `read` may give an
/// input's element, and else returns null.
SmallVector<Value> inlineBody(OpBuilder &b, linalg::LinalgOp op,
                              ArrayRef<OpFoldResult> loops, ValueRange outputs,
                              function_ref<Value(OpOperand &)> read = nullptr);

/// Whether `op` is a generic without reductions, each of whose results has an
/// element for each iteration, in order, and does not depend on its `outs`.
bool isElementwiseGeneric(Operation *op);

/// Whether `op` is an elementwise op or a copy that reads a product.
bool isEpilogue(Operation *op);

/// What `tensor` is a copy of, if its rows only repeat or reorder those of that
/// tensor; else `tensor` itself.
Value skipRepeats(Value tensor);

/// What `tensor` is a view of, or `tensor` itself.
Value skipViews(Value tensor);

/// The indices of an element once the `groups` of a tensor's dimensions are
/// merged, and the reverse. `sizes` are those before merging.
SmallVector<OpFoldResult> mergeIndices(OpBuilder &b, Location loc,
                                       ArrayRef<ReassociationIndices> groups,
                                       ArrayRef<OpFoldResult> sizes,
                                       ArrayRef<OpFoldResult> indices);
SmallVector<OpFoldResult> splitIndices(OpBuilder &b, Location loc,
                                       ArrayRef<ReassociationIndices> groups,
                                       ArrayRef<OpFoldResult> sizes,
                                       ArrayRef<OpFoldResult> indices);

bool canComputeElement(Operation *op);

/// One element of the result of a view, a concatenation or an elementwise op,
/// computed from those that `read` gives of its operands.
Value computeElement(OpBuilder &b, Value tensor, ArrayRef<OpFoldResult> indices,
                     ReadFn read);

/// A generic without inputs that fills `empty` with what `read` gives of
/// `tensor`.
Value generate(OpBuilder &b, Value tensor, Value empty, ReadFn read);

/// One element of a tensor of indices. If an elementwise op makes the tensor,
/// it is computed here, which spares that op's kernel.
Value computeIndexElement(OpBuilder &b, Value tensor,
                          ArrayRef<OpFoldResult> indices);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_ELEMENTS_H
