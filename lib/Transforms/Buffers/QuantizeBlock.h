//===- QuantizeBlock.h - The arithmetic of fp4.quantize ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_QUANTIZEBLOCK_H
#define FP4_LIB_TRANSFORMS_BUFFERS_QUANTIZEBLOCK_H

#include "Support/BitBuilder.h"
#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4 {

struct QuantizedBlock {
  Value bytes, scale;
};

/// `values` is a vector of one block.
QuantizedBlock quantizeMXFP4(BitBuilder &b, Value values, ScaleRule rule);
/// `globalScale` may be null, for 1.
QuantizedBlock quantizeNVFP4(BitBuilder &b, Value values, Value globalScale);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_BUFFERS_QUANTIZEBLOCK_H
