//===- CheckBounds.cpp - No read leaves its tensor ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CheckBounds.h"

#include "IndexRanges.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp4;
using arith::CmpIPredicate;

/// Whether `expr` stays below `extent`, by trying every iteration if they are
/// static and few. Intervals are too wide when two terms share a loop.
static bool isAlwaysInside(AffineExpr expr, ArrayRef<int64_t> loops,
                           int64_t extent) {
  constexpr int64_t maxIterations = 1 << 20;
  SmallVector<int64_t> counts;
  int64_t total = 1;
  for (auto [loop, count] : llvm::enumerate(loops)) {
    counts.push_back(expr.isFunctionOfDim(loop) ? count : 1);
    if (ShapedType::isDynamic(counts.back()) || counts.back() > maxIterations ||
        total * counts.back() > maxIterations)
      return false;
    total *= counts.back();
  }
  SmallVector<int64_t> indices(loops.size());
  auto evaluate = [&](auto &self, AffineExpr term) -> int64_t {
    if (auto dim = dyn_cast<AffineDimExpr>(term))
      return indices[dim.getPosition()];
    auto binary = dyn_cast<AffineBinaryOpExpr>(term);
    if (!binary)
      return cast<AffineConstantExpr>(term).getValue();
    int64_t lhs = self(self, binary.getLHS()),
            rhs = self(self, binary.getRHS());
    switch (term.getKind()) {
    case AffineExprKind::Add:
      return lhs + rhs;
    case AffineExprKind::Mul:
      return lhs * rhs;
    case AffineExprKind::Mod:
      return llvm::mod(lhs, rhs);
    case AffineExprKind::FloorDiv:
      return llvm::divideFloorSigned(lhs, rhs);
    default:
      return llvm::divideCeilSigned(lhs, rhs);
    }
  };
  return llvm::all_of(llvm::seq(total), [&](int64_t iteration) {
    for (auto [index, count] : llvm::zip_equal(indices, counts))
      index = std::exchange(iteration, iteration / count) % count;
    int64_t index = evaluate(evaluate, expr);
    return index >= 0 && index < extent;
  });
}

/// Makes what `access` reads or writes NaN where `isClamped` holds, if it is
/// floats.
static void poison(Operation *access, Value isClamped) {
  auto write = dyn_cast<tensor::InsertSliceOp>(access);
  Value result = write ? Value(write.getSource()) : access->getResult(0);
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(result));
  if (!element || isFP4(element))
    return;
  ImplicitLocOpBuilder b(access->getLoc(),
                         write ? access : access->getNextNode());
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  if (write)
    uses = {&write.getSourceMutable()};
  auto select = [&](OpBuilder &builder, ValueRange values) -> Value {
    Value nan = arith::ConstantOp::create(
        builder, b.getLoc(),
        b.getFloatAttr(element, APFloat::getNaN(element.getFloatSemantics())));
    return arith::SelectOp::create(builder, b.getLoc(), isClamped, nan,
                                   values.front());
  };
  Value poisoned =
      isa<TensorType>(result.getType())
          ? createElementwise(b, b.getLoc(), result,
                              createEmptyLike(b, b.getLoc(), result), select)
          : select(b, result);
  for (OpOperand *use : uses)
    use->set(poisoned);
}

namespace {
/// An index that the host cannot check, and the values that it may take.
struct Limit {
  OpOperand *index;
  Value lowest, highest;
};
} // namespace

/// Returns whether any index had to change.
static Value clamp(BitBuilder &b, ArrayRef<Limit> limits) {
  Value isClamped = b.integer(b.getI1Type(), 0);
  for (auto [index, lowest, highest] : limits) {
    Value clamped = b.createOrFold<arith::MaxSIOp>(
        b.createOrFold<arith::MinSIOp>(index->get(), highest), lowest);
    isClamped = b.createOrFold<arith::OrIOp>(
        isClamped, b.createOrFold<arith::CmpIOp>(CmpIPredicate::ne, clamped,
                                                 index->get()));
    index->set(clamped);
  }
  return isClamped;
}

