//===- Term.cpp - What a reduction sums, as a list of factors -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Term.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;
using llvm::Error;
using llvm::Expected;
using Kind = Factor::Kind;

static size_t countKind(ArrayRef<Factor> factors, Kind kind) {
  return llvm::count_if(
      factors, [&](const Factor &factor) { return factor.kind == kind; });
}

/// A code has 2 significant bits and an E4M3 scale 4, so their product fits
/// both 16-bit types. An E8M0 scale needs the range of bf16.
static Error checkRounding(ArrayRef<Factor> factors, Type type) {
  bool isExact =
      countKind(factors, Kind::Float) == 0 &&
      countKind(factors, Kind::Code) <= 1 &&
      countKind(factors, Kind::Scale) <= 1 &&
      llvm::all_of(factors, [&](const Factor &factor) {
        return type.isBF16() ||
               (type.isF16() && !isa<Float8E8M0FNUType>(factor.type));
      });
  if (type.isF32() || isExact)
    return Error::success();
  return reject("expected products that are exact or in 'f32', found one "
                "that {0} rounds",
                type);
}

/// Whether `op` looks a code up in a table of FP4's 16 values.
static bool isDecodingTable(tensor::ExtractOp op) {
  DenseFPElementsAttr table;
  if (!op || !matchPattern(op.getTensor(), m_Constant(&table)) ||
      table.getType().getShape() != ArrayRef<int64_t>{16})
    return false;
  return llvm::all_of(llvm::seq(16U), [&](unsigned code) {
    APFloat value(APFloat::Float4E2M1FN(), APInt(4, code));
    bool losesInfo = false;
    value.convert(cast<FloatType>(op.getType()).getFloatSemantics(),
                  APFloat::rmNearestTiesToEven, &losesInfo);
    return !losesInfo && value == table.getValues<APFloat>()[code];
  });
}

namespace {
class Tracer {
public:
  /// Appends the factors of `start`.
  Error trace(const Element &start);

  Term factors;
  /// Why a tensor was taken as it is, and not as the product that made it.
  std::string firstObstacle;

private:
  Error traceProduct(const Element &element);
  Error addCode(const Element &integer);
  Error addStored(const Element &element, Type type);

  unsigned steps = 0;
};
} // namespace

Error Tracer::addStored(const Element &element, Type type) {
  if (!isFP4(type) && !getBlockSize(type) &&
      !isa<Float16Type, BFloat16Type, Float32Type>(type))
    return reject("expected factors of FP4, a scale type, 'f16', 'bf16' or "
                  "'f32', found {0}",
                  type);
  factors.push_back({isFP4(type)          ? Kind::Code
                     : getBlockSize(type) ? Kind::Scale
                                          : Kind::Float,
                     element, type});
  return Error::success();
}

Error Tracer::addCode(const Element &integer) {
  Expected<NibbleSelector> selector = NibbleSelector::trace(integer);
  if (!selector)
    return selector.takeError();
  factors.push_back({Kind::Code, selector->getByte(),
                     Float4E2M1FNType::get(integer.value.getContext()),
                     *selector});
  return Error::success();
}

