//===- Evaluate.cpp - Scalar ops on known values --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream folds few of these ops for narrow types, and every value that it
// folds stays in the context as an attribute.
//
//===----------------------------------------------------------------------===//

#include "Evaluate.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;

unsigned raising::getWidth(Type type) {
  type = getElementTypeOrSelf(type);
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

static APFloat convert(APFloat value, const llvm::fltSemantics &semantics) {
  bool losesInfo = false;
  value.convert(semantics, APFloat::rmNearestTiesToEven, &losesInfo);
  return value;
}

double raising::toDouble(Type type, const APInt &bits) {
  auto real = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  if (!real)
    return bits.signedRoundToDouble();
  // APFloat would convert the NaN of E8M0 to an infinity.
  APFloat value(real.getFloatSemantics(), bits);
  return value.isNaN()
             ? NAN
             : convert(value, APFloat::IEEEdouble()).convertToDouble();
}

static std::optional<APInt> evaluateOnBits(Operation *op, ArrayRef<APInt> in,
                                           unsigned width) {
  if (isa<arith::DivUIOp, arith::RemUIOp, arith::DivSIOp, arith::RemSIOp>(op) &&
      in[1].isZero())
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<APInt>>(op)
      .Case<arith::BitcastOp, arith::TruncIOp, arith::ExtUIOp,
            arith::IndexCastUIOp>(
          [&](auto) { return in[0].zextOrTrunc(width); })
      .Case<arith::ExtSIOp, arith::IndexCastOp>(
          [&](auto) { return in[0].sextOrTrunc(width); })
      .Case([&](arith::AddIOp) { return in[0] + in[1]; })
      .Case([&](arith::SubIOp) { return in[0] - in[1]; })
      .Case([&](arith::MulIOp) { return in[0] * in[1]; })
      .Case([&](arith::DivUIOp) { return in[0].udiv(in[1]); })
      .Case([&](arith::RemUIOp) { return in[0].urem(in[1]); })
      .Case([&](arith::AndIOp) { return in[0] & in[1]; })
      .Case([&](arith::OrIOp) { return in[0] | in[1]; })
      .Case([&](arith::XOrIOp) { return in[0] ^ in[1]; })
      .Case([&](arith::ShLIOp) { return in[0].shl(in[1]); })
      .Case([&](arith::ShRUIOp) { return in[0].lshr(in[1]); })
      .Case([&](arith::ShRSIOp) { return in[0].ashr(in[1]); })
      .Case([&](arith::DivSIOp) { return in[0].sdiv(in[1]); })
      .Case([&](arith::RemSIOp) { return in[0].srem(in[1]); })
      .Case([&](arith::MinSIOp) { return llvm::APIntOps::smin(in[0], in[1]); })
      .Case([&](arith::MaxSIOp) { return llvm::APIntOps::smax(in[0], in[1]); })
      .Case([&](arith::MinUIOp) { return llvm::APIntOps::umin(in[0], in[1]); })
      .Case([&](arith::MaxUIOp) { return llvm::APIntOps::umax(in[0], in[1]); })
      .Case([&](arith::CmpIOp compare) {
        return APInt(
            1, arith::applyCmpPredicate(compare.getPredicate(), in[0], in[1]));
      })
      .Default(std::nullopt);
}

/// The result before it is rounded to its type.
static std::optional<double> evaluateOnNumbers(Operation *op,
                                               ArrayRef<double> in) {
  return TypeSwitch<Operation *, std::optional<double>>(op)
      .Case<arith::ExtFOp, arith::SIToFPOp, arith::UIToFPOp>(
          [&](auto) { return in[0]; })
      .Case([&](arith::TruncFOp op) {
        return op.getRoundingmode() ? std::nullopt : std::optional(in[0]);
      })
      .Case<arith::FPToSIOp, arith::FPToUIOp>(
          [&](auto) { return std::trunc(in[0]); })
      .Case([&](arith::NegFOp) { return -in[0]; })
      .Case([&](arith::AddFOp) { return in[0] + in[1]; })
      .Case([&](arith::SubFOp) { return in[0] - in[1]; })
      .Case([&](arith::MulFOp) { return in[0] * in[1]; })
      .Case([&](arith::DivFOp) { return in[0] / in[1]; })
      .Case([&](arith::CmpFOp op) {
        return arith::applyCmpPredicate(op.getPredicate(), APFloat(in[0]),
                                        APFloat(in[1]));
      })
      .Case([&](arith::MinimumFOp) {
        return llvm::minimum(APFloat(in[0]), APFloat(in[1])).convertToDouble();
      })
      .Case([&](arith::MaximumFOp) {
        return llvm::maximum(APFloat(in[0]), APFloat(in[1])).convertToDouble();
      })
      .Case([&](math::AbsFOp) { return std::abs(in[0]); })
      .Case([&](math::CopySignOp) { return std::copysign(in[0], in[1]); })
      .Case([&](math::FloorOp) { return std::floor(in[0]); })
      .Case([&](math::ExpOp) { return std::exp(in[0]); })
      .Case([&](math::Exp2Op) { return std::exp2(in[0]); })
      .Case<math::PowFOp, math::FPowIOp>(
          [&](auto) { return std::pow(in[0], in[1]); })
      .Default(std::nullopt);
}

std::optional<APInt> raising::evaluateOp(Operation *op,
                                         ArrayRef<APInt> operands) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (std::optional<APInt> bits = evaluateOnBits(op, operands, getWidth(type)))
    return bits;

  SmallVector<double> numbers;
  for (auto [type, bits] : llvm::zip_equal(op->getOperandTypes(), operands))
    numbers.push_back(isa<arith::UIToFPOp>(op) ? bits.roundToDouble()
                                               : toDouble(type, bits));
  std::optional<double> result = evaluateOnNumbers(op, numbers);
  if (!result)
    return std::nullopt;
  if (auto real = dyn_cast<FloatType>(type)) {
    // APFloat ends the process on a value that the type has no bits for.
    const llvm::fltSemantics &semantics = real.getFloatSemantics();
    if ((std::isnan(*result) && !APFloat::semanticsHasNaN(semantics)) ||
        (std::signbit(*result) && !APFloat::semanticsHasSignedRepr(semantics)))
      return std::nullopt;
    return convert(APFloat(*result), semantics).bitcastToAPInt();
  }
  llvm::APSInt integer(getWidth(type), !isa<arith::FPToSIOp>(op));
  bool isExact = false;
  if (APFloat(*result).convertToInteger(integer, APFloat::rmTowardZero,
                                        &isExact) != APFloat::opOK)
    return std::nullopt;
  return integer;
}
