//===- IndexRanges.cpp - Bounds of indices, on the host -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "IndexRanges.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;
using arith::CmpIPredicate;

/// A sum of two such numbers and an extent still fits.
static constexpr unsigned maxBits = 61;
static constexpr int64_t maxMagnitude = int64_t{1} << maxBits;

RangeBuilder::RangeBuilder(Operation *op)
    : BitBuilder(op->getLoc(), OpBuilder(op)),
      hasOverflowed(integer(getI1Type(), 0)) {}

Value RangeBuilder::getMagnitude(Value value) {
  return createOrFold<arith::MaxSIOp>(
      value, createOrFold<arith::SubIOp>(index(0), value));
}

void RangeBuilder::requireAtMost(Value value, Value limit) {
  hasOverflowed = createOrFold<arith::OrIOp>(
      hasOverflowed, createOrFold<arith::CmpIOp>(CmpIPredicate::ugt,
                                                 getMagnitude(value), limit));
}

IndexRange RangeBuilder::narrow(IndexRange range) {
  if (range.bits <= maxBits)
    return range;
  requireAtMost(range.low, index(maxMagnitude));
  if (range.high != range.low)
    requireAtMost(range.high, index(maxMagnitude));
  range.bits = maxBits;
  return range;
}

IndexRange RangeBuilder::point(OpFoldResult mixed) {
  Value value = getValueOrCreateConstantIndexOp(*this, getLoc(), mixed);
  unsigned bits = value.getDefiningOp<tensor::DimOp>() ? extentBits : 64;
  if (std::optional<int64_t> constant = getConstantIntValue(mixed))
    bits = *constant ? llvm::Log2_64_Ceil(llvm::AbsoluteValue(*constant)) : 0;
  return narrow({value, value, bits});
}

IndexRange RangeBuilder::loop(unsigned loop, OpFoldResult count) {
  IndexRange size = point(count);
  return {index(0), with<arith::SubIOp>(size.high, 1), size.bits,
          uint64_t{1} << (loop % 64)};
}

/// Whether any value of one may meet any value of the other.
static bool areTightTogether(const IndexRange &lhs, const IndexRange &rhs) {
  return lhs.isTight && rhs.isTight && (lhs.loops & rhs.loops) == 0;
}

IndexRange RangeBuilder::add(const IndexRange &lhs, const IndexRange &rhs) {
  bool isTight = areTightTogether(lhs, rhs);
  return narrow({createOrFold<arith::AddIOp>(lhs.low, rhs.low),
                 createOrFold<arith::AddIOp>(lhs.high, rhs.high),
                 std::max(lhs.bits, rhs.bits) + 1, lhs.loops | rhs.loops,
                 isTight, isTight && lhs.isDense && rhs.isDense});
}

IndexRange RangeBuilder::multiply(const IndexRange &lhs,
                                  const IndexRange &rhs) {
  auto getEnds = [](const IndexRange &range) {
    return range.loops ? SmallVector<Value>{range.low, range.high}
                       : SmallVector<Value>{range.low};
  };
  unsigned bits = lhs.bits + rhs.bits;
  Value low, high;
  for (Value factor : getEnds(rhs))
    for (Value end : getEnds(lhs)) {
      if (bits > maxBits)
        requireAtMost(end, createOrFold<arith::DivUIOp>(
                               index(maxMagnitude),
                               with<arith::MaxUIOp>(getMagnitude(factor), 1)));
      Value product = createOrFold<arith::MulIOp>(end, factor);
      low = low ? createOrFold<arith::MinSIOp>(low, product) : product;
      high = high ? createOrFold<arith::MaxSIOp>(high, product) : product;
    }
  uint64_t loops = lhs.loops | rhs.loops;
  return {low,
          high,
          std::min(bits, maxBits),
          loops,
          areTightTogether(lhs, rhs),
          loops == 0};
}

/// It is never negative.
Value RangeBuilder::getRemainder(Value value, int64_t divisor) {
  Value remainder = with<arith::RemSIOp>(value, divisor);
  return createOrFold<arith::SelectOp>(
      compare(CmpIPredicate::slt, remainder, 0),
      with<arith::AddIOp>(remainder, divisor), remainder);
}

