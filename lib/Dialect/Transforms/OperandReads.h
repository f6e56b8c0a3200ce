//===- OperandReads.h - How a contraction reads memory ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_TRANSFORMS_OPERANDREADS_H
#define FP4_LIB_DIALECT_TRANSFORMS_OPERANDREADS_H

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fp4 {

/// The read behind one input of an `fp4.contract`.
struct OperandRead {
  vector::TransferReadOp read;
  /// The lanes along the input's first dimension.
  DimLayout outer;
  /// The lanes along K, counted in the buffer's elements.
  DimLayout inner;
  /// The buffer's elements in one block; a row is a whole number of them.
  int64_t blockElements;
  bool isMatrix;
};

/// The reads of `op`'s inputs, in order, or failure after an error.
FailureOr<SmallVector<OperandRead>> getOperandReads(ContractOp op);

/// The buffer, defined outside `kernel`, of which `view` is a part.
TypedValue<MemRefType> getKernelBuffer(Value view, Operation *kernel);

/// The largest power of two, at most `limit`, that divides both a lane's run
/// and a row of `buffer`, in bytes. A dynamic row is taken to allow any.
int64_t getWidestLoad(const OperandRead &operand, MemRefType buffer,
                      int64_t limit);

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_TRANSFORMS_OPERANDREADS_H
