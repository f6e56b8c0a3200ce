//===- Term.cpp - The factors of what a reduction adds --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Term.h"

#include "Evaluate.h"
#include "Raise.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;
using llvm::Error;
using llvm::Expected;
using Kind = Factor::Kind;
using Values = ByteFunction::Values;

static size_t countKind(ArrayRef<Factor> factors, Kind kind) {
  return llvm::count_if(
      factors, [&](const Factor &factor) { return factor.kind == kind; });
}

static bool areFloats(ArrayRef<Factor> factors) {
  return countKind(factors, Kind::Float) == factors.size();
}

/// Scaling by such a number is exact, and keeps far from f32's limits.
static bool isGain(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5 && std::abs(exponent) <= 16;
}

/// The first byte whose value is not `gain` times its code in `nibble`.
static std::optional<unsigned> findWrongCode(const Values &values,
                                             unsigned nibble, double gain) {
  static constexpr std::array<double, 8> magnitudes = {0, 0.5, 1, 1.5,
                                                       2, 3,   4, 6};
  for (auto [byte, value] : llvm::enumerate(values)) {
    unsigned code = byte >> (4 * nibble);
    if (value != (code & 8 ? -gain : gain) * magnitudes[code & 7])
      return byte;
  }
  return std::nullopt;
}

/// The first byte whose value is not `gain` times its scale of `type`.
static std::optional<unsigned> findWrongScale(const Values &values, Type type,
                                              double gain, bool relaxed) {
  bool isLoose = relaxed && isa<Float8E8M0FNUType>(type);
  // JAX computes a power of two as `exp(x * log(2))`. Rounding that product to
  // f32 changes the power by up to 2^-17 of itself.
  double tolerance = isLoose ? 0x1p-16 : 0;
  for (auto [byte, value] : llvm::enumerate(values)) {
    double scale = gain * toDouble(type, APInt(8, byte));
    bool isRight = std::isnan(scale)
                       ? std::isnan(value)
                       : std::abs(value - scale) <= tolerance * std::abs(scale);
    if (!isRight && !(isLoose && (byte == 0 || byte == 255)))
      return byte;
  }
  return std::nullopt;
}

std::optional<int64_t> Factor::getNibble(ArrayRef<int64_t> loops) {
  const Values &values = unpacking->tabulate(loops);
  for (unsigned nibble : {0, 1})
    if (!findWrongCode(values, nibble, gain))
      return nibble;
  return std::nullopt;
}

namespace {
class Tracer {
public:
  Tracer(const LoopNest &loops, bool relaxed)
      : loops(loops), relaxed(relaxed) {}

  /// Appends the factors of `start`.
  Error trace(const Element &start);

  Term factors;

private:
  Error traceValue(const Element &element);
  Error traceProduct(const Element &element);
  Error addDecoded(ByteFunction function);
  Error addStored(const Element &element);
  Error checkRounding(size_t first, Type type) const;

  const LoopNest &loops;
  bool relaxed;
  unsigned steps = 0;
};
} // namespace

/// Checks the product, in `type`, of the factors from the `first` on. A code
/// has 2 significant bits and an E4M3 scale 4, so their product fits both
/// 16-bit types. An E8M0 scale needs the range of bf16.
Error Tracer::checkRounding(size_t first, Type type) const {
  ArrayRef<Factor> found = ArrayRef(factors).drop_front(first);
  bool isExact =
      countKind(found, Kind::Float) == 0 && countKind(found, Kind::Code) <= 1 &&
      countKind(found, Kind::Scale) <= 1 &&
      llvm::all_of(found, [&](const Factor &factor) {
        return factor.gain == 1 &&
               (type.isBF16() ||
                (type.isF16() &&
                 (isFP4(factor.type) || isa<Float8E4M3FNType>(factor.type))));
      });
  // A vector keeps its own roundings.
  bool isLeftOut =
      relaxed && isa<Float16Type, BFloat16Type>(type) && !areFloats(found);
  if (type.isF32() || isExact || isLeftOut)
    return Error::success();
  return reject("expected products that are exact or in 'f32', found one "
                "that {0} rounds",
                type);
}

Error Tracer::addStored(const Element &element) {
  Type type = element.getType();
  bool isNarrow = getBlockSize(type) || isa<Float8E5M2Type>(type);
  if (!isFP4(type) && !isNarrow &&
      !isa<Float16Type, BFloat16Type, Float32Type>(type))
    return reject("expected factors of FP4, FP8, 'f16', 'bf16' or 'f32', "
                  "found {0}",
                  type);
  factors.push_back({isFP4(type) ? Kind::Code
                     : isNarrow  ? Kind::Scale
                                 : Kind::Float,
                     element, type});
  return Error::success();
}

