//===- SliceProducts.h - Slices of products ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_FUSION_SLICEPRODUCTS_H
#define FP4_LIB_TRANSFORMS_FUSION_SLICEPRODUCTS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fp4 {

/// Moves slices, strided ones too, from the result of a product or its epilogue
/// to the operands, when nothing else uses that result.
void populateSliceProductsPatterns(RewritePatternSet &patterns);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_FUSION_SLICEPRODUCTS_H
