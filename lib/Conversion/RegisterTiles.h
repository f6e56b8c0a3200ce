//===- RegisterTiles.h - The inner loops of a CPU ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_REGISTERTILES_H
#define FP4_LIB_CONVERSION_REGISTERTILES_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fp4 {

/// Lowers a `linalg.matmul` of f32 panels to outer products, whose sums stay in
/// `rows` pairs of SIMD registers of `lanes` elements each. Every tile adds in
/// the same order.
void populateRegisterTilePatterns(RewritePatternSet &patterns, int64_t rows,
                                  int64_t lanes);

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_REGISTERTILES_H
