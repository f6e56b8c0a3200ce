//===- SinkReshapes.cpp - Reshapes between a product and its epilogue -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SinkReshapes.h"

#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"

using namespace mlir;
using namespace mlir::fp4;

/// Whether `tensor` is a product, or its epilogue so far.
static bool isFromProduct(Value tensor) {
  return tensor.getDefiningOp<ScaledMatvecOp>() ||
         isEpilogue(tensor.getDefiningOp());
}

/// The reshape of a product that `input` reads element for element, or null.
static Operation *getReshape(OpOperand &input) {
  Operation *reshape = input.get().getDefiningOp();
  if (!isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
          reshape) ||
      !isFromProduct(reshape->getOperand(0)) ||
      !reshape->getOperand(0).hasOneUse() ||
      !cast<linalg::LinalgOp>(input.getOwner())
           .getMatchingIndexingMap(&input)
           .isIdentity())
    return nullptr;
  return reshape;
}

/// The indices in the result of `reshape` of the element at `indices` in its
/// source.
static SmallVector<OpFoldResult> reshapeIndices(OpBuilder &b,
                                                Operation *reshape,
                                                ArrayRef<OpFoldResult> wide,
                                                ValueRange indices) {
  Location loc = reshape->getLoc();
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(reshape))
    return splitIndices(b, loc, expand.getReassociationIndices(), wide,
                        getAsOpFoldResult(indices));
  return mergeIndices(
      b, loc, cast<tensor::CollapseShapeOp>(reshape).getReassociationIndices(),
      wide, getAsOpFoldResult(indices));
}

/// Rebuilds `op` over the source of `reshape`. It reads its other inputs by
/// index, so they need no reshape, which their strides might make a copy.
static void sink(linalg::GenericOp op, Operation *reshape,
                 ArrayRef<OpOperand *> products) {
  IRRewriter b(op);
  Location loc = op.getLoc();
  Value source = reshape->getOperand(0);
  auto type = cast<RankedTensorType>(source.getType());
  auto expand = dyn_cast<tensor::ExpandShapeOp>(reshape);
  SmallVector<OpFoldResult> wide = expand
                                       ? expand.getMixedOutputShape()
                                       : tensor::getMixedSizes(b, loc, source);
  SmallVector<Value> inputs, outputs;
  for (OpOperand *product : products)
    inputs.push_back(product->get().getDefiningOp()->getOperand(0));
  for (Value result : op.getResults())
    outputs.push_back(tensor::EmptyOp::create(
        b, loc, type.clone(getElementTypeOrSelf(result)),
        tensor::createDynamicDimValues(b, loc, source)));

  auto buildBody = [&](OpBuilder &b, Location loc, ValueRange args) {
    auto read = [&](OpOperand &input) {
      const auto *found = llvm::find(products, &input);
      return found == products.end() ? Value() : args[found - products.begin()];
    };
    SmallVector<OpFoldResult> loops =
        reshapeIndices(b, reshape, wide, createIndices(b, loc, type.getRank()));
    linalg::YieldOp::create(b, loc,
                            inlineBody(b, op, loops, /*outputs=*/{}, read));
  };
  auto sunk = linalg::GenericOp::create(
      b, loc, ValueRange(outputs).getTypes(), inputs, outputs,
      SmallVector<AffineMap>(inputs.size() + outputs.size(),
                             b.getMultiDimIdentityMap(type.getRank())),
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel),
      buildBody);
  for (auto [old, result] :
       llvm::zip_equal(op.getResults(), sunk.getResults())) {
    SmallVector<Value> operands = reshape->getOperands();
    operands.front() = result;
    Type shaped = cast<ShapedType>(reshape->getResult(0).getType())
                      .clone(getElementTypeOrSelf(old));
    b.replaceAllUsesWith(
        old, b.createOrFold<tensor::CastOp>(
                 loc, old.getType(),
                 mlir::clone(b, reshape, shaped, operands)->getResult(0)));
  }
  eraseUnused(op.getOperation());
}

/// Whether the two reshape the same shape in the same way.
static bool areAlike(Operation *lhs, Operation *rhs) {
  return lhs->getName() == rhs->getName() &&
         lhs->getAttrDictionary() == rhs->getAttrDictionary() &&
         cast<ShapedType>(lhs->getOperand(0).getType()).getShape() ==
             cast<ShapedType>(rhs->getOperand(0).getType()).getShape();
}

bool fp4::sinkReshapes(func::FuncOp function) {
  bool changed = false;
  for (auto op : llvm::to_vector(function.getOps<linalg::GenericOp>())) {
    if (!op.hasPureTensorSemantics() || op.getNumReductionLoops() != 0 ||
        op->use_empty() || op.getNumLoops() == 0 ||
        llvm::any_of(op.getInputs(), isFromProduct) ||
        llvm::any_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
          return !op.getMatchingIndexingMap(&init).isIdentity() ||
                 op.payloadUsesValueFromOperand(&init);
        }))
      continue;
    Operation *first = nullptr;
    SmallVector<OpOperand *> products;
    for (OpOperand *input : op.getDpsInputOperands()) {
      Operation *reshape = getReshape(*input);
      if (!reshape || (first && !areAlike(first, reshape)) ||
          llvm::any_of(reshape->getUsers(),
                       [&](Operation *user) { return user != op; }))
        continue;
      first = reshape;
      products.push_back(input);
    }
    if (first)
      sink(op, first, products);
    changed |= first != nullptr;
  }
  return changed;
}
