//===- Updates.h - Results that update arguments ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_UPDATES_H
#define FP4_LIB_COMPILER_UPDATES_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::fp4 {

/// By the name of a function, each result's updated argument, or else -1.
using Updates = llvm::StringMap<SmallVector<int64_t>>;

/// A result updates an argument if it is that tensor with slices inserted, and
/// nothing else reads its elements. The two may then be the same buffer.
Updates findUpdates(ModuleOp module);

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_UPDATES_H
