//===- Expansions.h - The expansion of each family of atoms -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_ATOMS_EXPANSIONS_H
#define FP4_LIB_TRANSFORMS_ATOMS_EXPANSIONS_H

#include "Support/BitBuilder.h"
#include "Target/Chip.h"
#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4 {

/// What replaces a contraction.
struct Expansion {
  Value sums;
  /// Unfinished sums are left times 2^-shrink.
  int shrink = 0;
};

/// The atoms in which each lane multiplies on its own.
Expansion expandIntegerDots(BitBuilder &b, LaneContractOp op);
Expansion expandHalfDots(BitBuilder &b, LaneContractOp op);
Expansion expandFloatDots(BitBuilder &b, LaneContractOp op, const Chip &chip);
Expansion expandSimdDots(BitBuilder &b, LaneContractOp op);

/// Instructions that multiply scaled 16-bit elements.
Expansion expandDecodedTiles(BitBuilder &b, LaneContractOp op,
                             const Chip &chip);

/// Instructions that take codes and scales as they are.
Expansion expandScaledTiles(BitBuilder &b, LaneContractOp op);

/// Asynchronous instructions that read their vectors in shared memory.
Expansion expandSharedTiles(BitBuilder &b, SharedContractOp op,
                            const Chip &chip);
/// The stores with which a subgroup fills its part of their stage.
void expandConversion(BitBuilder &b, ConvertToStageOp op, const Chip &chip);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_ATOMS_EXPANSIONS_H
