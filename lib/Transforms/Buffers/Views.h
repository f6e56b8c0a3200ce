//===- Views.h - Views that kernels can read --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_VIEWS_H
#define FP4_LIB_TRANSFORMS_BUFFERS_VIEWS_H

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"

namespace mlir::fp4 {

/// Copies each tensor that kernels load by blocks, but whose buffer would not
/// be contiguous along K. Runs just before bufferization.
void copyStridedRows(Operation *root,
                     const bufferization::BufferizationOptions &options);

/// Replaces each `memref.expand_shape` by explicit strides. Upstream's lowering
/// crashes on a group with several dynamic extents.
void resolveExpansions(Operation *root);

/// Makes two slices of one that has steps and drops some of its unit
/// dimensions. Upstream tells which those are from a memref's strides, without
/// the steps, and crashes when they do not match.
void splitStridedSlices(Operation *root);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_BUFFERS_VIEWS_H
