//===- Reference.cpp - Tensor ops on intervals ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ReferenceTensor.h"
#include "Runtime/ThreadPool.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;

using reference::stored;
using reference::Tensor;

namespace {
class Interpreter {
public:
  FailureOr<SmallVector<Tensor>> call(func::FuncOp function,
                                      ArrayRef<Tensor> arguments);

private:
  LogicalResult evaluate(Operation *op);
  LogicalResult evaluateElementwise(Operation *op);
  LogicalResult evaluateLinalg(linalg::LinalgOp op);
  LogicalResult evaluateConstant(arith::ConstantOp op);
  Tensor evaluateMatvec(ScaledMatvecOp op);
  Tensor evaluateSlice(tensor::ExtractSliceOp op);
  Tensor evaluateFromBytes(FromBytesOp op);

  Tensor get(Value value) const { return values.lookup(value); }
  SmallVector<int64_t> getIntegers(ArrayRef<OpFoldResult> mixed) const {
    return llvm::map_to_vector(mixed, [&](OpFoldResult size) {
      if (auto value = dyn_cast<Value>(size))
        return static_cast<int64_t>(get(value).at(0).low);
      return cast<IntegerAttr>(cast<Attribute>(size)).getInt();
    });
  }

  DenseMap<Value, Tensor> values;
  /// The iteration of the `linalg` op being evaluated.
  SmallVector<int64_t> loopIndices;
};
} // namespace

static Tensor splat(ArrayRef<int64_t> shape, Interval value) {
  return {SmallVector<int64_t>(shape), [=](int64_t) { return value; }};
}

static Tensor exactScalar(int64_t value) {
  return splat({}, {static_cast<double>(value), static_cast<double>(value)});
}

/// Whether a read of `type` out of bounds gives NaN, and not the nearest
/// element.
static bool isPoisoned(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type)) && !isFP4(type);
}

/// Elements of `type`, from their bits. Narrow types go through a table.
static Tensor decoded(ArrayRef<int64_t> shape, Type type,
                      const std::function<uint64_t(int64_t)> &getBits) {
  auto table = std::make_shared<std::vector<double>>();
  if (!type.isIndex() && type.getIntOrFloatBitWidth() <= 8)
    for (uint64_t bits : llvm::seq(1U << type.getIntOrFloatBitWidth()))
      table->push_back(decodeElement(type, bits));
  return {SmallVector<int64_t>(shape), [=](int64_t index) {
            uint64_t bits = getBits(index);
            double value =
                table->empty() ? decodeElement(type, bits) : (*table)[bits];
            return Interval{value, value};
          }};
}

/// Adds the terms to `sum`, and widens it by the error that they allow.
static void addProducts(Interval &sum, ArrayRef<double> factors,
                        ArrayRef<Interval> vector) {
  auto [low, high] = sum;
  double magnitude = std::max(std::abs(low), std::abs(high));
  for (size_t index = 0; index < factors.size(); ++index) {
    double one = factors[index] * vector[index].low,
           other = factors[index] * vector[index].high;
    low += std::min(one, other);
    high += std::max(one, other);
    magnitude += std::abs(other);
  }
  double slack =
      0x1p-16 * magnitude + 0x1p-126 * static_cast<double>(factors.size());
  sum = std::isfinite(slack) ? Interval{low - slack, high + slack}
                             : Interval{low, high};
}

