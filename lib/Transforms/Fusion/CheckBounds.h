//===- CheckBounds.h - No read leaves its tensor ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_FUSION_CHECKBOUNDS_H
#define FP4_LIB_TRANSFORMS_FUSION_CHECKBOUNDS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// Keeps each indexing map, slice and `tensor.extract` of `function` inside its
/// tensor. Static extents decide that at once, and dynamic ones get an
/// `fp4.check_size`. An index that the host cannot foresee, such as one read
/// from a tensor, is clamped in the kernel, and the floats read become NaN.
LogicalResult checkBounds(func::FuncOp function);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_FUSION_CHECKBOUNDS_H
