//===- LaneEpilogue.h - Epilogues on the sums in registers ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_LANEEPILOGUE_H
#define FP4_LIB_TRANSFORMS_LANES_LANEEPILOGUE_H

#include "LaneAccess.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fp4 {

/// The results of `fp4.sum_partials` from which `epilogue` extracts elements.
SetVector<SumPartialsOp> getSums(linalg::GenericOp epilogue);

/// The generics of `kernel` that have any.
SmallVector<linalg::GenericOp> collectRegisterEpilogues(KernelOp kernel);

/// Their outputs to which a lane could store its adjacent rows at once, with
/// the bytes of such a store.
SmallVector<std::pair<OpOperand *, int64_t>> planWideStores(KernelOp kernel);

/// Replaces `epilogue` by a copy of its body for each sum that a lane holds.
/// `fragments` has the lane's part of each of its `getSums`.
void distributeEpilogue(const LaneContext &context, linalg::GenericOp epilogue,
                        const IRMapping &fragments);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_LANES_LANEEPILOGUE_H
