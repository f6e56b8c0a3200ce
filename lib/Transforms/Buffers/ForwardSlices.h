//===- ForwardSlices.h - Slices finished by their product's kernel -*- C++
//-*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_FORWARDSLICES_H
#define FP4_LIB_TRANSFORMS_BUFFERS_FORWARDSLICES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// Moves each elementwise op on a slice of a product's rows into the product's
/// epilogue, under the condition that the row is in the slice. It works on
/// buffers, as no op on tensors writes only some of its iterations.
void forwardSlices(func::FuncOp function);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_BUFFERS_FORWARDSLICES_H
