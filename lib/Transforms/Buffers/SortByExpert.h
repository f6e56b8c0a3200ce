//===- SortByExpert.h - The kernel of fp4.group_experts ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_SORTBYEXPERT_H
#define FP4_LIB_TRANSFORMS_BUFFERS_SORTBYEXPERT_H

#include "Target/Chip.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fp4 {

/// Builds, before `op`, the loop over the workgroups that do its work.
scf::ForallOp buildSortByExpert(GroupExpertsOp op, const Chip &chip);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_BUFFERS_SORTBYEXPERT_H
