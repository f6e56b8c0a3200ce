//===- QuantizeBlock.cpp - The arithmetic of fp4.quantize -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "QuantizeBlock.h"

#include "Dialect/Utils/BlockScale.h"

using namespace mlir;
using namespace mlir::fp4;

/// The f32 bits of the largest magnitude. Magnitudes order as their bits do,
/// with NaN above infinity, so a NaN is never lost.
static Value getMaxBits(BitBuilder &b, Value values) {
  Type element = getElementTypeOrSelf(values);
  unsigned width = element.getIntOrFloatBitWidth();
  Value magnitudes = b.bitAnd(b.bitcast(values, b.getIntegerType(width)),
                              llvm::maskTrailingOnes<uint32_t>(width - 1));
  Value max =
      vector::ReductionOp::create(b, vector::CombiningKind::MAXUI, magnitudes);
  return b.bitcast(b.toF32(b.bitcast(max, element)), b.getI32Type());
}

/// A block with a NaN scale gets zero codes, since the targets convert NaN in
/// different ways.
static Value encode(BitBuilder &b, Value values, Value scale, Value isFaulty) {
  SmallVector<Value> words;
  for (int64_t first = 0;
       first < cast<VectorType>(values.getType()).getNumElements(); first += 8)
    words.push_back(b.selectOr(
        isFaulty, 0, EncodeOp::create(b, b.pick(values, 8, first, 1), scale)));
  return b.reinterpret(
      vector::FromElementsOp::create(
          b, VectorType::get(words.size(), b.getI32Type()), words),
      b.getI8Type());
}

QuantizedBlock fp4::quantizeMXFP4(BitBuilder &b, Value values, ScaleRule rule) {
  BlockScale chosen = chooseMXFP4Scale(b, getMaxBits(b, values), rule);
  return {encode(b, values, chosen.scale, chosen.isFaulty), chosen.scale};
}

QuantizedBlock fp4::quantizeNVFP4(BitBuilder &b, Value values,
                                  Value globalScale) {
  BlockScale chosen = chooseNVFP4Scale(b, getMaxBits(b, values), globalScale);
  Value wide = b.toF32(values);
  Value divisor =
      vector::BroadcastOp::create(b, wide.getType(), chosen.divisor);
  return {encode(b, arith::DivFOp::create(b, wide, divisor), /*scale=*/{},
                 chosen.isFaulty),
          chosen.scale};
}
