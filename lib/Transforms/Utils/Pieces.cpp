//===- Pieces.cpp - f16 values as two bf16 pieces -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pieces.h"

using namespace mlir;
using namespace mlir::fp4;

SmallVector<Value, 2> fp4::splitIntoPieces(BitBuilder &b, Value values,
                                           Type element) {
  if (getElementTypeOrSelf(values) == element)
    return {values};
  Value wide = b.toF32(values);
  Value head = b.bitcast(b.bitAnd(b.bitcast(wide, b.getI32Type()), 0xFFFF0000),
                         b.getF32Type());
  // The first piece of an infinity is the infinity, and subtracting it would
  // leave NaN in the second.
  Value rest = arith::SelectOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, wide, head),
      b.real(wide.getType(), 0), arith::SubFOp::create(b, wide, head));
  Type type = b.like(values, element);
  return {arith::TruncFOp::create(b, type, head),
          arith::TruncFOp::create(b, type, rest)};
}
