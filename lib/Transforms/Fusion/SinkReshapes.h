//===- SinkReshapes.h - Reshapes between a product and its epilogue -*- C++
//-*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_FUSION_SINKRESHAPES_H
#define FP4_LIB_TRANSFORMS_FUSION_SINKRESHAPES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {

/// Moves each reshape of a product below the generic that uses it, which can
/// then be the product's epilogue. Returns whether there was any.
bool sinkReshapes(func::FuncOp function);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_FUSION_SINKRESHAPES_H
