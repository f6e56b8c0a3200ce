//===- BuildProduct.cpp - The ops that replace a reduction ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction.h"

#include "Dialect/Utils/TensorUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;

/// `product` times or over `value`, which holds `factor`. Null stands for 1.
static Value applyFactor(MapBuilder &map, Value product, const Factor &factor,
                         Value value) {
  value = map.convert(map.createOrFold<arith::BitcastOp>(factor.type, value),
                      map.getF32Type());
  if (!factor.divides)
    return product ? arith::MulFOp::create(map, product, value) : value;
  if (!product)
    product = arith::ConstantOp::create(map, map.getF32FloatAttr(1));
  return arith::DivFOp::create(map, product, value);
}

OpFoldResult Contraction::getSize(OpBuilder &b, unsigned loop) {
  if (ShapedType::isStatic(loops.extents[loop]))
    return b.getIndexAttr(loops.extents[loop]);
  // Only static loops are split, so this is one of the op's own.
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  return getValueOrCreateConstantIndexOp(
      b, op.getLoc(),
      tensor::getMixedSize(b, op.getLoc(), output.tensor,
                           *map.getResultPosition(b.getAffineDimExpr(loop))));
}

/// A tensor with `dimensions`, in which K has `k` elements.
Value Contraction::buildOverLoops(
    OpBuilder &b, const Dimensions &dimensions, OpFoldResult k,
    function_ref<Value(MapBuilder &)> getElement) {
  Access access;
  SmallVector<AffineExpr> dims;
  SmallVector<OpFoldResult> sizes;
  for (ArrayRef<unsigned> dimension : dimensions)
    for (unsigned loop : dimension) {
      dims.push_back(b.getAffineDimExpr(loop));
      sizes.push_back(loop == loops.getK() ? k : getSize(b, loop));
      access.axes.push_back({loop, decomposeMixedValues(sizes).first.back()});
    }
  MapBuilder map(op.getLoc(), loops, dims);
  access.tensor = map.finish(b, getElement(map), sizes);
  return gather(b, op.getLoc(), access, dimensions);
}

Value Contraction::buildVector(OpBuilder &b, Value matrixOperand) {
  Location loc = op.getLoc();
  const Operand &first = vector.floats.front();
  bool isSingle = vector.floats.size() == 1 && !first.factor->divides;
  bool isRepeated = llvm::any_of(pickLoops, [&](unsigned loop) {
    return matrix.codes.factor->source.pick &&
           !llvm::is_contained(vector.loops, loop);
  });
  if (isSingle && !isRepeated && first.factor->kind == Factor::Kind::Float &&
      isa<AffineDimExpr>(first.column))
    return gather(b, loc, first.access, vectorDimensions);

  auto getElement = [&](MapBuilder &map) {
    Value product;
    for (const Operand &part : vector.floats) {
      Value tensor = gather(b, loc, part.access, getOwnDimensions(part.access));
      SmallVector<AffineExpr> indices;
      for (const Axis &axis : part.access.axes) {
        AffineExpr dim = map.getDim(axis.loop);
        indices.push_back(
            axis.loop == loops.getK() ? part.column.replaceDims(dim) : dim);
      }
      Value value = map.read(tensor, indices);
      if (!isSingle) {
        product = applyFactor(map, product, *part.factor, value);
        continue;
      }
      // One factor stays narrow, for the faster kernels. bf16 holds all of FP8.
      product = map.createOrFold<arith::BitcastOp>(part.factor->type, value);
      if (part.factor->kind != Factor::Kind::Float)
        product = map.convert(product, map.getBF16Type());
    }
    return product;
  };
  OpFoldResult k = tensor::getMixedSizes(b, loc, matrixOperand).back();
  return buildOverLoops(b, vectorDimensions, k, getElement);
}