Error Tracer::traceProduct(const Element &element) {
  Operation *op = element.value.getDefiningOp();
  Type type = element.getType();
  size_t first = factors.size();
  if (auto dequantize = dyn_cast_or_null<DequantizeOp>(op)) {
    Element scale = element.getOperand(1);
    scale.at.back() = scale.at.back().floorDiv(dequantize.getBlockSize());
    if (Error error =
            llvm::joinErrors(trace(element.getOperand(0)), trace(scale)))
      return error;
    return checkRounding(ArrayRef(factors).drop_front(first), type);
  }
  if (!element.isStored() &&
      isDecodingTable(dyn_cast_or_null<tensor::ExtractOp>(op)))
    return addCode(element.getOperand(1));
  if (!element.getComputation()) {
    if (element.isStored() || matchPattern(element.value, m_Constant()))
      return addStored(element, type);
    return op ? reject("expected only multiplications in a term, found '{0}'",
                       op->getName())
              : reject("expected a term that does not use the sum");
  }

  if (isFP4(type) && isa<arith::BitcastOp, arith::SelectOp>(op))
    return addCode(element);
  if (getBlockSize(type) && isa<arith::BitcastOp>(op))
    if (Element bytes = skipMoves(element.getOperand(0));
        bytes.isTensor() && bytes.getType().isSignlessInteger(8))
      return addStored(bytes, type);
  if (isa<arith::ExtFOp>(op))
    return trace(element.getOperand(0));
  if (!isa<arith::MulFOp, arith::DivFOp, arith::ScalingExtFOp, arith::TruncFOp>(
          op))
    return reject("expected only multiplications in a term, found '{0}'",
                  op->getName());
  if (isa<arith::ScalingExtFOp>(op))
    if (Type scale = element.getOperand(1).getType();
        !isa<Float8E8M0FNUType>(scale))
      return reject("expected a scale of 'f8E8M0FNU' in 'arith.scaling_extf', "
                    "found {0}, of which it uses only the exponent",
                    scale);
  for (unsigned index : llvm::seq(op->getNumOperands())) {
    size_t next = factors.size();
    if (Error error = trace(element.getOperand(index)))
      return error;
    if (index == 1 && isa<arith::DivFOp>(op)) {
      if (!type.isF32())
        return reject("expected a division in 'f32', found {0}", type);
      for (Factor &factor : llvm::drop_begin(factors, next))
        factor.divides = !factor.divides;
    }
  }
  return checkRounding(ArrayRef(factors).drop_front(first), type);
}

Error Tracer::trace(const Element &start) {
  std::optional<Element> stored;
  Element element = skipMoves(start, &stored);
  size_t first = factors.size();
  // A value that is squared again and again has very many factors.
  Error error = ++steps < 200
                    ? traceProduct(element)
                    : reject("expected a few factors in a term, found many");
  if (!stored)
    return error;
  // A product of plain floats is one vector, and is left to its own op.
  ArrayRef<Factor> found = ArrayRef(factors).drop_front(first);
  if (!error &&
      (found.size() == 1 || countKind(found, Kind::Float) < found.size()))
    return Error::success();
  if (std::string obstacle = llvm::toString(std::move(error));
      firstObstacle.empty())
    firstObstacle = obstacle;
  factors.truncate(first);
  if (isFP4(stored->getType()))
    return reject("{0}", firstObstacle);
  return addStored(*stored, stored->getType());
}

Expected<Term> raising::traceTerm(linalg::LinalgOp op) {
  Value sum = op.getRegionOutputArgs().front();
  if (!sum.getType().isF32())
    return reject("expected a sum in 'f32', found {0}", sum.getType());
  Operation *update = op.getBlock()->back().getOperand(0).getDefiningOp();
  if (!isa_and_nonnull<arith::AddFOp, math::FmaOp>(update))
    return reject("expected each term to be added to the output, found '{0}'",
                  (update ? update : &op.getBlock()->back())->getName());
  SmallVector<Value> parts = update->getOperands();
  if (isa<arith::AddFOp>(update) && parts.front() == sum)
    std::swap(parts.front(), parts.back());
  if (parts.pop_back_val() != sum)
    return reject("expected one term added to the output, found other sums");

  AffineMap loops =
      AffineMap::getMultiDimIdentityMap(op.getNumLoops(), op.getContext());
  Tracer tracer;
  for (Value part : parts)
    if (Error error = tracer.trace({part, llvm::to_vector(loops.getResults())}))
      return error;
  if (countKind(tracer.factors, Kind::Code) != 0 &&
      countKind(tracer.factors, Kind::Scale) != 0)
    return std::move(tracer.factors);
  if (!tracer.firstObstacle.empty())
    return reject("{0}", tracer.firstObstacle);
  return reject("expected FP4 codes times scales of 'f8E4M3FN' or "
                "'f8E8M0FNU' in a term, found no {0}",
                countKind(tracer.factors, Kind::Code) ? "such scale" : "code");
}
