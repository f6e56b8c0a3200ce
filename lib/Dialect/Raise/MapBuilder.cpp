//===- MapBuilder.cpp - Generics over the loops of a reduction ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MapBuilder.h"

#include "Dialect/Utils/TensorUtils.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;

MapBuilder::MapBuilder(Location loc, const LoopNest &loops,
                       ArrayRef<AffineExpr> dims)
    : ImplicitLocOpBuilder(loc, loc.getContext()), loops(loops),
      rank(dims.size()), dimOfLoop(loops.getK() + 1, getAffineConstantExpr(0)) {
  setInsertionPointToStart(&body);
  dimOfLoop[loops.pick] = getAffineSymbolExpr(0);
  for (auto [dim, index] : llvm::enumerate(dims))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      dimOfLoop[loop.getPosition()] = getAffineDimExpr(dim);
}

Value MapBuilder::read(Value tensor, ArrayRef<AffineExpr> indices) {
  inputs.push_back(tensor);
  maps.push_back(AffineMap::get(rank, 0, indices, getContext()));
  return body.addArgument(getElementTypeOrSelf(tensor), tensor.getLoc());
}

Value MapBuilder::getIndex(AffineExpr index, Value pick) {
  if (isa<AffineSymbolExpr>(index))
    return pick;
  SmallVector<Value> operands = createIndices(*this, getLoc(), rank);
  if (pick)
    operands.push_back(pick);
  return affine::AffineApplyOp::create(
      *this, AffineMap::get(rank, pick ? 1 : 0, index), operands);
}

Value MapBuilder::extract(Value tensor, ArrayRef<AffineExpr> indices,
                          Value pick) {
  return tensor::ExtractOp::create(
      *this, tensor, llvm::map_to_vector(indices, [&](AffineExpr index) {
        return getIndex(index, pick);
      }));
}

Value MapBuilder::compute(const Element &start) {
  Element element = skipMoves(start);
  if (AffineExpr index = getAffineValue(element);
      index && !matchPattern(element.value, m_Constant()))
    return getValueOrCreateCastToIndexLike(
        *this, getLoc(), element.getType(),
        getIndex(loops.normalize(index).replaceDims(dimOfLoop)));
  Operation *op = element.getComputation();
  if (!op)
    return emit(element);
  SmallVector<Value> operands;
  for (unsigned index : llvm::seq(op->getNumOperands()))
    operands.push_back(compute(element.getOperand(index)));
  return mlir::clone(*this, op, element.getType(), operands)->getResult(0);
}

Value MapBuilder::emit(const Element &element) {
  OpFoldResult scalar =
      element.isTensor() ? getSplat(element.value) : element.value;
  Attribute constant = dyn_cast_if_present<Attribute>(scalar);
  if (auto value = dyn_cast_if_present<Value>(scalar);
      value && !matchPattern(value, m_Constant(&constant)))
    return read(value, {});
  if (constant)
    return arith::ConstantOp::create(*this, cast<TypedAttr>(constant));

  // Gathering a factor here, such as an expert's global scale, spares a kernel.
  if (std::optional<Element> gathered = undoGather(skipMoves(element));
      gathered && gathered->pick &&
      loops.isSame(*gathered->pick, *gathered->pick))
    return emit(*gathered);

  SmallVector<AffineExpr> indices =
      llvm::map_to_vector(element.at, [&](AffineExpr index) {
        return loops.normalize(index).replaceDims(dimOfLoop);
      });
  if (element.spansTensor)
    return read(element.value, indices);
  return extract(element.value, indices,
                 element.pick ? compute(*element.pick) : Value());
}

Value MapBuilder::convert(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(*this, type, value);
  return arith::TruncFOp::create(*this, type, value);
}

Value MapBuilder::finish(OpBuilder &b, Value value,
                         ArrayRef<OpFoldResult> sizes) {
  Value empty = tensor::EmptyOp::create(b, getLoc(), sizes, value.getType());
  maps.push_back(getMultiDimIdentityMap(rank));
  auto copyBody = [&](OpBuilder &b, Location loc, ValueRange args) {
    IRMapping mapping;
    mapping.map(body.getArguments(), args);
    for (Operation &op : body)
      b.clone(op, mapping);
    linalg::YieldOp::create(b, loc, mapping.lookup(value));
  };
  return linalg::GenericOp::create(b, getLoc(), empty.getType(), inputs, empty,
                                   maps,
                                   SmallVector<utils::IteratorType>(
                                       rank, utils::IteratorType::parallel),
                                   copyBody)
      .getResult(0);
}
