//===- PairRows.h - Epilogues that need two rows at once --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_FUSION_PAIRROWS_H
#define FP4_LIB_TRANSFORMS_FUSION_PAIRROWS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// Where the ops after a product combine each row with a partner at a fixed
/// distance, replaces it by two sibling products with one epilogue.
void pairRows(func::FuncOp function);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_FUSION_PAIRROWS_H
