//===- ReferenceScalars.cpp - Scalar ops on intervals ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Reference.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;

static constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

static unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

static double toDouble(APFloat value) {
  // APFloat would convert the NaN of E8M0 to an infinity.
  if (value.isNaN())
    return notANumber;
  bool losesInfo = false;
  value.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven,
                &losesInfo);
  return value.convertToDouble();
}

double fp4::decodeElement(Type type, uint64_t bits) {
  APInt word(getWidth(type), bits);
  if (auto real = dyn_cast<FloatType>(type))
    return toDouble(APFloat(real.getFloatSemantics(), word));
  return static_cast<double>(word.getSExtValue());
}

double fp4::roundTo(Type type, double value) {
  if (type.isF32())
    return static_cast<float>(value);
  APFloat rounded(value);
  bool losesInfo = false;
  rounded.convert(cast<FloatType>(type).getFloatSemantics(),
                  APFloat::rmNearestTiesToEven, &losesInfo);
  return toDouble(rounded);
}

static Attribute toAttribute(Type type, double value) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, value);
  return IntegerAttr::get(
      type, APInt(64, static_cast<int64_t>(value), /*isSigned=*/true)
                .trunc(getWidth(type)));
}

static double fromAttribute(Attribute attribute) {
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return toDouble(real.getValue());
  if (auto integer = dyn_cast<IntegerAttr>(attribute))
    return static_cast<double>(integer.getValue().getSExtValue());
  return notANumber;
}

/// The exact value of a common op, or of one that upstream folds only for some
/// types or values.
static std::optional<double> evaluateExactly(Operation *op,
                                             ArrayRef<double> x) {
  return TypeSwitch<Operation *, std::optional<double>>(op)
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return x[0]; })
      .Case([&](arith::AddFOp) { return x[0] + x[1]; })
      .Case<arith::MulFOp, arith::ScalingExtFOp>(
          [&](auto) { return x[0] * x[1]; })
      .Case([&](arith::DivFOp) { return x[0] / x[1]; })
      .Case(
          [&](math::ClampFOp) { return std::min(std::max(x[0], x[1]), x[2]); })
      .Case([&](math::CosOp) { return std::cos(x[0]); })
      .Case([&](math::ErfOp) { return std::erf(x[0]); })
      .Case([&](math::ErfcOp) { return std::erfc(x[0]); })
      .Case([&](math::ExpOp) { return std::exp(x[0]); })
      .Case([&](math::Exp2Op) { return std::exp2(x[0]); })
      .Case([&](math::ExpM1Op) { return std::expm1(x[0]); })
      .Case([&](math::FmaOp) { return std::fma(x[0], x[1], x[2]); })
      .Case([&](math::LogOp) { return std::log(x[0]); })
      .Case([&](math::Log1pOp) { return std::log1p(x[0]); })
      .Case([&](math::Log2Op) { return std::log2(x[0]); })
      .Case<math::PowFOp, math::FPowIOp>(
          [&](auto) { return std::pow(x[0], x[1]); })
      .Case([&](math::RoundOp) { return std::round(x[0]); })
      .Case([&](math::RoundEvenOp) { return std::nearbyint(x[0]); })
      .Case([&](math::RsqrtOp) { return 1 / std::sqrt(x[0]); })
      .Case([&](math::SinOp) { return std::sin(x[0]); })
      .Case([&](math::SqrtOp) { return std::sqrt(x[0]); })
      .Case([&](math::TanhOp) { return std::tanh(x[0]); })
      .Case([&](math::TruncOp) { return std::trunc(x[0]); })
      .Default(std::nullopt);
}

/// The results of `op` at one point.
static FailureOr<SmallVector<Interval>>
evaluateAt(Operation *op, ArrayRef<double> point, bool relaxed) {
  if (isa<arith::SelectOp>(op)) {
    double chosen = point[point[0] != 0 ? 1 : 2];
    return SmallVector<Interval>{{chosen, chosen}};
  }
  if (std::optional<double> exact = evaluateExactly(op, point)) {
    // Polynomials are good to a few units of f32, and near their zeros to as
    // many units of 1.
    double slack =
        isa<math::MathDialect>(op->getDialect()) && std::isfinite(*exact)
            ? 0x1p-20 * (std::abs(*exact) + 1)
            : 0;
    Type type = op->getResult(0).getType();
    Interval result = {roundTo(type, *exact - slack),
                       roundTo(type, *exact + slack)};
    if (relaxed && getWidth(type) == 16)
      result = {std::min(result.low, *exact), std::max(result.high, *exact)};
    return SmallVector<Interval>{result};
  }

  // A longer shift gives poison, which a select may yet discard.
  if (isa<arith::ShLIOp, arith::ShRUIOp, arith::ShRSIOp>(op) &&
      (point[1] < 0 || point[1] >= getWidth(op->getResult(0).getType())))
    return SmallVector<Interval>{{0, 0}};

  // Folding may rewrite an op in place, so it gets a copy.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<Attribute> operands;
  for (auto [type, value] : llvm::zip_equal(op->getOperandTypes(), point))
    operands.push_back(toAttribute(type, value));
  SmallVector<OpFoldResult> folded;
  if (failed(copy.get()->fold(operands, folded)) || folded.empty())
    return op->emitOpError("has no value in the reference");
  SmallVector<Interval> results;
  for (OpFoldResult result : folded) {
    Attribute attribute = dyn_cast<Attribute>(result);
    for (auto [operand, value] : llvm::zip_equal(op->getOperands(), operands))
      if (result == OpFoldResult(operand))
        attribute = value;
    if (!attribute)
      return op->emitOpError("has no value in the reference");
    results.push_back({fromAttribute(attribute), fromAttribute(attribute)});
  }
  return results;
}

FailureOr<SmallVector<Interval>>
fp4::evaluateScalarOp(Operation *op, ArrayRef<Interval> operands,
                      bool relaxed) {
  // Over narrow intervals an op is monotonic, except perhaps across zero.
  SmallVector<SmallVector<double, 3>> points = {{}};
  for (auto [index, operand] : llvm::enumerate(operands)) {
    // A value that is used twice, as in a test for NaN, is the same both times.
    size_t first = llvm::find(op->getOperands(), op->getOperand(index)) -
                   op->operand_begin();
    if (first != index) {
      for (SmallVector<double, 3> &point : points)
        point.push_back(point[first]);
      continue;
    }
    SmallVector<double, 3> samples = {operand.low};
    if (operand.high > operand.low)
      samples.push_back(operand.high);
    if (operand.low < 0 && operand.high > 0)
      samples.push_back(0);
    for (const SmallVector<double, 3> &point : std::exchange(points, {}))
      for (double sample : samples)
        points.emplace_back(point).push_back(sample);
  }

  SmallVector<Interval> hull(op->getNumResults(), {notANumber, notANumber});
  for (ArrayRef<double> point : points) {
    FailureOr<SmallVector<Interval>> results = evaluateAt(op, point, relaxed);
    if (failed(results))
      return failure();
    for (auto [all, one] : llvm::zip_equal(hull, *results))
      all = {std::fmin(all.low, one.low), std::fmax(all.high, one.high)};
  }
  return hull;
}
