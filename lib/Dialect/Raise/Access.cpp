//===- Access.cpp - How a reduction's loops run through a tensor ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Access.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;
using llvm::Expected;

static constexpr int64_t maxSamples = int64_t{1} << 22;

/// The iterations after which `expr` repeats its steps, or `maxSamples` if that
/// is more, or never.
static int64_t getPeriod(AffineExpr expr) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return 1;
  int64_t period =
      std::lcm(getPeriod(binary.getLHS()), getPeriod(binary.getRHS()));
  if (expr.getKind() != AffineExprKind::Add) {
    auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
    bool divides = expr.getKind() != AffineExprKind::Mul;
    if (!constant || (divides && constant.getValue() <= 0))
      return maxSamples;
    if (divides)
      period *= std::min(constant.getValue(), maxSamples);
  }
  return std::min(period, maxSamples);
}

static bool isComputable(AffineExpr expr) {
  bool dividesByZero = false;
  expr.walk([&](AffineExpr part) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(part);
    if (!binary || part.getKind() == AffineExprKind::Add ||
        part.getKind() == AffineExprKind::Mul)
      return;
    auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
    dividesByZero |= !divisor || divisor.getValue() <= 0;
  });
  return expr.isPureAffine() && !dividesByZero;
}

Expected<Samples> Samples::get(const LoopNest &loops,
                               ArrayRef<Factor> factors) {
  SmallVector<AffineExpr> indices, selectors;
  for (const Factor &factor : factors) {
    llvm::append_range(indices, factor.source.at);
    if (factor.unpacking)
      llvm::append_range(selectors, factor.unpacking->getIndices());
  }
  int64_t period = 32; // The larger block.
  for (AffineExpr index : llvm::concat<AffineExpr>(indices, selectors)) {
    if (!isComputable(index))
      return reject("expected affine indices, found {0}", index);
    period = std::min(std::lcm(period, getPeriod(index)), maxSamples);
  }

  Samples samples;
  samples.extents.assign(loops.extents.size(), 1);
  SmallVector<int64_t> first(loops.extents.size(), 0), later = first;
  int64_t total = 1;
  for (unsigned loop : loops.summed) {
    int64_t extent = loops.extents[loop];
    if (ShapedType::isDynamic(extent)) {
      if (std::exchange(samples.isDynamic, true))
        return reject("expected blocks of a static size, found two dynamic "
                      "loops along K");
      later[loop] = period;
      extent = 2 * period;
    }
    samples.extents[loop] = extent;
    if (llvm::MulOverflow(total, extent, total) || total > maxSamples)
      return reject("expected indices that repeat within {0} steps along K",
                    maxSamples);
  }
  for (AffineExpr index : selectors)
    if (evaluate(index, first) != evaluate(index, later) ||
        llvm::any_of(
            llvm::concat<const unsigned>(loops.parallel, ArrayRef(loops.pick)),
            [&](unsigned loop) {
              return loops.normalize(index).isFunctionOfDim(loop);
            }))
      return reject("expected nibbles that alternate along K, found one "
                    "picked by {0}",
                    index);
  if (samples.isDynamic && llvm::none_of(factors, [&](const Factor &factor) {
        return factor.source.spansTensor &&
               !loops.getUsed(factor.source, loops.summed).empty();
      }))
    return reject("expected a dynamic K to be the extent of an operand");
  return samples;
}

void Samples::forEach(function_ref<void(ArrayRef<int64_t>)> visit) const {
  SmallVector<int64_t> indices(extents.size(), 0);
  for (size_t loop = 0; loop < extents.size();) {
    visit(indices);
    for (loop = 0; loop < extents.size() && ++indices[loop] == extents[loop];)
      indices[loop++] = 0;
  }
}

namespace {
/// Dimensions whose strides among themselves are static, as one.
struct Run {
  AffineExpr index;
  int64_t extent;
};
} // namespace

static SmallVector<Run> getRuns(const Element &element) {
  SmallVector<Run> runs;
  for (auto [index, size] : llvm::zip_equal(
           element.at, cast<ShapedType>(element.value.getType()).getShape())) {
    if (size == 1)
      continue;
    if (runs.empty() || ShapedType::isDynamic(size)) {
      runs.push_back({index, size});
      continue;
    }
    Run &run = runs.back();
    run.index = run.index * size + index;
    if (ShapedType::isStatic(run.extent) &&
        llvm::MulOverflow(run.extent, size, run.extent))
      run.extent = 0;
  }
  return runs;
}

Expected<Access> Access::get(const Element &element, StringRef name,
                             const LoopNest &loops, const Samples &samples) {
  if (!element.isTensor())
    return reject("expected a tensor for the {0}, found a scalar", name);
  MLIRContext *context = element.value.getContext();
  auto irregular = [&] {
    return reject(
        "expected the loops to run through all of the {0} in "
        "order, found {1} into {2}",
        name,
        AffineMap::get(loops.pick, element.pick ? 1 : 0, element.at, context),
        element.value.getType());
  };
  Access access{element.value, {}, {}};
  samples.forEach([&](ArrayRef<int64_t>) { access.positions.push_back(0); });

  for (const Run &run : getRuns(element)) {
    // Pairs of a stride and a loop.
    SmallVector<std::pair<int64_t, unsigned>> digits;
    AffineExpr rest = loops.normalize(run.index);
    for (unsigned loop :
         llvm::concat<const unsigned>(loops.parallel, ArrayRef(loops.pick))) {
      if (!rest.isFunctionOfDim(loop))
        continue;
      SmallVector<int64_t> step(loops.getK(), 0);
      step[loop] = 1;
      int64_t stride = evaluate(rest, step);
      rest = loops.normalize(rest - getAffineDimExpr(loop, context) * stride);
      if (rest.isFunctionOfDim(loop))
        return irregular();
      digits.emplace_back(stride, loop);
    }
    SmallVector<int64_t> offsets;
    int64_t stride = 0;
    samples.forEach([&](ArrayRef<int64_t> indices) {
      stride = std::gcd(stride, offsets.emplace_back(evaluate(rest, indices)));
    });
    if (stride != 0) {
      digits.emplace_back(stride, loops.getK());
      for (auto [position, offset] : llvm::zip(access.positions, offsets))
        position = offset / stride;
    }

    llvm::sort(digits, std::greater<>());
    if (digits.empty() || digits.back().first != 1 || run.extent == 0)
      return irregular();
    int64_t span = run.extent;
    for (auto [stride, loop] : digits) {
      bool isStatic = ShapedType::isStatic(span);
      int64_t extent = isStatic ? span / stride : span;
      int64_t expected =
          loop == loops.getK() ? ShapedType::kDynamic : loops.extents[loop];
      // Such a tensor may be longer than the loop, which the op would refuse.
      bool mayBeLonger =
          !isStatic && !element.spansTensor &&
          (loop == loops.getK() ? !samples.isDynamic
                                : ShapedType::isStatic(expected));
      if (mayBeLonger || (isStatic && (span % stride != 0 || extent <= 1)) ||
          failed(verifyCompatibleDims({extent, expected})) ||
          access.getExtent(loop) != 1)
        return irregular();
      access.axes.push_back({loop, extent});
      span = stride;
    }
  }
  return access;
}

int64_t Access::getExtent(unsigned loop) const {
  for (const Axis &axis : axes)
    if (axis.loop == loop)
      return axis.extent;
  return 1;
}