Tensor Interpreter::evaluateMatvec(ScaledMatvecOp op) {
  Tensor matrix = get(op.getMatrix()), scales = get(op.getMatrixScales());
  Tensor init = get(op.getInit());
  int64_t k = matrix.shape.back(), rows = init.shape.back();
  int64_t block = op.getBlockSize();
  int64_t vectorsPerBatch = op.hasVectorLoop() ? init.shape.end()[-2] : 1;

  std::vector<Interval> vectors = get(op.getVector()).materialize();
  if (op.getVectorScales()) {
    Tensor vectorScales = get(op.getVectorScales());
    for (auto [index, element] : llvm::enumerate(vectors))
      element.low = element.high *=
          vectorScales.at(static_cast<int64_t>(index) / block).low;
  }

  std::vector<Interval> sums = init.materialize();
  int64_t numVectors = rows ? init.size() / rows : 0;
  Tensor experts = op.getExperts() ? get(op.getExperts()) : Tensor();
  runtime::parallelFor(rows, [&](int64_t row) {
    // The row's scaled elements, and which matrix they are from.
    std::vector<double> factors(k);
    int64_t decodedBatch = -1;
    for (int64_t vector : llvm::seq(numVectors)) {
      int64_t batch = vector / vectorsPerBatch;
      if (experts.at) {
        double expert =
            experts.at(experts.shape.size() == 1 ? batch : vector).low;
        if (expert < 0 || expert >= static_cast<double>(matrix.shape.front()))
          continue;
        batch = static_cast<int64_t>(expert);
      }
      int64_t start = (batch * rows + row) * k;
      for (int64_t first = 0; batch != decodedBatch && first < k;
           first += block) {
        double scale = scales.at((start + first) / block).low;
        for (int64_t column : llvm::seq(first, first + block))
          factors[column] = scale * matrix.at(start + column).low;
      }
      decodedBatch = batch;
      addProducts(sums[vector * rows + row], factors,
                  ArrayRef(vectors).slice(vector * k, k));
    }
  });
  return stored(init.shape, std::move(sums));
}

Tensor Interpreter::evaluateSlice(tensor::ExtractSliceOp op) {
  SmallVector<int64_t> offsets = getIntegers(op.getMixedOffsets());
  SmallVector<int64_t> sizes = getIntegers(op.getMixedSizes());
  SmallVector<int64_t> steps = getIntegers(op.getMixedStrides());
  SmallVector<int64_t> shape;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (!op.getDroppedDims().test(dim))
      shape.push_back(size);
  Tensor source = get(op.getSource());
  for (auto [offset, size, step, extent] :
       llvm::zip_equal(offsets, sizes, steps, source.shape)) {
    int64_t reach = (size - 1) * step;
    int64_t inside =
        std::max(std::min(offset, extent - 1 - std::max<int64_t>(reach, 0)),
                 std::max<int64_t>(-reach, 0));
    if (std::exchange(offset, inside) != inside && isPoisoned(op.getType()))
      return splat(shape, {NAN, NAN});
  }
  return {shape, [=, strides = computeSuffixProduct(sizes)](int64_t flat) {
            SmallVector<int64_t> indices = delinearize(flat, strides);
            for (auto [index, offset, step] :
                 llvm::zip_equal(indices, offsets, steps))
              index = offset + index * step;
            return source.atIndices(indices);
          }};
}

Tensor Interpreter::evaluateFromBytes(FromBytesOp op) {
  Tensor bytes = get(op.getBytes());
  SmallVector<int64_t> shape = bytes.shape;
  shape.back() *= 2;
  return decoded(shape, op.getType().getElementType(), [=](int64_t index) {
    return static_cast<int64_t>(bytes.at(index / 2).low) >> (index % 2 * 4) &
           15;
  });
}

LogicalResult Interpreter::evaluateConstant(arith::ConstantOp op) {
  if (!isa<TensorType>(op.getType()))
    return evaluateElementwise(op);
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(op.getValue());
  if (!dense)
    return op.emitOpError("has no value in the reference");
  values[op] = decoded(dense.getType().getShape(), dense.getElementType(),
                       [=](int64_t index) {
                         if (isa<FloatType>(dense.getElementType()))
                           return dense.getValues<APFloat>()[index]
                               .bitcastToAPInt()
                               .getZExtValue();
                         return dense.getValues<APInt>()[index].getZExtValue();
                       });
  return success();
}

