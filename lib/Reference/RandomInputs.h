//===- RandomInputs.h - Arguments for a function without files --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_REFERENCE_RANDOMINPUTS_H
#define FP4_LIB_REFERENCE_RANDOMINPUTS_H

#include "Array.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// The same random arguments every time: all 16 codes, and scales near 1 so
/// that a narrow result stays finite. Dynamic extents fit no tile.
llvm::Expected<SmallVector<Array, 0>>
makeRandomInputs(func::FuncOp function, const fp4_function &signature,
                 func::FuncOp written = {});

} // namespace mlir::fp4

#endif // FP4_LIB_REFERENCE_RANDOMINPUTS_H
