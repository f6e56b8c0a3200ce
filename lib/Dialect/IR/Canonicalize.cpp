//===- Canonicalize.cpp - Static shapes, casts and inverses ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream already folds casts into ops in destination style, like the product.
//
//===----------------------------------------------------------------------===//

#include "StorageLayout.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

using Shape = SmallVector<int64_t>;

/// The shape of `tensor`, with whatever a cast made it forget.
static Shape getKnownShape(Value tensor) {
  auto castOp = tensor.getDefiningOp<tensor::CastOp>();
  if (tensor::canFoldIntoConsumerOp(castOp))
    tensor = castOp.getSource();
  return Shape(cast<ShapedType>(tensor.getType()).getShape());
}

/// Rebuilds `op` with these shapes, and casts around it. `operands` are its
/// tensors and then the rest.
static LogicalResult refine(PatternRewriter &rewriter, Operation *op,
                            SmallVector<Value> operands,
                            ArrayRef<Shape> operandShapes,
                            ArrayRef<Shape> resultShapes) {
  auto withShape = [](Value value, const Shape &shape) -> Type {
    return cast<ShapedType>(value.getType()).clone(shape);
  };
  bool isFiner = false;
  for (auto [operand, shape] : llvm::zip(operands, operandShapes)) {
    // Sizes that disagree are for the run-time checks to report.
    if (failed(verifyCompatibleShape(getKnownShape(operand), shape)))
      return failure();
    isFiner |= withShape(operand, shape) != operand.getType();
  }
  SmallVector<Type> types;
  for (auto [result, shape] : llvm::zip_equal(op->getResults(), resultShapes))
    isFiner |= types.emplace_back(withShape(result, shape)) != result.getType();
  if (!isFiner)
    return failure();

  auto castTo = [&](Type type, Value value) {
    return rewriter.createOrFold<tensor::CastOp>(op->getLoc(), type, value);
  };
  for (auto [operand, shape] : llvm::zip(operands, operandShapes))
    operand = castTo(withShape(operand, shape), operand);
  SmallVector<Value> results =
      clone(rewriter, op, types, operands)->getResults();
  for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
    result = castTo(type, result);
  rewriter.replaceOp(op, results);
  return success();
}

/// An extent that one operand states holds for all.
static LogicalResult refineMatvec(ScaledMatvecOp op,
                                  PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics())
    return failure();
  SmallVector<int64_t> extents = op.getStaticExtents();
  SmallVector<Shape> shapes;
  for (OpOperand &operand : op->getOpOperands()) {
    Shape &shape = shapes.emplace_back();
    for (auto [dim, loop] : llvm::enumerate(op.getLoopsOf(operand))) {
      int64_t size = extents[loop];
      if (ShapedType::isStatic(size) &&
          llvm::MulOverflow(size, op.getElementsPerIteration(operand, dim),
                            size))
        return failure();
      shape.push_back(size);
    }
  }
  return refine(rewriter, op, op->getOperands(), shapes, shapes.back());
}

/// For an op whose tensors have one shape, but for the codes that each element
/// of the last dimension stands for.
template <typename OpT>
static LogicalResult refineGrouped(OpT op, PatternRewriter &rewriter) {
  auto getGroup = [](Value tensor) -> int64_t {
    Type element = getElementTypeOrSelf(tensor);
    return element.isInteger(8) ? 2
                                : std::max<int64_t>(getBlockSize(element), 1);
  };
  SmallVector<Value> inputs =
      llvm::filter_to_vector(op->getOperands(), [](Value operand) {
        return isa<TensorType>(operand.getType());
      });
  if (inputs.empty())
    return failure();
  Shape codes = getKnownShape(op->getResult(0));
  codes.back() = ShapedType::kDynamic;
  for (Value input : inputs) {
    Shape known = getKnownShape(input);
    if (ShapedType::isStatic(known.back()) &&
        llvm::MulOverflow(known.back(), getGroup(input), known.back()))
      return failure();
    for (auto [size, stated] : llvm::zip_equal(codes, known))
      if (ShapedType::isDynamic(size))
        size = stated;
  }
  bool isWhole = true;
  auto getShape = [&](Value tensor) {
    Shape shape = codes;
    if (ShapedType::isStatic(shape.back())) {
      isWhole &= shape.back() % getGroup(tensor) == 0;
      shape.back() /= getGroup(tensor);
    }
    return shape;
  };
  auto operandShapes = llvm::map_to_vector(inputs, getShape);
  auto resultShapes = llvm::map_to_vector(op->getResults(), getShape);
  return isWhole ? refine(rewriter, op, op->getOperands(), operandShapes,
                          resultShapes)
                 : failure();
}

