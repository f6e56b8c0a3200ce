//===- Ownership.h - What is ours in a host's module ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_IR_OWNERSHIP_H
#define FP4_LIB_DIALECT_IR_OWNERSHIP_H

#include "mlir/IR/Operation.h"

namespace mlir::fp4 {

/// Whether the passes may change `op`, a function or a `gpu.module`: it holds
/// fp4 ops, or an earlier pass marked it. Anything else is the host's.
bool isOwned(Operation *op);
void markOwned(Operation *op);

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_IR_OWNERSHIP_H
