//===- Placement.h - Which ops the kernels can hold -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_PARTITION_PLACEMENT_H
#define FP4_LIB_TRANSFORMS_PARTITION_PLACEMENT_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::fp4 {

/// Whether `--fp4-check-ops` will take `op` and all it holds, once the passes
/// before it have run. A reduction does not count: a host lowers it better.
bool canPlace(Operation *op);

/// Whether a compiled function can take an argument of `type`.
bool canPass(Type type);

/// Moves the fp4 ops under `root`, which is the host's, into new functions of
/// `symbols`, and calls those.
LogicalResult outlineProducts(Operation *root, SymbolTable &symbols);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_PARTITION_PLACEMENT_H