/// Adds `function` as a code or a scale, if its values are those of one.
Error Tracer::addDecoded(ByteFunction function) {
  const Element &byte = function.getByte();
  MLIRContext *context = byte.value.getContext();
  Values values = function.tabulate(SmallVector<int64_t>(loops.getK(), 0));

  // Each format is compared at the scale that its 1 gives. The format that
  // holds the longest explains a failure.
  std::pair<int, std::string> closest = {-1, ""};
  auto isMatch = [&](std::optional<unsigned> wrong, int progress, Type type) {
    if (wrong && progress > closest.first)
      closest = {progress, llvm::formatv("expected a byte to decode as {0}, "
                                         "found {1:e3} for byte {2}",
                                         type, values[*wrong], *wrong)};
    return !wrong;
  };
  auto getGain = [&](unsigned one) {
    return isGain(values[one]) ? values[one] : 1;
  };
  Type code = Float4E2M1FNType::get(context);
  for (unsigned nibble : {0, 1}) {
    double gain = getGain(2 << (4 * nibble));
    std::optional<unsigned> wrong = findWrongCode(values, nibble, gain);
    if (byte.getType().isSignlessInteger(8) &&
        isMatch(wrong, static_cast<int>(wrong.value_or(0) >> (4 * nibble)),
                code)) {
      factors.push_back({Kind::Code, byte, code, function, gain});
      return Error::success();
    }
  }
  if (!function.getIndices().empty() || values[0x01] == values[0x11])
    return reject("{0}", closest.first < 0
                             ? "expected codes in a tensor of 'i8'"
                             : closest.second);
  closest.first = -1;
  for (auto [type, one] :
       {std::pair<Type, unsigned>(Float8E8M0FNUType::get(context), 127),
        std::pair<Type, unsigned>(Float8E4M3FNType::get(context), 0x38)}) {
    double gain = getGain(one);
    if (isMatch(findWrongScale(values, type, gain, relaxed),
                isGain(values[one]) ? 1 : 0, type)) {
      factors.push_back({Kind::Scale, byte, type, std::nullopt, gain});
      return Error::success();
    }
  }
  return reject("{0}", closest.second);
}

/// Follows the multiplications, divisions and conversions that give `element`.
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
    return checkRounding(first, type);
  }
  if (std::optional<Element> source = undoGather(element))
    return trace(*source);
  if (!element.getComputation()) {
    if (element.isStored() || matchPattern(element.value, m_Constant()))
      return addStored(element);
    return op ? reject("expected only multiplications in a term, found '{0}'",
                       op->getName())
              : reject("expected a term that does not use the sum");
  }

  if (isFP4(type))
    return reject("expected codes that are stored, or unpacked from bytes; "
                  "found the result of '{0}'",
                  op->getName());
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
      if (!type.isF32() && !relaxed)
        return reject("expected a division in 'f32', found {0}", type);
      for (Factor &factor : llvm::drop_begin(factors, next))
        factor.divides = !factor.divides;
    }
  }
  return checkRounding(first, type);
}

/// Reads `element` as a decoded byte if it can, and else as a product.
Error Tracer::traceValue(const Element &element) {
  Expected<ByteFunction> function = ByteFunction::trace(element, loops);
  // Without a byte, only ops that cannot be part of a product need an excuse.
  bool isUnpacking =
      function || isa_and_nonnull<arith::BitcastOp, tensor::ExtractOp>(
                      element.value.getDefiningOp());
  Error undecoded =
      function ? addDecoded(std::move(*function)) : function.takeError();
  if (!undecoded)
    return Error::success();
  std::string reason = llvm::toString(std::move(undecoded));

  size_t first = factors.size();
  Error error = traceProduct(element);
  if (!isUnpacking ||
      (!error && !areFloats(ArrayRef(factors).drop_front(first))))
    return error;
  if (error) {
    llvm::consumeError(std::move(error));
    return reject("{0}", reason);
  }
  factors[first].obstacle = reason;
  return Error::success();
}

Error Tracer::trace(const Element &start) {
  std::optional<Element> stored;
  Element element = skipMoves(start, &stored);
  size_t first = factors.size();
  // A value that is squared again and again has very many factors.
  Error error = ++steps < 200
                    ? traceValue(element)
                    : reject("expected a few factors in a term, found many");
  if (!stored)
    return error;

  // A product or a gather of plain floats is one vector, and is left to its own
  // op.
  ArrayRef<Factor> found = ArrayRef(factors).drop_front(first);
  if (!error &&
      (!areFloats(found) ||
       (found.size() == 1 && found.front().source.pick == stored->pick)))
    return Error::success();
  std::string obstacle = llvm::toString(std::move(error));
  for (const Factor &factor : found)
    if (!factor.obstacle.empty() &&
        (obstacle.empty() || mayHoldFP4(factor.source.value)))
      obstacle = factor.obstacle;
  factors.truncate(first);
  if (isFP4(stored->getType()))
    return reject("{0}", obstacle);
  if (Error error = addStored(*stored))
    return error;
  factors.back().obstacle = obstacle;
  return Error::success();
}

Expected<Term> raising::traceTerm(linalg::LinalgOp op, const LoopNest &loops,
                                  bool relaxed) {
  Value sum = op.getRegionOutputArgs().front();
  if (!sum.getType().isF32() &&
      !(relaxed && isa<Float16Type, BFloat16Type>(sum.getType())))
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

  AffineMap identity =
      AffineMap::getMultiDimIdentityMap(op.getNumLoops(), op.getContext());
  Tracer tracer(loops, relaxed);
  for (Value part : parts)
    if (Error error =
            tracer.trace({part, llvm::to_vector(identity.getResults())}))
      return error;
  if (countKind(tracer.factors, Kind::Code) != 0)
    return std::move(tracer.factors);

  // The vector has obstacles too, but they are not why the codes were missed.
  for (const Factor &factor : tracer.factors)
    if (!factor.obstacle.empty() && mayHoldFP4(factor.source.value))
      return reject("{0}", factor.obstacle);
  return reject("expected FP4 codes times scales of 'f8E4M3FN' or "
                "'f8E8M0FNU' in a term, found no code");
}
