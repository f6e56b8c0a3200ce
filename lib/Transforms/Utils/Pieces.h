//===- Pieces.h - f16 values as two bf16 pieces -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_PIECES_H
#define FP4_LIB_TRANSFORMS_UTILS_PIECES_H

#include "Support/BitBuilder.h"

namespace mlir::fp4 {

/// Vectors of `element` that add up to the 16-bit `values` exactly: the values
/// themselves, or two bf16 that hold an f16's 11 bits as 8 and 3.
SmallVector<Value, 2> splitIntoPieces(BitBuilder &b, Value values,
                                      Type element);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_PIECES_H
