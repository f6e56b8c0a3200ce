//===- Common.h - What the conversions share --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_COMMON_H
#define FP4_LIB_CONVERSION_COMMON_H

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace mlir::fp4 {

/// The address of the first element that `op` loads.
Value getLoadAddress(OpBuilder &b, LoadOp op);

/// Applies `patterns` to the ops that they match, and to those they create.
LogicalResult applyLowering(Operation *root, RewritePatternSet &&patterns);

/// Converts `ops` and all they hold, with `patterns` and upstream's own.
LogicalResult convertToLLVM(ArrayRef<Operation *> ops,
                            LLVMTypeConverter &converter,
                            RewritePatternSet &&patterns);

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_COMMON_H
