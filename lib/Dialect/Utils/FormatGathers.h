//===- FormatGathers.h - Format ops as generics -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_UTILS_FORMATGATHERS_H
#define FP4_LIB_DIALECT_UTILS_FORMATGATHERS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fp4 {

/// Replaces `fp4.dequantize`, `fp4.swizzle` or `fp4.unswizzle` on tensors by a
/// generic that gathers each element. It reads and writes FP4 as bytes.
void expandFormatOp(RewriterBase &rewriter, Operation *op);

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_UTILS_FORMATGATHERS_H
