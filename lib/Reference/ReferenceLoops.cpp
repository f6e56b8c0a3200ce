//===- ReferenceLoops.cpp - Elementwise ops and reductions on intervals ---===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Interpreter.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fp4;

using reference::Interpreter;
using reference::Sum;
using reference::Tensor;

static Interval getHull(Interval lhs, Interval rhs) {
  return {std::fmin(lhs.low, rhs.low), std::fmax(lhs.high, rhs.high)};
}

LogicalResult Interpreter::evaluateScalar(Operation *op) {
  SmallVector<Interval, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(values[operand].at(0));
  // Unpacking a matrix asks for the same few results over and over.
  bool isKept =
      op->getNumResults() == 1 && operands.size() <= 2 &&
      llvm::all_of(op->getOperandTypes(),
                   llvm::IsaPred<IntegerType, IndexType>) &&
      llvm::all_of(operands, [](Interval operand) {
        return operand.low == operand.high && std::abs(operand.low) <= 256;
      });
  std::tuple<Operation *, int64_t, int64_t> key = {op, 0, 0};
  if (isKept && !operands.empty())
    key = {op, operands.front().low, operands.back().low};
  if (auto known = folded.find(key); isKept && known != folded.end()) {
    values[op->getResult(0)] = splat({}, known->second);
    return success();
  }

  FailureOr<SmallVector<Interval>> results =
      evaluateScalarOp(op, operands, relaxed);
  if (failed(results))
    return failure();
  for (auto [value, result] : llvm::zip_equal(op->getResults(), *results))
    values[value] = splat({}, result);
  if (isKept)
    folded[key] = results->front();
  return success();
}

/// An op that maps over tensors.
LogicalResult Interpreter::evaluateElementwise(Operation *op) {
  SmallVector<Tensor> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value value) { return get(value); });
  SmallVector<int64_t> shape;
  for (const Tensor &operand : operands)
    if (!operand.shape.empty())
      shape = operand.shape;

  Block scalars;
  IRMapping toScalar;
  for (Value operand : op->getOperands())
    toScalar.map(operand, scalars.addArgument(getElementTypeOrSelf(operand),
                                              op->getLoc()));
  OwningOpRef<Operation *> scalarOp = op->clone(toScalar);
  for (Value result : scalarOp.get()->getResults())
    result.setType(getElementTypeOrSelf(result));

  SmallVector<std::vector<Interval>> results(op->getNumResults());
  for (int64_t index : llvm::seq(ShapedType::getNumElements(shape))) {
    FailureOr<SmallVector<Interval>> elements = evaluateScalarOp(
        scalarOp.get(),
        llvm::map_to_vector(operands,
                            [&](const Tensor &operand) {
                              return operand.at(operand.shape.empty() ? 0
                                                                      : index);
                            }),
        relaxed);
    if (failed(elements))
      return failure();
    for (auto [result, element] : llvm::zip_equal(results, *elements))
      result.push_back(element);
  }
  for (auto [value, result] : llvm::zip_equal(op->getResults(), results))
    values[value] = stored(shape, std::move(result));
  return success();
}

/// The factors of the term that `op` adds to its `output`, if it is a sum that
/// the compiler may take in another order.
static SmallVector<Value> findTerm(linalg::LinalgOp op, size_t output,
                                   bool relaxed) {
  if (op.getNumReductionLoops() == 0)
    return {};
  Value sum = op.getRegionOutputArgs()[output];
  Operation *update = op.getBlock()->back().getOperand(output).getDefiningOp();
  if (!isa_and_nonnull<arith::AddFOp, math::FmaOp>(update) ||
      !sum.hasOneUse() || !(sum.getType().isF32() || relaxed))
    return {};
  SmallVector<Value> factors = update->getOperands();
  if (isa<arith::AddFOp>(update) && factors.front() == sum)
    std::swap(factors.front(), factors.back());
  return factors.pop_back_val() == sum ? factors : SmallVector<Value>();
}

/// As `AffineMap::compose`, which makes an expression of every number.
static int64_t evaluateIndex(AffineExpr expr, ArrayRef<int64_t> loops) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return loops[loop.getPosition()];
  return AffineMap::get(loops.size(), 0, expr).compose(loops).front();
}

