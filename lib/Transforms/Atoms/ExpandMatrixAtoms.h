//===- ExpandMatrixAtoms.h - Atoms of the matrix unit -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_ATOMS_EXPANDMATRIXATOMS_H
#define FP4_LIB_TRANSFORMS_ATOMS_EXPANDMATRIXATOMS_H

#include "Support/BitBuilder.h"
#include "Target/Chip.h"
#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4 {

/// `mma`, `mma_dot` and `mfma`, which multiply scaled 16-bit elements.
Value expandDecodedTiles(BitBuilder &b, LaneContractOp op, const Chip &chip);

/// `scaled_mfma`, which takes codes and scales as they are.
Value expandScaledTiles(BitBuilder &b, LaneContractOp op);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_ATOMS_EXPANDMATRIXATOMS_H
