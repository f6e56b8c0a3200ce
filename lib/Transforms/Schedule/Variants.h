//===- Variants.h - Copies of a function, for ranges of N -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_SCHEDULE_VARIANTS_H
#define FP4_LIB_TRANSFORMS_SCHEDULE_VARIANTS_H

#include "Problem.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// The numbers of vectors that schedules are chosen for, in order. Each serves
/// the counts up to it, and the last all larger ones too.
ArrayRef<int64_t> getModelCounts();

/// The products of `function` that have no schedule, and a counted loop.
SmallVector<ScaledMatvecOp> findOpenProducts(func::FuncOp function);

struct Variant {
  func::FuncOp copy;
  int64_t limit;
};

/// Adds the copies to the module, and has `function` hand its calls to them by
/// the N of `product`. If the arguments do not tell that N, erases them
/// instead.
LogicalResult addVariants(func::FuncOp function, ScaledMatvecOp product,
                          ArrayRef<Variant> variants, SymbolTable &symbols);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_SCHEDULE_VARIANTS_H
