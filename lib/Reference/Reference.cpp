//===- Reference.cpp - Tensor ops on intervals ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Interpreter.h"
#include "Runtime/ThreadPool.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;

using reference::Interpreter;
using reference::splat;
using reference::Tensor;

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

/// Adds the terms to `total`, and widens it by the error that they allow.
static void addProducts(Interval &total, ArrayRef<double> factors,
                        ArrayRef<Interval> vector) {
  reference::Sum sum(total);
  for (size_t index = 0; index < factors.size(); ++index) {
    double one = factors[index] * vector[index].low,
           other = factors[index] * vector[index].high;
    sum.add({std::min(one, other), std::max(one, other)});
  }
  total = sum.get();
}

Tensor Interpreter::evaluateMatmul(tosa::MatmulTBlockScaledOp op) {
  auto widen = [&](Value codes, Value scales) {
    return reference::dequantize(Float64Type::get(op.getContext()), get(codes),
                                 get(scales));
  };
  Tensor a = widen(op.getAData(), op.getAScale()),
         b = widen(op.getBData(), op.getBScale());
  int64_t vectors = a.shape[1], rows = b.shape[1], k = a.shape[2];
  std::vector<Interval> sums(a.shape[0] * vectors * rows, {0, 0}),
      elements = a.materialize();
  runtime::parallelFor(static_cast<int64_t>(sums.size()), [&](int64_t index) {
    int64_t vector = index / rows,
            batch = b.shape[0] == 1 ? 0 : vector / vectors;
    std::vector<double> factors;
    for (int64_t column : llvm::seq(k))
      factors.push_back(b.atIndices({batch, index % rows, column}).low);
    addProducts(sums[index], factors, ArrayRef(elements).slice(vector * k, k));
  });
  return stored({a.shape[0], vectors, rows}, std::move(sums));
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
      element = reference::multiply(
          element, vectorScales.at(static_cast<int64_t>(index) / block));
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

Tensor Interpreter::evaluateInsertion(tensor::InsertSliceOp op) {
  SmallVector<int64_t> offsets = getIntegers(op.getMixedOffsets());
  SmallVector<int64_t> steps = getIntegers(op.getMixedStrides());
  SmallVector<int64_t> strides =
      computeSuffixProduct(getIntegers(op.getMixedSizes()));
  Tensor source = get(op.getSource()), whole = get(op.getDest());
  SmallVector<int64_t> wholeStrides = computeSuffixProduct(whole.shape);
  std::vector<Interval> elements = whole.materialize();
  for (int64_t flat : llvm::seq(source.size())) {
    SmallVector<int64_t> indices = delinearize(flat, strides);
    for (auto [index, offset, step] : llvm::zip_equal(indices, offsets, steps))
      index = offset + index * step;
    if (whole.contains(indices))
      elements[linearize(indices, wholeStrides)] = source.at(flat);
  }
  return stored(whole.shape, std::move(elements));
}

Tensor Interpreter::evaluateConcat(tensor::ConcatOp op) {
  SmallVector<Tensor> parts = llvm::map_to_vector<1>(
      op.getInputs(), [&](Value part) { return get(part); });
  size_t dim = op.getDim();
  SmallVector<int64_t> shape = parts.front().shape;
  for (const Tensor &part : llvm::drop_begin(parts))
    shape[dim] += part.shape[dim];
  return {shape, [=, strides = computeSuffixProduct(shape)](int64_t flat) {
            SmallVector<int64_t> indices = delinearize(flat, strides);
            const Tensor *part = parts.begin();
            for (; indices[dim] >= part->shape[dim]; ++part)
              indices[dim] -= part->shape[dim];
            return part->atIndices(indices);
          }};
}

LogicalResult Interpreter::evaluateConstant(Operation *op, Attribute value) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type)
    return evaluateScalar(op);
  Type element = type.getElementType();
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value)) {
    values[op->getResult(0)] =
        decoded(type.getShape(), element, [=](int64_t index) {
          if (isa<FloatType>(element))
            return dense.getValues<APFloat>()[index]
                .bitcastToAPInt()
                .getZExtValue();
          return dense.getValues<APInt>()[index].getZExtValue();
        });
    return success();
  }

  // In a resource, each element takes whole bytes.
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  size_t size = llvm::divideCeil(width, 8);
  if (!resource || resource.getData().size() != size * type.getNumElements())
    return op->emitOpError("has no value in the reference");
  values[op->getResult(0)] = decoded(
      type.getShape(), element, [=, data = resource.getData()](int64_t index) {
        uint64_t bits = 0;
        std::memcpy(&bits, &data[index * size], size);
        return bits & llvm::maskTrailingOnes<uint64_t>(width);
      });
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
  auto quantize = [&](ScaleRule rule, double globalScale) {
    auto results =
        reference::quantize(op, get(op->getOperand(0)), rule, globalScale);
    if (failed(results))
      return failure();
    values[op->getResult(1)] = results->back();
    return define(results->front());
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](ScaledMatvecOp op) { return define(evaluateMatvec(op)); })
      .Case([&](FromBytesOp op) { return define(evaluateFromBytes(op)); })
      .Case([&](ToBytesOp op) {
        return define(reference::toBytes(get(op.getCodes())));
      })
      .Case([&](tosa::MatmulTBlockScaledOp op) {
        return define(evaluateMatmul(op));
      })
      .Case<DequantizeOp, tosa::CastFromBlockScaledOp>([&](Operation *op) {
        return define(reference::dequantize(
            cast<FloatType>(getElementTypeOrSelf(op->getResult(0))),
            get(op->getOperand(0)), get(op->getOperand(1))));
      })
      .Case([&](SwizzleOp op) {
        return define(reference::swizzle(op, get(op.getSource())));
      })
      .Case([&](UnswizzleOp op) {
        return define(reference::unswizzle(op, get(op.getStorage()),
                                           getIntegers(op.getMixedSizes())));
      })
      .Case([&](QuantizeOp op) {
        return quantize(op.getRule().value_or(ScaleRule::Floor),
                        op.getGlobalScale() ? get(op.getGlobalScale()).at(0).low
                                            : 1);
      })
      .Case([&](tosa::CastToBlockScaledOp) {
        return quantize(ScaleRule::Floor, 1);
      })
      .Case([&](linalg::SoftmaxOp op) { return define(evaluateSoftmax(op)); })
      .Case([&](linalg::LinalgOp op) { return evaluateLinalg(op); })
      .Case([&](linalg::IndexOp op) {
        return define(exactScalar(loopIndices[op.getDim()]));
      })
      .Case([&](arith::ConstantOp op) {
        return evaluateConstant(op, op.getValue());
      })
      .Case([&](tosa::ConstOp op) {
        return evaluateConstant(op, op.getValues());
      })
      .Case([&](tensor::InsertSliceOp op) {
        return define(evaluateInsertion(op));
      })
      .Case([&](tensor::ConcatOp op) { return define(evaluateConcat(op)); })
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
        bool isScalar =
            llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>);
        if (op->getNumRegions() != 0 ||
            !(isScalar || op->hasTrait<OpTrait::Elementwise>() ||
              isa<arith::ScalingExtFOp>(op)))
          return op->emitOpError("has no value in the reference");
        return isScalar ? evaluateScalar(op) : evaluateElementwise(op);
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
fp4::evaluateReference(func::FuncOp function, ArrayRef<Array> arguments,
                       bool relaxed) {
  SmallVector<Tensor> tensors;
  for (auto [array, type] :
       llvm::zip_equal(arguments, function.getArgumentTypes()))
    tensors.push_back(decoded(
        array.getLogicalShape(), getElementTypeOrSelf(type),
        [source = &array](int64_t index) { return source->getBits(index); }));
  FailureOr<SmallVector<Tensor>> results =
      Interpreter(relaxed).call(function, tensors);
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