namespace {
/// Checks one op of a function's body.
class BoundsChecker {
public:
  BoundsChecker(Operation *op, const DenseSet<Value> &deviceValues)
      : b(op), deviceValues(deviceValues),
        isEmpty(b.integer(b.getI1Type(), 0)) {}

  /// Negative or overflowing sizes would let later checks pass wrongly.
  LogicalResult checkSizes(Operation *op, ArrayRef<OpFoldResult> sizes) {
    if (llvm::none_of(sizes, llvm::IsaPred<Value>))
      return success();
    IndexRange elements = b.point(b.getIndexAttr(1));
    for (OpFoldResult size : sizes)
      elements = b.multiply(b.point(size), elements);
    for (OpFoldResult size : sizes)
      if (auto value = dyn_cast<Value>(size))
        elements.low = b.createOrFold<arith::MinSIOp>(elements.low, value);
    return requireZero(
        op, "the overrun of the sizes, past 0 or 2^48 elements, in",
        b.getOverrun(
            elements,
            b.getIndexAttr((int64_t{1} << RangeBuilder::extentBits) + 1)));
  }

  template <typename SliceOp>
  LogicalResult checkSlice(SliceOp op, Value whole) {
    SmallVector<Limit> limits;
    OpOperand *nextOffset = op.getOffsetsMutable().begin();
    for (auto [dim, offset, size, stride] : llvm::enumerate(
             op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides())) {
      OpOperand *operand = isa<Value>(offset) ? nextOffset++ : nullptr;
      OpFoldResult extent = getExtent(whole, dim);
      IndexRange range = b.multiply(b.loop(0, size), b.point(stride));
      if (operand && deviceValues.contains(operand->get())) {
        limits.push_back(
            {operand, b.createOrFold<arith::SubIOp>(b.index(0), range.low),
             b.createOrFold<arith::SubIOp>(getLast(extent), range.high)});
        // The slice must fit at some offset.
        range = b.add(range, b.point(limits.back().lowest));
      } else {
        range = b.add(range, b.point(offset));
      }
      range.low = b.createOrFold<arith::MinSIOp>(range.low, toValue(size));
      // An empty range may lie anywhere.
      isEmpty = b.compare(CmpIPredicate::eq, toValue(size), 0);
      if (failed(requireInside(op, dim, range, extent)))
        return failure();
    }
    if (!limits.empty())
      poison(op, clamp(b, limits));
    return success();
  }

  LogicalResult checkExtract(tensor::ExtractOp op) {
    SmallVector<Limit> limits;
    for (auto [dim, index] : llvm::enumerate(op.getIndicesMutable())) {
      OpFoldResult extent = getExtent(op.getTensor(), dim);
      std::optional<IndexRange> range = findRange(index.get());
      if (!range || !range->isTight) {
        limits.push_back({&index, b.index(0), getLast(extent)});
        range = b.point(b.getIndexAttr(0));
      }
      if (failed(requireInside(op, dim, *range, extent)))
        return failure();
    }
    BitBuilder inPlace(op.getLoc(), OpBuilder(op));
    if (!limits.empty())
      poison(op, clamp(inPlace, limits));
    return success();
  }

  /// A tensor's extents are an array on the host.
  LogicalResult checkDim(tensor::DimOp op) {
    auto type = dyn_cast<RankedTensorType>(op.getSource().getType());
    if (!type)
      return success();
    Value overrun =
        b.getOverrun(b.point(op.getIndex()), b.getIndexAttr(type.getRank()));
    // The host goes on after a failed check.
    if (!op.getConstantIndex())
      clamp(b, Limit{&op.getIndexMutable(), b.index(0),
                     b.index(type.getRank() - 1)});
    return requireZero(op, "the overrun of the rank in", overrun);
  }

