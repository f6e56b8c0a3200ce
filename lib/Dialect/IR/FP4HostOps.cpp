//===- FP4HostOps.cpp - Ops that the host runs ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::fp4;

LogicalResult CheckSizeOp::canonicalize(CheckSizeOp op,
                                        PatternRewriter &rewriter) {
  if (!isEqualConstantIntOrValue(op.getExpected(), op.getFound()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}