LogicalResult Interpreter::evaluateLinalg(linalg::LinalgOp op) {
  SmallVector<Tensor> operands = llvm::map_to_vector<1>(
      op->getOperands(), [&](Value operand) { return get(operand); });
  SmallVector<int64_t> extents;
  for (const Tensor &operand : operands)
    llvm::append_range(extents, operand.shape);
  SmallVector<int64_t> ranges = op.getShapesToLoopsMap().compose(extents);
  SmallVector<int64_t> strides = computeSuffixProduct(ranges);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  size_t numInputs = op.getNumDpsInputs();
  SmallVector<std::vector<Interval>> results = llvm::map_to_vector(
      llvm::drop_begin(operands, numInputs),
      [](const Tensor &init) { return init.materialize(); });
  SmallVector<SmallVector<Value>> terms;
  SmallVector<std::vector<Sum>> sums(results.size());
  for (auto [output, result] : llvm::enumerate(results))
    if (!terms.emplace_back(findTerm(op, output, relaxed)).empty())
      sums[output] = std::vector<Sum>(result.begin(), result.end());

  SmallVector<int64_t> places(operands.size());
  for (int64_t iteration : llvm::seq(ShapedType::getNumElements(ranges))) {
    loopIndices = delinearize(iteration, strides);
    for (auto [place, operand, map] : llvm::zip_equal(places, operands, maps))
      place = operand.flatten(
          llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
            return evaluateIndex(index, loopIndices);
          }));
    for (auto [index, argument] :
         llvm::enumerate(op.getBlock()->getArguments()))
      values[argument] = splat(
          {}, index < numInputs ? operands[index].at(places[index])
                                : results[index - numInputs][places[index]]);
    for (Operation &inner : op.getBlock()->without_terminator())
      if (failed(evaluate(&inner)))
        return failure();
    for (auto [place, result, yielded] :
         llvm::zip_equal(llvm::drop_begin(places, numInputs), results,
                         op.getBlock()->back().getOperands()))
      result[place] = values[yielded].at(0);
    for (auto [place, term, sum] :
         llvm::zip_equal(llvm::drop_begin(places, numInputs), terms, sums)) {
      if (term.empty())
        continue;
      sum[place].add(multiply(values[term.front()].at(0),
                              term.size() == 2 ? values[term.back()].at(0)
                                               : Interval{1, 1}));
    }
  }

  // A sum may be taken as it is written, or in f32 in any order.
  for (auto [output, value] : llvm::enumerate(op->getResults())) {
    Type type = getElementTypeOrSelf(value);
    for (auto [result, sum] : llvm::zip(results[output], sums[output]))
      result = getHull(result, {roundTo(type, sum.get().low),
                                roundTo(type, sum.get().high)});
  }
  for (auto [value, init, result] : llvm::zip_equal(
           op->getResults(), llvm::drop_begin(operands, numInputs), results))
    values[value] = stored(init.shape, std::move(result));
  return success();
}

Tensor Interpreter::evaluateSoftmax(linalg::SoftmaxOp op) {
  Tensor input = get(op.getInput());
  int64_t count = input.shape[op.getDimension()];
  int64_t stride = computeSuffixProduct(input.shape)[op.getDimension()];
  // Its expansion rounds each difference, and each step of the sum, to its
  // type.
  double unit = std::ldexp(
      1,
      1 - static_cast<int>(cast<FloatType>(getElementTypeOrSelf(op.getInput()))
                               .getFPMantissaWidth()));
  std::vector<Interval> elements = input.materialize();
  for (int64_t first : llvm::seq(input.size())) {
    if (first / stride % count != 0)
      continue;
    auto row =
        llvm::map_range(llvm::seq(count), [&](int64_t index) -> Interval & {
          return elements[first + index * stride];
        });
    double max = -INFINITY;
    for (Interval x : row)
      max = std::max(max, x.high);
    Interval total = {0, 0};
    for (Interval &x : row) {
      x = {std::exp((x.low - max) * (1 + unit)),
           std::exp((x.high - max) * (1 - unit))};
      total = {total.low + x.low, total.high + x.high};
    }
    double slack = 1 + unit * static_cast<double>(count + 16);
    for (Interval &x : row)
      x = {x.low / total.high / slack - unit * unit,
           x.high / total.low * slack + unit * unit};
  }
  return stored(input.shape, std::move(elements));
}
