//===- TensorUtils.h - Helpers that need no GPU dialect ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_UTILS_TENSORUTILS_H
#define FP4_LIB_DIALECT_UTILS_TENSORUTILS_H

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fp4 {

/// The ops of one kind under `root`, so that they can be rewritten freely.
template <typename OpT>
SmallVector<OpT> collectOps(Operation *root) {
  SmallVector<OpT> ops;
  root->walk([&](OpT op) { ops.push_back(op); });
  return ops;
}

/// Whether `tensor` is a constant or a `linalg.fill` of zeros.
bool isZeroTensor(Value tensor);

/// A `linalg.fill` of f32 zeros into `destination`.
Value fillWithZeros(OpBuilder &b, Location loc, Value destination);

/// A `tensor.empty` of `tensor`'s type and sizes.
Value createEmptyLike(OpBuilder &b, Location loc, Value tensor);

/// A generic over `init`, with identity maps, whose `body` gives each element.
Value createElementwise(OpBuilder &b, Location loc, ValueRange inputs,
                        Value init,
                        function_ref<Value(OpBuilder &, ValueRange)> body);

/// The `linalg.index` of each of `rank` loops.
SmallVector<Value> createIndices(OpBuilder &b, Location loc, int64_t rank);

/// `expert` as an index into `matrices`, or 0 if it is none; and whether it is.
std::pair<Value, Value> clampExpert(OpBuilder &b, Location loc, Value expert,
                                    Value matrices);

/// The bytes of an FP4 tensor, and the reverse.
Value toBytes(OpBuilder &b, Location loc, Value codes);
Value fromBytes(OpBuilder &b, Location loc, Value bytes);

/// An `fp4.scaled_matvec` with no options. `vectorScales` may be null.
Value createProduct(OpBuilder &b, Location loc, Value matrix,
                    Value matrixScales, Value vector, Value vectorScales,
                    Value init);

/// Erases those of `ops` that are dead, and the producers that then are. Other
/// dead ops stay, since they may be the host's.
void eraseUnused(ArrayRef<Operation *> ops);

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_UTILS_TENSORUTILS_H
