//===- Passes.h - Conversions to LLVM and NVVM ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_PASSES_H
#define FP4_LIB_CONVERSION_PASSES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fp4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Conversion/Passes.h.inc"

/// The symbol of the `fp4_entry` that runs the function called `name`. It is a
/// C identifier: any other byte of `name` becomes `_` and two hex digits.
std::string getEntrySymbol(StringRef name);

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_PASSES_H