Value Contraction::buildExperts(OpBuilder &b) {
  // The op takes the index as it was before its cast, or else as 64 bits.
  Element index = skipMoves(*pick);
  if (isa_and_nonnull<arith::IndexCastOp>(index.getComputation()))
    if (Element source = skipMoves(index.getOperand(0));
        source.getType().isInteger(32) || source.getType().isInteger(64))
      index = source;
  return buildOverLoops(b, expertDimensions, {}, [&](MapBuilder &map) -> Value {
    Value expert = map.compute(index);
    if (!expert.getType().isIndex())
      return expert;
    return arith::IndexCastOp::create(map, map.getI64Type(), expert);
  });
}

/// The reduction's `outs`, plus `sum` times `gain` and the other factors.
Value Contraction::buildEpilogue(OpBuilder &b, Value sum, double gain) {
  Location loc = op.getLoc();
  Value init = output.tensor;
  SmallVector<AffineExpr> dims(
      op.getMatchingIndexingMap(op.getDpsInitOperand(0)).getResults());
  // The halves of a split loop are dimensions of their own here.
  Dimensions own = getOwnDimensions(output);
  if (!loops.splits.empty()) {
    sum = gather(b, loc, {sum, output.axes, {}}, own);
    init = gather(b, loc, output, own);
    dims = llvm::map_to_vector(output.axes, [&](const Axis &axis) {
      return b.getAffineDimExpr(axis.loop);
    });
  }

  MapBuilder map(loc, loops, dims);
  ArrayRef<AffineExpr> same =
      b.getMultiDimIdentityMap(dims.size()).getResults();
  Value value = map.read(sum, same);
  if (gain != 1)
    value = arith::MulFOp::create(
        map, value,
        arith::ConstantOp::create(map, b.getFloatAttr(b.getF32Type(), gain)));
  for (const Factor *factor : others)
    value = applyFactor(map, value, *factor, map.emit(factor->source));
  if (!isZeroTensor(output.tensor))
    value = arith::AddFOp::create(
        map, value, map.convert(map.read(init, same), b.getF32Type()));
  Value result = map.finish(b, map.convert(value, getElementTypeOrSelf(init)),
                            tensor::getMixedSizes(b, loc, init));
  result = b.createOrFold<tensor::CastOp>(loc, init.getType(), result);
  return loops.splits.empty() ? result : scatter(b, loc, result, output, own);
}

Value Contraction::build(OpBuilder &b) {
  Location loc = op.getLoc();
  auto getOperand = [&](const Operand &operand,
                        const Dimensions &dimensions) -> Value {
    if (!operand)
      return {};
    Value tensor = gather(b, loc, operand.access, dimensions);
    if (operand.factor->unpacking)
      return fromBytes(b, loc, tensor);
    return b.createOrFold<arith::BitcastOp>(
        loc, cast<ShapedType>(tensor.getType()).clone(operand.factor->type),
        tensor);
  };
  Value codes = getOperand(matrix.codes, matrixDimensions);
  Value scales = getOperand(matrix.scales, matrixDimensions);
  Value elements = vector.codes ? getOperand(vector.codes, vectorDimensions)
                                : buildVector(b, codes);
  Value elementScales = getOperand(vector.scales, vectorDimensions);
  Value experts = matrix.codes.factor->source.pick ? buildExperts(b) : Value();

  double gain = 1;
  for (const Factor &factor : term)
    gain = factor.divides ? gain / factor.gain : gain * factor.gain;
  Value init = gather(b, loc, output, outputDimensions);
  bool hasEpilogue =
      !others.empty() || gain != 1 || !getElementTypeOrSelf(init).isF32();
  if (hasEpilogue || (init != output.tensor && isZeroTensor(output.tensor)))
    init = fillWithZeros(
        b, loc,
        tensor::EmptyOp::create(
            b, loc, cast<ShapedType>(init.getType()).clone(b.getF32Type()),
            tensor::createDynamicDimValues(b, loc, init)));

  Value sum =
      createProduct(b, loc, codes, scales, elements, elementScales, init);
  if (experts)
    sum.getDefiningOp<ScaledMatvecOp>().getExpertsMutable().assign(experts);
  sum = scatter(b, loc, sum, output, outputDimensions);
  return hasEpilogue ? buildEpilogue(b, sum, gain) : sum;
}
