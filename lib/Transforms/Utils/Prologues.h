//===- Prologues.h - What computes the vectors of a product -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A prologue is an elementwise generic with no inputs and one output, whose
// body reads by index. Each reduction along a row is an `scf.parallel` at the
// top level of the body, which does not depend on the last index.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_PROLOGUES_H
#define FP4_LIB_TRANSFORMS_UTILS_PROLOGUES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fp4 {

/// The most partial results that the subgroups leave of one reduction of a row.
inline constexpr int64_t maxRowPartials = 16;

/// Whether `op`, on tensors or on buffers, has the form of a prologue.
bool isPrologue(Operation *op);

/// The reductions of `prologue`, in order.
SmallVector<scf::ParallelOp> getReductions(linalg::GenericOp prologue);

/// The prologue that computes `vectors`, perhaps before they are repeated or
/// quantized, if only products need it; or null.
linalg::GenericOp findPrologue(Value vectors);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_PROLOGUES_H
