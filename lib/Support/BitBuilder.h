//===- BitBuilder.h - Terse builders of bit tricks --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_SUPPORT_BITBUILDER_H
#define FP4_LIB_SUPPORT_BITBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Builders.h"

namespace mlir::fp4 {

/// Builds arithmetic on scalars or vectors, with constants of matching shape.
class BitBuilder : public ImplicitLocOpBuilder {
public:
  BitBuilder(Location loc, const OpBuilder &builder)
      : ImplicitLocOpBuilder(loc, builder) {}

  /// `element`, in the shape of `value`.
  static Type like(Value value, Type element) {
    auto vector = dyn_cast<VectorType>(value.getType());
    return vector ? vector.clone(element) : element;
  }

  Value integer(Type type, uint64_t value) {
    Type element = getElementTypeOrSelf(type);
    APInt bits = APInt(64, value).zextOrTrunc(
        element.isIndex() ? 64 : element.getIntOrFloatBitWidth());
    return splat(type, getIntegerAttr(element, bits));
  }
  Value real(Type type, double value) {
    return splat(type, getFloatAttr(getElementTypeOrSelf(type), value));
  }

  template <typename OpT>
  Value with(Value lhs, uint64_t rhs) {
    return createOrFold<OpT>(lhs, integer(lhs.getType(), rhs));
  }
  Value bitAnd(Value lhs, uint64_t rhs) {
    return with<arith::AndIOp>(lhs, rhs);
  }
  Value bitOr(Value lhs, uint64_t rhs) { return with<arith::OrIOp>(lhs, rhs); }
  Value bitXor(Value lhs, uint64_t rhs) {
    return with<arith::XOrIOp>(lhs, rhs);
  }
  Value shiftLeft(Value lhs, uint64_t rhs) {
    return with<arith::ShLIOp>(lhs, rhs);
  }
  Value shiftRight(Value lhs, uint64_t rhs) {
    return with<arith::ShRUIOp>(lhs, rhs);
  }
  Value compare(arith::CmpIPredicate predicate, Value lhs, uint64_t rhs) {
    return createOrFold<arith::CmpIOp>(predicate, lhs,
                                       integer(lhs.getType(), rhs));
  }
  Value compareReal(arith::CmpFPredicate predicate, Value lhs, double rhs) {
    return arith::CmpFOp::create(*this, predicate, lhs,
                                 real(lhs.getType(), rhs));
  }
  /// `then` where `condition` holds, and else `otherwise`.
  Value selectOr(Value condition, uint64_t then, Value otherwise) {
    return arith::SelectOp::create(
        *this, condition, integer(otherwise.getType(), then), otherwise);
  }
  Value plus(Value lhs, double rhs) {
    return arith::AddFOp::create(*this, lhs, real(lhs.getType(), rhs));
  }
  Value times(Value lhs, double rhs) {
    return arith::MulFOp::create(*this, lhs, real(lhs.getType(), rhs));
  }

  /// The same bits of each element, as `element`.
  Value bitcast(Value value, Type element) {
    return createOrFold<arith::BitcastOp>(like(value, element), value);
  }
  /// The same bits, as a vector of however many `element`s they make.
  Value reinterpret(Value value, Type element) {
    if (!isa<VectorType>(value.getType()))
      value = createOrFold<vector::BroadcastOp>(
          VectorType::get(1, value.getType()), value);
    auto type = cast<VectorType>(value.getType());
    int64_t bits = type.getNumElements() * type.getElementTypeBitWidth();
    return createOrFold<vector::BitCastOp>(
        VectorType::get(bits / element.getIntOrFloatBitWidth(), element),
        value);
  }
  Value toF32(Value value) {
    if (getElementTypeOrSelf(value).isF32())
      return value;
    return arith::ExtFOp::create(*this, like(value, getF32Type()), value);
  }

  Value extract(Value vector, ArrayRef<int64_t> position) {
    return createOrFold<vector::ExtractOp>(vector, position);
  }
  /// Elements `start`, `start + stride`, ... of a 1-D vector, each `repeats`
  /// times.
  Value pick(Value vector, int64_t count, int64_t start, int64_t stride,
             int64_t repeats = 1) {
    SmallVector<int64_t> mask;
    for (int64_t index : llvm::seq(count))
      mask.append(repeats, start + index * stride);
    return createOrFold<vector::ShuffleOp>(vector, vector, mask);
  }
  /// Joins a power of two of 1-D vectors of one type.
  Value concatenate(ArrayRef<Value> vectors) {
    if (vectors.size() == 1)
      return vectors.front();
    Value low = concatenate(vectors.take_front(vectors.size() / 2));
    Value high = concatenate(vectors.drop_front(vectors.size() / 2));
    int64_t length = 2 * cast<VectorType>(low.getType()).getNumElements();
    return vector::ShuffleOp::create(*this, low, high,
                                     llvm::to_vector(llvm::seq(length)));
  }

private:
  Value splat(Type type, TypedAttr value) {
    if (auto vector = dyn_cast<VectorType>(type))
      value = DenseElementsAttr::get(vector, Attribute(value));
    return arith::ConstantOp::create(*this, value);
  }
};

} // namespace mlir::fp4

#endif // FP4_LIB_SUPPORT_BITBUILDER_H
