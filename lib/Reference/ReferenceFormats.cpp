//===- ReferenceFormats.cpp - Quantization and layouts, plainly -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ReferenceTensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;
using reference::Tensor;

static APFloat convertTo(const llvm::fltSemantics &format, double value) {
  APFloat rounded(value);
  bool losesInfo = false;
  rounded.convert(format, APFloat::rmNearestTiesToEven, &losesInfo);
  return rounded;
}

static double getMXFP4Scale(double max, ScaleRule rule) {
  if (max == 0)
    return 0x1p-127;
  int exponent = std::ilogb(max);
  double significand = std::ldexp(max, -exponent);
  bool doubles = rule == ScaleRule::Even
                     ? significand >= 1.75
                     : rule == ScaleRule::RCeil && significand > 1.5;
  return std::ldexp(1.0, std::max(exponent - 2 + doubles, -127));
}

static double getNVFP4Scale(float max, float globalScale) {
  float wanted = max / (6 * globalScale);
  return wanted == 0 ? 1
                     : convertTo(APFloat::Float8E4M3FN(),
                                 std::clamp(wanted, 0x1p-9F, 448.0F))
                           .convertToDouble();
}

/// Whether the users of codes or scales can do with bounds for them.
static bool takesIntervals(Value value) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (auto product = dyn_cast<ScaledMatvecOp>(user))
      return value != product.getMatrix() && value != product.getMatrixScales();
    return isa<func::ReturnOp>(user) &&
           cast<func::FuncOp>(user->getParentOp()).isPublic();
  });
}

FailureOr<std::array<Tensor, 2>> reference::quantize(Operation *op,
                                                     const Tensor &input,
                                                     ScaleRule rule,
                                                     double globalScale) {
  int64_t blockSize = getBlockSize(getElementTypeOrSelf(op->getResult(1)));
  std::vector<Interval> codes = input.materialize(), scales;
  if (llvm::any_of(codes, [](Interval x) { return x.low < x.high; }) &&
      !llvm::all_of(op->getResults(), takesIntervals))
    return op->emitOpError(
        "has no value in the reference: expected an exact input, or results "
        "that are only returned or used as a product's vectors");

  auto global = static_cast<float>(globalScale);
  auto getScale = [&](double max) {
    return std::isinf(max)   ? NAN
           : blockSize == 32 ? getMXFP4Scale(max, rule)
                             : getNVFP4Scale(static_cast<float>(max), global);
  };
  auto getCode = [&](double value, double scale) {
    float quotient =
        std::isnan(scale)
            ? 0
            : static_cast<float>(value) / (static_cast<float>(scale) * global);
    return convertTo(APFloat::Float4E2M1FN(), std::clamp(quotient, -6.0F, 6.0F))
        .convertToDouble();
  };
  for (size_t first = 0; first < codes.size(); first += blockSize) {
    auto block = MutableArrayRef(codes).slice(first, blockSize);
    Interval max = {0, 0};
    for (Interval x : block)
      max = std::isnan(x.low) ? Interval{INFINITY, INFINITY}
                              : Interval{std::max({max.low, x.low, -x.high}),
                                         std::max({max.high, -x.low, x.high})};
    // Scales grow with the magnitude, but NVFP4 gives zeros the scale 1.
    auto [low, high] = std::minmax(
        {getScale(max.low), getScale(max.high),
         getScale(std::clamp<double>(0x1p-126, max.low, max.high))});
    scales.push_back({low, high});
    for (Interval &x : block)
      x = {std::min(getCode(x.low, low), getCode(x.low, high)),
           std::max(getCode(x.high, low), getCode(x.high, high))};
  }
  SmallVector<int64_t> shape = input.shape;
  shape.back() /= blockSize;
  return std::array{stored(input.shape, std::move(codes)),
                    stored(shape, std::move(scales))};
}

Tensor reference::dequantize(FloatType type, const Tensor &codes,
                             const Tensor &scales) {
  return {codes.shape,
          [=, format = &type.getFloatSemantics(),
           block = codes.size() /
                   std::max<int64_t>(scales.size(), 1)](int64_t index) {
            double value = convertTo(*format, codes.at(index).low *
                                                  scales.at(index / block).low)
                               .convertToDouble();
            return Interval{value, value};
          }};
}

Tensor reference::toBytes(const Tensor &codes) {
  SmallVector<int64_t> shape = codes.shape;
  shape.back() /= 2;
  return {shape, [=](int64_t index) {
            auto code = [&](int64_t at) {
              return convertTo(APFloat::Float4E2M1FN(), codes.at(at).low)
                  .bitcastToAPInt()
                  .getZExtValue();
            };
            auto byte = static_cast<double>(static_cast<int8_t>(
                code(2 * index) | code(2 * index + 1) << 4));
            return Interval{byte, byte};
          }};
}

namespace {
/// The formulas that cuBLAS and AITER use, for a stack of matrices.
struct Swizzler {
  Swizzler(Layout layout, ArrayRef<int64_t> shape, Type element)
      : layout(layout), perByte(isFP4(element) ? 2 : 1),
        rows(shape.size() > 1 ? shape.end()[-2] : 1),
        columns(shape.back() / perByte) {}

  int64_t getMatrixSize() const {
    auto up = [](int64_t size, int64_t multiple) {
      return (size + multiple - 1) / multiple * multiple;
    };
    return perByte *
           (layout == Layout::Blocked128x4  ? up(rows, 128) * up(columns, 4)
            : layout == Layout::AITERScales ? up(rows, 256) * up(columns, 8)
                                            : rows * columns);
  }

  /// Where the element at a row-major `index` is stored.
  int64_t getOffset(int64_t index) const {
    int64_t byte = index / perByte, c = byte % columns,
            r = byte / columns % rows;
    int64_t offset =
        ((r / 16) * (columns / 16) + c / 16) * 256 + r % 16 * 16 + c % 16;
    if (layout == Layout::Blocked128x4)
      offset = ((r / 128) * ((columns + 3) / 4) + c / 4) * 512 + r % 32 * 16 +
               r / 32 % 4 * 4 + c % 4;
    else if (layout == Layout::AITERScales)
      offset = ((r / 32) * ((columns + 7) / 8) + c / 8) * 256 + c % 4 * 64 +
               r % 16 * 4 + c / 4 % 2 * 2 + r / 16 % 2;
    return byte / columns / rows * getMatrixSize() + offset * perByte +
           index % perByte;
  }

  Layout layout;
  int64_t perByte, rows, columns;
};
} // namespace

Tensor reference::swizzle(SwizzleOp op, const Tensor &source) {
  Type element = op.getType().getElementType();
  Swizzler swizzler(op.getLayout(), source.shape, element);
  SmallVector<int64_t> shape(
      ArrayRef(source.shape).take_front(op.getType().getRank() - 1));
  shape.push_back(swizzler.getMatrixSize());
  double padding = decodeElement(element, 0);
  std::vector<Interval> elements(ShapedType::getNumElements(shape),
                                 {padding, padding});
  for (int64_t index : llvm::seq(source.size()))
    elements[swizzler.getOffset(index)] = source.at(index);
  return stored(shape, std::move(elements));
}

Tensor reference::unswizzle(UnswizzleOp op, const Tensor &storage,
                            ArrayRef<int64_t> shape) {
  Swizzler swizzler(op.getLayout(), shape, op.getType().getElementType());
  return {SmallVector<int64_t>(shape),
          [=](int64_t index) { return storage.at(swizzler.getOffset(index)); }};
}
