//===- BlockScale.h - How fp4.quantize picks a scale ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_UTILS_BLOCKSCALE_H
#define FP4_LIB_DIALECT_UTILS_BLOCKSCALE_H

#include "Support/BitBuilder.h"
#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4 {

struct BlockScale {
  Value scale;
  /// Whether the block holds NaN or an infinity. Its scale is then NaN.
  Value isFaulty;
  /// For NVFP4, the f32 that divides the elements.
  Value divisor;
};

/// `max` is the f32 bits of the block's largest magnitude, as an `i32`.
BlockScale chooseMXFP4Scale(BitBuilder &b, Value max, ScaleRule rule);

/// `globalScale` may be null, for 1.
BlockScale chooseNVFP4Scale(BitBuilder &b, Value max, Value globalScale);

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_UTILS_BLOCKSCALE_H
