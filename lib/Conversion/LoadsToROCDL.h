//===- LoadsToROCDL.h - Loads and waits on AMD ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_LOADSTOROCDL_H
#define FP4_LIB_CONVERSION_LOADSTOROCDL_H

#include "Target/Chip.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::fp4 {

/// Settles the order of a kernel's loads, and what its waits are for. It must
/// run before the patterns.
void prepareLoadsForROCDL(gpu::GPUFuncOp kernel, const Chip &chip);

/// Lowers loads to buffer loads, and the waits for them.
void populateROCDLLoadPatterns(RewritePatternSet &patterns, const Chip &chip);

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_LOADSTOROCDL_H
