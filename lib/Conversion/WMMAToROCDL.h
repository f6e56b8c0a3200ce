//===- WMMAToROCDL.h - AMD's matrix unit for 32 lanes -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_WMMATOROCDL_H
#define FP4_LIB_CONVERSION_WMMATOROCDL_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fp4 {

/// Lowers the WMMA on 16-bit elements, and the scaled one.
void populateWMMAPatterns(RewritePatternSet &patterns);

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_WMMATOROCDL_H