IndexRange RangeBuilder::floorDivide(IndexRange range, int64_t divisor) {
  for (Value *end : {&range.low, &range.high})
    *end = with<arith::DivSIOp>(
        createOrFold<arith::SubIOp>(*end, getRemainder(*end, divisor)),
        divisor);
  return range;
}

IndexRange RangeBuilder::modulo(IndexRange range, int64_t divisor) {
  IndexRange quotient = floorDivide(range, divisor);
  Value wraps = createOrFold<arith::CmpIOp>(CmpIPredicate::ne, quotient.low,
                                            quotient.high);
  range.low = createOrFold<arith::SelectOp>(wraps, index(0),
                                            getRemainder(range.low, divisor));
  range.high = createOrFold<arith::SelectOp>(wraps, index(divisor - 1),
                                             getRemainder(range.high, divisor));
  range.bits = llvm::Log2_64_Ceil(divisor);
  range.isTight = range.isDense;
  range.isDense = range.loops == 0;
  return range;
}

FailureOr<IndexRange> RangeBuilder::evaluate(AffineExpr expr,
                                             ArrayRef<IndexRange> dims,
                                             ArrayRef<IndexRange> symbols) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dims[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return symbols[symbol.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return point(getIndexAttr(constant.getValue()));
  auto binary = cast<AffineBinaryOpExpr>(expr);
  FailureOr<IndexRange> lhs = evaluate(binary.getLHS(), dims, symbols),
                        rhs = evaluate(binary.getRHS(), dims, symbols);
  if (failed(lhs) || failed(rhs))
    return failure();
  if (expr.getKind() == AffineExprKind::Add)
    return add(*lhs, *rhs);
  if (expr.getKind() == AffineExprKind::Mul)
    return multiply(*lhs, *rhs);

  int64_t divisor = getConstantIntValue(rhs->low).value_or(0);
  if (rhs->loops != 0 || divisor <= 0 || divisor > maxMagnitude)
    return failure();
  if (expr.getKind() == AffineExprKind::Mod)
    return modulo(*lhs, divisor);
  if (expr.getKind() == AffineExprKind::CeilDiv)
    lhs = add(*lhs, point(getIndexAttr(divisor - 1)));
  return floorDivide(*lhs, divisor);
}

FailureOr<IndexRange> RangeBuilder::evaluate(Operation *op,
                                             ArrayRef<IndexRange> operands) {
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
    unsigned numDims = apply.getMap().getNumDims();
    return evaluate(apply.getMap().getResult(0), operands.take_front(numDims),
                    operands.drop_front(numDims));
  }
  AffineExpr lhs, rhs;
  bindSymbols(getContext(), lhs, rhs);
  if (isa<arith::AddIOp>(op))
    return evaluate(lhs + rhs, {}, operands);
  if (isa<arith::SubIOp>(op))
    return evaluate(lhs - rhs, {}, operands);
  if (isa<arith::MulIOp>(op))
    return evaluate(lhs * rhs, {}, operands);
  // These agree with affine's operators on a number that is not negative.
  if (isa<arith::RemUIOp, arith::RemSIOp>(op) && isZeroInteger(operands[0].low))
    return evaluate(lhs % rhs, {}, operands);
  if (isa<arith::DivSIOp>(op) && isZeroInteger(operands[0].low))
    return evaluate(lhs.floorDiv(rhs), {}, operands);
  if (!isa<arith::DivUIOp>(op))
    return failure();
  FailureOr<IndexRange> quotient = evaluate(lhs.floorDiv(rhs), {}, operands);
  // Without its sign, a negative number is a huge one.
  if (succeeded(quotient))
    requireAtMost(with<arith::MinSIOp>(operands[0].low, 0), index(0));
  return quotient;
}

Value RangeBuilder::getOverrun(const IndexRange &range, OpFoldResult extent) {
  Value last = with<arith::SubIOp>(
      getValueOrCreateConstantIndexOp(*this, getLoc(), extent), 1);
  Value overrun = createOrFold<arith::MaxSIOp>(
      createOrFold<arith::SubIOp>(index(0), range.low),
      createOrFold<arith::SubIOp>(range.high, last));
  return createOrFold<arith::SelectOp>(
      hasOverflowed, index(std::numeric_limits<int64_t>::max()),
      with<arith::MaxSIOp>(overrun, 0));
}