  LogicalResult checkLinalg(linalg::LinalgOp op) {
    auto extracts = collectOps<tensor::ExtractOp>(op);
    if (extracts.empty() &&
        llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
          return llvm::all_of(map.getResults(), llvm::IsaPred<AffineDimExpr>);
        }))
      return success();
    for (unsigned loop : llvm::seq(op.getNumLoops())) {
      Value operand;
      unsigned dim = 0;
      if (failed(op.mapIterationSpaceDimToOperandDim(loop, operand, dim)))
        return op.emitOpError("expected an operand with the extent of loop ")
               << loop << ", found none";
      OpFoldResult count = getExtent(operand, dim);
      loops.push_back(b.loop(loop, count));
      isEmpty = b.createOrFold<arith::OrIOp>(
          isEmpty, b.compare(CmpIPredicate::eq, toValue(count), 0));
    }
    for (OpOperand &operand : op->getOpOperands())
      if (failed(checkMap(op, operand)))
        return failure();
    body = op.getBlock();
    followIndices(extracts);
    return success(llvm::all_of(extracts, [&](tensor::ExtractOp extract) {
      return succeeded(checkExtract(extract));
    }));
  }

private:
  LogicalResult checkMap(linalg::LinalgOp op, OpOperand &operand) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      if (isa<AffineDimExpr>(expr))
        continue;
      FailureOr<IndexRange> range = b.evaluate(expr, loops);
      if (failed(range))
        return op.emitOpError("expected positive constants as divisors, found ")
               << AffineMapAttr::get(map);
      Value overrun = b.getOverrun(*range, getExtent(operand.get(), dim));
      int64_t known = getConstantIntValue(overrun).value_or(0);
      if (!range->isTight && known > 0 &&
          known != std::numeric_limits<int64_t>::max() &&
          isAlwaysInside(expr, op.getStaticLoopRanges(),
                         op.getShape(&operand)[dim]))
        continue;
      if (failed(requireZero(op,
                             "the overrun of dimension " + Twine(dim) +
                                 " of operand " +
                                 Twine(operand.getOperandNumber()) + " in",
                             overrun)))
        return failure();
    }
    return success();
  }

  /// Finds the ranges of the values in `body` that `extracts` index with.
  void followIndices(ArrayRef<tensor::ExtractOp> extracts) {
    DenseSet<Value> needed;
    for (tensor::ExtractOp extract : extracts)
      needed.insert_range(extract.getIndices());
    SmallVector<Operation *> ops;
    for (Operation &op : llvm::reverse(*body))
      if (op.getNumResults() == 1 && needed.contains(op.getResult(0)) &&
          llvm::all_of(op.getOperandTypes(), llvm::IsaPred<IndexType>)) {
        ops.push_back(&op);
        needed.insert_range(op.getOperands());
      }
    for (Operation *op : llvm::reverse(ops)) {
      SmallVector<IndexRange> operands;
      for (Value operand : op->getOperands())
        if (std::optional<IndexRange> range = findRange(operand))
          operands.push_back(*range);
      if (auto index = dyn_cast<linalg::IndexOp>(op))
        ranges[index] = loops[index.getDim()];
      else if (operands.size() == op->getNumOperands())
        ranges[op->getResult(0)] = b.evaluate(op, operands);
    }
  }

  std::optional<IndexRange> findRange(Value index) {
    auto [entry, isNew] = ranges.try_emplace(index);
    if (isNew && index.getParentBlock() != body &&
        !deviceValues.contains(index))
      entry->second = b.point(index);
    return entry->second;
  }

  LogicalResult requireInside(Operation *op, size_t dim,
                              const IndexRange &range, OpFoldResult extent) {
    return requireZero(op, "the overrun of dimension " + Twine(dim) + " in",
                       b.getOverrun(range, extent));
  }

  LogicalResult requireZero(Operation *op, const Twine &what, Value overrun) {
    std::string name = (what + " " + op->getName().getStringRef()).str();
    Value zero = b.index(0);
    if (isZeroInteger(overrun))
      return success();
    overrun = b.createOrFold<arith::SelectOp>(isEmpty, zero, overrun);
    std::optional<int64_t> known = getConstantIntValue(overrun);
    if (!known)
      CheckSizeOp::create(b, b.getStringAttr(name), zero, overrun);
    else if (*known != 0)
      return op->emitError("expected ") << name << " to be 0, found " << *known;
    return success();
  }

  OpFoldResult getExtent(Value shaped, size_t dim) {
    return linalg::createFoldedDimOp(b, b.getLoc(), shaped,
                                     static_cast<int64_t>(dim));
  }

  Value getLast(OpFoldResult extent) {
    return b.with<arith::SubIOp>(toValue(extent), 1);
  }

  Value toValue(OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
  }

  RangeBuilder b;
  const DenseSet<Value> &deviceValues;
  /// Whether the op reads nothing.
  Value isEmpty;
  /// Of a `linalg` op.
  Block *body = nullptr;
  SmallVector<IndexRange> loops;
  DenseMap<Value, std::optional<IndexRange>> ranges;
};
} // namespace

