//===- Common.h - What the conversions share --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_COMMON_H
#define FP4_LIB_CONVERSION_COMMON_H

#include "Support/BitBuilder.h"
#include "Target/Chip.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace mlir::fp4 {

/// The address of an element, in the LLVM address space that the target uses.
Value getAddress(OpBuilder &b, Location loc, TypedValue<MemRefType> buffer,
                 ValueRange indices);

/// What is known of an outlined kernel or of its launch; by default, nothing.
LaunchAttr getLaunchFacts(Operation *op);

/// The f32 values that `op` rounds.
Value divideByScale(BitBuilder &b, EncodeOp op);

/// Expands an extension from FP4 or FP8 into portable ops.
LogicalResult decodePortably(arith::ExtFOp op, PatternRewriter &rewriter);

/// The chip of `module` if it has `backend`, or else null after an error.
const Chip *requireBackend(Operation *module, Backend backend,
                           StringRef vendor);

/// Applies `patterns` to the ops that they match, and to those they create.
LogicalResult applyLowering(Operation *root, RewritePatternSet &&patterns);

/// Converts `ops` and all they hold, with `patterns` and upstream's own.
LogicalResult convertToLLVM(ArrayRef<Operation *> ops,
                            LLVMTypeConverter &converter,
                            RewritePatternSet &&patterns);

/// Removes the casts that conversions left under `root`, where they cancel.
void reconcileCasts(Operation *root);

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_COMMON_H