/// The shape of the storage of `plain`, if `plain` suits the layout.
template <typename OpT>
static FailureOr<Shape> getStorageShape(OpBuilder &b, OpT op,
                                        const Shape &plain) {
  Shape storage(ArrayRef(plain).take_front(plain.size() == 3 ? 1 : 0));
  storage.push_back(ShapedType::kDynamic);
  int64_t rows = plain.size() > 1 ? plain.end()[-2] : 1;
  int64_t columns = plain.back(), product = 0;
  Type element = op.getType().getElementType();
  StorageLayout layout = StorageLayout::get(op.getLayout());
  if (layout.holdsCodes &&
      (std::max<int64_t>(rows, 0) % layout.rowMultiple ||
       std::max<int64_t>(columns, 0) %
           (layout.columnMultiple * (isFP4(element) ? 2 : 1))))
    return failure();
  if (rows < 0 || columns < 0)
    return storage;
  if (llvm::MulOverflow(rows, columns, product) || product > int64_t{1} << 48)
    return failure();
  storage.back() = *getConstantIntValue(
      getStorageSize(b, op.getLoc(), op.getLayout(), element,
                     getAsIndexOpFoldResult(b.getContext(), {rows, columns})));
  return storage;
}

static LogicalResult refineSwizzle(SwizzleOp op, PatternRewriter &rewriter) {
  Shape plain = getKnownShape(op.getSource());
  FailureOr<Shape> storage = getStorageShape(rewriter, op, plain);
  if (failed(storage))
    return failure();
  return refine(rewriter, op, {op.getSource()}, plain, *storage);
}

static LogicalResult refineUnswizzle(UnswizzleOp op,
                                     PatternRewriter &rewriter) {
  SmallVector<OpFoldResult> sizes = op.getMixedSizes();
  if (!isa<TensorType>(op.getType()) ||
      failed(foldDynamicOffsetSizeList(sizes)))
    return failure();
  auto [plain, dynamic] = decomposeMixedValues(sizes);
  FailureOr<Shape> storage = getStorageShape(rewriter, op, plain);
  if (failed(storage))
    return failure();
  SmallVector<Value> operands = {op.getStorage()};
  llvm::append_range(operands, dynamic);
  return refine(rewriter, op, operands, *storage, plain);
}

template <typename OpT, typename InverseT>
static LogicalResult foldInverse(OpT op, PatternRewriter &rewriter) {
  auto inverse = op->getOperand(0).template getDefiningOp<InverseT>();
  if (!inverse)
    return failure();
  rewriter.replaceOp(op, inverse->getOperand(0));
  return success();
}

static LogicalResult foldMemRefCasts(ScaledMatvecOp op,
                                     PatternRewriter &rewriter) {
  rewriter.startOpModification(op);
  if (failed(memref::foldMemRefCast(op))) {
    rewriter.cancelOpModification(op);
    return failure();
  }
  rewriter.finalizeOpModification(op);
  return success();
}

void FP4Dialect::getCanonicalizationPatterns(RewritePatternSet &results) const {
  RewritePatternSet patterns(getContext());
  patterns.add(refineMatvec)
      .add(refineGrouped<QuantizeOp>)
      .add(refineGrouped<DequantizeOp>)
      .add(refineGrouped<FromBytesOp>)
      .add(refineGrouped<ToBytesOp>)
      .add(refineSwizzle)
      .add(refineUnswizzle)
      .add(foldInverse<FromBytesOp, ToBytesOp>)
      .add(foldInverse<ToBytesOp, FromBytesOp>)
      .add(foldMemRefCasts);
  for (std::unique_ptr<RewritePattern> &pattern :
       patterns.getNativePatterns()) {
    pattern->addDebugLabels(StringRef(refinementLabel));
    results.add(std::move(pattern));
  }
}
