//===- FP4.h - The fp4 dialect ----------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4_H
#define FP4_DIALECT_IR_FP4_H

#include "fp4/Dialect/IR/AtomLayout.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

#include "fp4/Dialect/IR/FP4Dialect.h.inc"
#include "fp4/Dialect/IR/FP4Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "fp4/Dialect/IR/FP4Attrs.h.inc"

#define GET_OP_CLASSES
#include "fp4/Dialect/IR/FP4Ops.h.inc"

namespace mlir::fp4 {

/// Elements that share a scale of `scaleType`; 0 if it names no format.
int64_t getBlockSize(Type scaleType);

/// Whether `type` is `f4E2M1FN`, or a shaped type of it.
bool isFP4(Type type);

} // namespace mlir::fp4

#endif // FP4_DIALECT_IR_FP4_H
