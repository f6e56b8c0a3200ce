//===- WorkgroupTiling.h - A product's tiles --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_TILING_WORKGROUPTILING_H
#define FP4_LIB_TRANSFORMS_TILING_WORKGROUPTILING_H

#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4 {

/// How workgroups share the loops of a scheduled product, less that over
/// blocks.
struct WorkgroupTiling {
  /// Builds a size that only the launch can know at `b`'s insertion point.
  WorkgroupTiling(OpBuilder &b, ScaledMatvecOp op);

  SmallVector<OpFoldResult> sizes;
  SmallVector<Attribute> mapping;
};

/// Puts the `scf.forall` over `workgroups` in a kernel with the schedule and
/// the promises of `op`, which is one of its products.
KernelOp createKernel(RewriterBase &rewriter, Operation *workgroups,
                      ScaledMatvecOp op);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_TILING_WORKGROUPTILING_H
