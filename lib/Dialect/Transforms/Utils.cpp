//===- Utils.cpp - Helpers that passes share ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Utils.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;
using namespace mlir::fp4;

SmallVector<scf::ForallOp> fp4::collectKernels(Operation *root) {
  return llvm::filter_to_vector(collectOps<scf::ForallOp>(root),
                                isForallOver<gpu::GPUBlockMappingAttr>);
}

bool fp4::isZeroTensor(Value tensor) {
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    tensor = fill.value();
  return matchPattern(tensor, m_AnyZeroFloat());
}

Value fp4::fillWithZeros(OpBuilder &b, Location loc, Value destination) {
  Value zero = arith::ConstantOp::create(b, loc, b.getF32FloatAttr(0));
  return linalg::FillOp::create(b, loc, zero, destination).getResult(0);
}

Value fp4::createEmptyLike(OpBuilder &b, Location loc, Value tensor) {
  return tensor::EmptyOp::create(
      b, loc, tensor.getType(), tensor::createDynamicDimValues(b, loc, tensor));
}

FailureOr<int64_t> fp4::getMaxExtent(Value shaped, int64_t dim) {
  return ValueBoundsConstraintSet::computeConstantBound(
      presburger::BoundType::UB, {shaped, dim}, /*stopCondition=*/nullptr,
      /*closedUB=*/true);
}

ScheduleAttr fp4::requireSchedule(ScaledMatvecOp op) {
  if (!op.hasPureTensorSemantics()) {
    op.emitOpError("expected tensors, found memrefs");
    return {};
  }
  if (!op.getScheduleAttr())
    op.emitOpError("expected a schedule, found none; run "
                   "--fp4-select-schedule first");
  return op.getScheduleAttr();
}

void fp4::simplify(Operation *root, RewritePatternSet &&patterns) {
  MLIRContext *context = root->getContext();
  for (Dialect *dialect : context->getLoadedDialects())
    dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    name.getCanonicalizationPatterns(patterns, context);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  tensor::populateFoldTensorEmptyPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));

  // Sharing ops exposes folds, such as a copy of a view onto itself.
  IRRewriter rewriter(context);
  for (bool changed = true; changed;) {
    // The IR is valid whether or not the patterns converge.
    (void)applyPatternsGreedily(root, frozen);
    DominanceInfo dominance(root);
    eliminateCommonSubExpressions(rewriter, dominance, root, &changed);
  }
}

void fp4::simplify(Operation *root) {
  simplify(root, RewritePatternSet(root->getContext()));
}

void fp4::hoistFromSerialLoops(Operation *root) {
  root->walk([](scf::ForOp loop) { moveLoopInvariantCode(loop); });
}

SmallVector<Value> fp4::delinearize(OpBuilder &b, Location loc, Value index,
                                    ArrayRef<OpFoldResult> sizes) {
  // Unsigned division spares the corrections that affine's floordiv needs.
  SmallVector<Value> digits(sizes.size(), index);
  for (size_t dim = sizes.size(); dim > 1; --dim) {
    Value size = getValueOrCreateConstantIndexOp(b, loc, sizes[dim - 1]);
    digits[dim - 2] =
        b.createOrFold<arith::DivUIOp>(loc, digits[dim - 1], size);
    digits[dim - 1] =
        b.createOrFold<arith::RemUIOp>(loc, digits[dim - 1], size);
  }
  return digits;
}

int64_t fp4::getElementBytes(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? 8 : (element.getIntOrFloatBitWidth() + 7) / 8;
}
