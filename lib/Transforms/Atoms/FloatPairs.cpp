//===- FloatPairs.cpp - Codes as pairs of f32 -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "FloatPairs.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fp4;

FloatPairs::FloatPairs(BitBuilder &b, const Chip &chip)
    : b(b), order{0, 1, 2, 3, 4, 5, 6, 7} {
  // Without a conversion from FP4, the low and the high nibbles each become a
  // word of bytes first.
  if (!chip.has(Chip::ConvertE2M1BF16))
    order = {0, 2, 4, 6, 1, 3, 5, 7};
}

std::array<Value, 4> FloatPairs::split(Value elements, int64_t first) {
  std::array<Value, 4> pairs;
  for (auto [index, pair] : llvm::enumerate(pairs)) {
    int64_t low = order[2 * index], high = order[2 * index + 1];
    pair = b.toF32(b.pick(elements, 2, first + low, high - low));
  }
  return pairs;
}

std::array<Value, 4> FloatPairs::decode(Value word) {
  Value codes = b.reinterpret(word, Float4E2M1FNType::get(b.getContext()));
  auto values = arith::ExtFOp::create(b, b.like(codes, b.getF32Type()), codes);
  values.setFastmath(arith::FastMathFlags::nsz);
  return split(values, 0);
}

Value FloatPairs::join(ArrayRef<Value> pairs) {
  Value all = b.concatenate(pairs);
  return b.createOrFold<vector::ShuffleOp>(all, all,
                                           invertPermutationVector(order));
}

Value FloatPairs::scale(Value pair, Value factor) {
  return arith::MulFOp::create(
      b, pair, vector::BroadcastOp::create(b, pair.getType(), factor));
}
