//===- Passes.h - Raising and decomposition ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_TRANSFORMS_PASSES_H
#define FP4_DIALECT_TRANSFORMS_PASSES_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fp4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fp4/Dialect/Transforms/Passes.h.inc"

/// Rewrites block-scaled products in `linalg` and TOSA as fp4 ops. The reason
/// for leaving one is a match failure.
void populateRaisePatterns(RewritePatternSet &patterns);

/// Rewrites the fp4 ops on tensors as `linalg`: a product as one generic. Some
/// leave `fp4.from_bytes` and `fp4.to_bytes`, which the patterns then rewrite.
void populateDecomposePatterns(RewritePatternSet &patterns);

/// Lets one-shot bufferization handle the products, `fp4.from_bytes` and
/// `fp4.unswizzle`.
void registerBufferizableOpInterfaceExternalModels(DialectRegistry &registry);

} // namespace mlir::fp4

#endif // FP4_DIALECT_TRANSFORMS_PASSES_H