/// A scalar op, or one that maps over tensors.
LogicalResult Interpreter::evaluateElementwise(Operation *op) {
  SmallVector<Tensor> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value value) { return get(value); });
  SmallVector<int64_t> shape;
  for (const Tensor &operand : operands)
    if (!operand.shape.empty())
      shape = operand.shape;

  // The same op on scalars, which are all distinct so that no fold merges them.
  Block scalars;
  OwningOpRef<Operation *> scalarOp = op->clone();
  for (OpOperand &operand : scalarOp.get()->getOpOperands())
    operand.set(
        scalars.addArgument(getElementTypeOrSelf(operand.get()), op->getLoc()));
  for (Value result : scalarOp.get()->getResults())
    result.setType(getElementTypeOrSelf(result));

  SmallVector<std::vector<Interval>> results(op->getNumResults());
  for (int64_t index : llvm::seq(ShapedType::getNumElements(shape))) {
    FailureOr<SmallVector<Interval>> elements = evaluateScalarOp(
        scalarOp.get(),
        llvm::map_to_vector(operands, [&](const Tensor &operand) {
          return operand.at(operand.shape.empty() ? 0 : index);
        }));
    if (failed(elements))
      return failure();
    for (auto [result, element] : llvm::zip_equal(results, *elements))
      result.push_back(element);
  }
  for (auto [value, result] : llvm::zip_equal(op->getResults(), results))
    values[value] = stored(shape, std::move(result));
  return success();
}

LogicalResult Interpreter::evaluateLinalg(linalg::LinalgOp op) {
  SmallVector<int64_t> extents;
  for (Value operand : op->getOperands())
    llvm::append_range(extents, get(operand).shape);
  SmallVector<int64_t> ranges = op.getShapesToLoopsMap().compose(extents);
  SmallVector<int64_t> strides = computeSuffixProduct(ranges);
  SmallVector<std::vector<Interval>> results = llvm::map_to_vector(
      op.getDpsInits(), [&](Value init) { return get(init).materialize(); });

  for (int64_t iteration : llvm::seq(ShapedType::getNumElements(ranges))) {
    loopIndices = delinearize(iteration, strides);
    auto getIndices = [&](OpOperand &operand) {
      return op.getMatchingIndexingMap(&operand).compose(loopIndices);
    };
    for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
      Interval element = get(operand->get()).atIndices(getIndices(*operand));
      values[op.getMatchingBlockArgument(operand)] = splat({}, element);
    }
    for (Operation &inner : op.getBlock()->without_terminator())
      if (failed(evaluate(&inner)))
        return failure();
    for (auto [init, result, yielded] :
         llvm::zip_equal(op.getDpsInitsMutable(), results,
                         op.getBlock()->back().getOperands()))
      result[linearize(getIndices(init),
                       computeSuffixProduct(get(init.get()).shape))] =
          get(yielded).at(0);
  }
  for (auto [value, init, result] :
       llvm::zip_equal(op->getResults(), op.getDpsInits(), results)) {
    Tensor tensor = stored(get(init).shape, std::move(result));
    values[value] = tensor;
  }
  return success();
}

