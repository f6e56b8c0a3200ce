//===- WarpgroupsToNVVM.h - Hopper's wgmma and mbarriers --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_WARPGROUPSTONVVM_H
#define FP4_LIB_CONVERSION_WARPGROUPSTONVVM_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::fp4 {

/// Lowers the asynchronous multiplications, and the stages that feed them.
void populateWarpgroupPatterns(RewritePatternSet &patterns);

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_WARPGROUPSTONVVM_H
