//===- Passes.h - Rewrites on the way to machine code -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_PEEPHOLES_PASSES_H
#define FP4_LIB_TRANSFORMS_PEEPHOLES_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fp4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Transforms/Peepholes/Passes.h.inc"

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_PEEPHOLES_PASSES_H