LogicalResult Interpreter::evaluate(Operation *op) {
  auto define = [&](Tensor tensor) {
    values[op->getResult(0)] = std::move(tensor);
    return success();
  };
  auto reshape = [&](ArrayRef<int64_t> shape) {
    return define({SmallVector<int64_t>(shape), get(op->getOperand(0)).at});
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](ScaledMatvecOp op) { return define(evaluateMatvec(op)); })
      .Case([&](FromBytesOp op) { return define(evaluateFromBytes(op)); })
      .Case([&](ToBytesOp op) {
        return define(reference::toBytes(get(op.getCodes())));
      })
      .Case([&](DequantizeOp op) {
        return define(
            reference::dequantize(op, get(op.getCodes()), get(op.getScales())));
      })
      .Case([&](SwizzleOp op) {
        return define(reference::swizzle(op, get(op.getSource())));
      })
      .Case([&](UnswizzleOp op) {
        return define(reference::unswizzle(op, get(op.getStorage()),
                                           getIntegers(op.getMixedSizes())));
      })
      .Case([&](QuantizeOp op) {
        auto results = reference::quantize(
            op, get(op.getInput()),
            op.getGlobalScale() ? get(op.getGlobalScale()).at(0).low : 1);
        if (failed(results))
          return failure();
        values[op.getScales()] = results->back();
        return define(results->front());
      })
      .Case([&](linalg::LinalgOp op) { return evaluateLinalg(op); })
      .Case([&](linalg::IndexOp op) {
        return define(exactScalar(loopIndices[op.getDim()]));
      })
      .Case([&](arith::ConstantOp op) { return evaluateConstant(op); })
      .Case(
          [&](tensor::ExtractSliceOp op) { return define(evaluateSlice(op)); })
      .Case([&](tensor::CastOp op) { return define(get(op.getSource())); })
      .Case([&](tensor::EmptyOp op) {
        return define(splat(getIntegers(op.getMixedSizes()), {0, 0}));
      })
      .Case([&](tensor::SplatOp op) {
        return define(splat(
            getIntegers(getMixedValues(op.getType().getShape(),
                                       op.getDynamicSizes(), op.getContext())),
            get(op.getInput()).at(0)));
      })
      .Case([&](tensor::DimOp op) {
        return define(exactScalar(
            get(op.getSource()).shape[getIntegers({op.getIndex()}).front()]));
      })
      .Case([&](tensor::ExtractOp op) {
        Tensor tensor = get(op.getTensor());
        auto indices = getIntegers(getAsOpFoldResult(op.getIndices()));
        return define(
            splat({}, !tensor.contains(indices) && isPoisoned(op.getType())
                          ? Interval{NAN, NAN}
                          : tensor.atIndices(indices)));
      })
      .Case([&](tensor::ExpandShapeOp op) {
        return reshape(getIntegers(op.getMixedOutputShape()));
      })
      .Case([&](tensor::CollapseShapeOp op) {
        SmallVector<int64_t> from = get(op.getSrc()).shape, shape;
        for (const ReassociationIndices &group : op.getReassociationIndices())
          shape.push_back(ShapedType::getNumElements(
              ArrayRef(from).slice(group.front(), group.size())));
        return reshape(shape);
      })
      .Case([&](func::CallOp op) {
        FailureOr<SmallVector<Tensor>> results =
            call(cast<func::FuncOp>(op.resolveCallable()),
                 llvm::map_to_vector(op.getOperands(),
                                     [&](Value value) { return get(value); }));
        if (failed(results))
          return failure();
        for (auto [value, result] : llvm::zip_equal(op.getResults(), *results))
          values[value] = result;
        return success();
      })
      .Default([&](Operation *op) -> LogicalResult {
        if (op->getNumRegions() != 0 ||
            (!op->hasTrait<OpTrait::Elementwise>() &&
             llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>)))
          return op->emitOpError("has no value in the reference");
        return evaluateElementwise(op);
      });
}

FailureOr<SmallVector<Tensor>> Interpreter::call(func::FuncOp function,
                                                 ArrayRef<Tensor> arguments) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("has no value in the reference");
  for (auto [argument, tensor] :
       llvm::zip_equal(function.getArguments(), arguments))
    values[argument] = tensor;
  for (Operation &op : function.front().without_terminator())
    if (failed(evaluate(&op)))
      return failure();
  return llvm::map_to_vector<1>(function.front().back().getOperands(),
                                [&](Value value) { return get(value); });
}

FailureOr<SmallVector<std::vector<Interval>>>
fp4::evaluateReference(func::FuncOp function, ArrayRef<Array> arguments) {
  SmallVector<Tensor> tensors;
  for (auto [array, type] :
       llvm::zip_equal(arguments, function.getArgumentTypes()))
    tensors.push_back(decoded(
        array.getLogicalShape(), getElementTypeOrSelf(type),
        [source = &array](int64_t index) { return source->getBits(index); }));
  FailureOr<SmallVector<Tensor>> results =
      Interpreter().call(function, tensors);
  if (failed(results))
    return failure();
  return llvm::map_to_vector(
      *results, [](const Tensor &result) { return result.materialize(); });
}

llvm::Error
fp4::compareWithReference(func::FuncOp function, ArrayRef<Array> results,
                          ArrayRef<std::vector<Interval>> reference) {
  for (auto [number, result, type, allowed] :
       llvm::enumerate(results, function.getResultTypes(), reference))
    for (int64_t index : llvm::seq(static_cast<int64_t>(allowed.size()))) {
      double found =
          decodeElement(getElementTypeOrSelf(type), result.getBits(index));
      if (!allowed[index].contains(found))
        return llvm::createStringError(llvm::formatv(
            "check failed: expected result {0} at {1} between {2:e8} and "
            "{3:e8}, found {4:e8}",
            number,
            formatShape(delinearize(
                index, computeSuffixProduct(result.getLogicalShape()))),
            allowed[index].low, allowed[index].high, found));
    }
  return llvm::Error::success();
}
