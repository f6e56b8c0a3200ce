//===- InlinePTX.h - Instructions that NVVM has no op for -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_INLINEPTX_H
#define FP4_LIB_CONVERSION_INLINEPTX_H

#include "Common.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::fp4 {

/// Runs inline PTX with results of `types`, and returns them.
SmallVector<Value> inlinePTX(BitBuilder &b, const Twine &text,
                             const Twine &constraints, ValueRange operands,
                             TypeRange types, bool hasEffects);

/// The same, with `count` results of one `type`.
inline SmallVector<Value> inlinePTX(BitBuilder &b, const Twine &text,
                                    const Twine &constraints,
                                    ValueRange operands, Type type,
                                    int64_t count, bool hasEffects) {
  return inlinePTX(b, text, constraints, operands,
                   SmallVector<Type>(count, type), hasEffects);
}

/// The address that `op` loads from, in PTX's global space.
template <typename OpT>
Value getGlobalAddress(BitBuilder &b, OpT op) {
  return LLVM::AddrSpaceCastOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), /*addressSpace=*/1),
      getAddress(b, op.getLoc(), op.getBuffer(), op.getIndices()));
}

} // namespace mlir::fp4

#endif // FP4_LIB_CONVERSION_INLINEPTX_H