/// Moves the tensors and the index arithmetic that are the same in every
/// iteration out of `op`, to where the host can check them.
static LogicalResult hoistInvariants(linalg::LinalgOp op) {
  auto usesTensors = [](Operation &inner) {
    return llvm::any_of(inner.getOperandTypes(), llvm::IsaPred<ShapedType>);
  };
  if (llvm::none_of(*op.getBlock(), usesTensors))
    return success();
  Region *region = op.getBlock()->getParent();
  moveLoopInvariantCode(
      region,
      [&](Value value, Region *) {
        return !region->isAncestor(value.getParentRegion());
      },
      [](Operation *inner, Region *) {
        return isPure(inner) && !isa<linalg::IndexOp, tensor::ExtractOp>(inner);
      },
      [&](Operation *inner, Region *) { inner->moveBefore(op); });
  for (Operation &inner : *op.getBlock())
    if (llvm::any_of(inner.getResultTypes(), llvm::IsaPred<TensorType>))
      return inner.emitOpError("cannot be placed in a kernel: expected "
                               "scalars in the body of a linalg op, found ")
             << inner.getResultTypes()
             << "; read the elements with tensor.extract";
  return success();
}

/// The values that need an element of a tensor, or a float.
static DenseSet<Value> findDeviceValues(func::FuncOp function) {
  DenseSet<Value> values;
  for (Operation &op : function.getOps())
    if (!isa<tensor::DimOp>(op) &&
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return !operand.getType().isIntOrIndex() || values.contains(operand);
        }))
      values.insert_range(op.getResults());
  return values;
}

LogicalResult fp4::checkBounds(func::FuncOp function) {
  for (auto op : llvm::to_vector(function.getOps<linalg::LinalgOp>()))
    if (failed(hoistInvariants(op)))
      return failure();
  DenseSet<Value> deviceValues = findDeviceValues(function);
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(function.getOps()))) {
    auto checker = [&] { return BoundsChecker(op, deviceValues); };
    LogicalResult result =
        TypeSwitch<Operation *, LogicalResult>(op)
            .Case(
                [&](linalg::LinalgOp op) { return checker().checkLinalg(op); })
            .Case([&](tensor::ExtractSliceOp op) {
              return checker().checkSlice(op, op.getSource());
            })
            .Case([&](tensor::InsertSliceOp op) {
              return checker().checkSlice(op, op.getDest());
            })
            .Case([&](tensor::ExtractOp op) {
              return checker().checkExtract(op);
            })
            .Case([&](tensor::DimOp op) { return checker().checkDim(op); })
            .Case<tensor::EmptyOp, UnswizzleOp>([&](auto op) {
              return checker().checkSizes(op, op.getMixedSizes());
            })
            .Case([&](tensor::ExpandShapeOp op) {
              return checker().checkSizes(op, op.getMixedOutputShape());
            })
            .Case([&](tensor::SplatOp op) {
              return checker().checkSizes(
                  op, getMixedValues(op.getType().getShape(),
                                     op.getDynamicSizes(), op.getContext()));
            })
            .Default(success());
    if (failed(result))
      return failure();
  }
  return success();
}
