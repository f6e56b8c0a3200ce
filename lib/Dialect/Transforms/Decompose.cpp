//===- Decompose.cpp - The product as linalg ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Utils/TensorUtils.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "fp4/Dialect/Transforms/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// Splits the last dimension of `tensor` into (block, element).
static Value splitBlocks(OpBuilder &b, Location loc, Value tensor,
                         int64_t blockSize) {
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, tensor);
  SmallVector<ReassociationIndices> groups;
  for (int64_t dim : llvm::seq(static_cast<int64_t>(sizes.size())))
    groups.push_back({dim});
  groups.back().push_back(static_cast<int64_t>(sizes.size()));
  sizes.back() = affine::makeComposedFoldedAffineApply(
      b, loc, b.getAffineSymbolExpr(0).floorDiv(blockSize), {sizes.back()});
  sizes.push_back(b.getIndexAttr(blockSize));
  auto type = RankedTensorType::get(decomposeMixedValues(sizes).first,
                                    getElementTypeOrSelf(tensor));
  return tensor::ExpandShapeOp::create(b, loc, type, tensor, groups, sizes);
}

/// The product of the matrix's element and scale and the vector's.
static Value buildTerm(OpBuilder &b, Location loc, ValueRange args) {
  auto widen = [&](Value value) -> Value {
    if (value.getType().isF32())
      return value;
    return arith::ExtFOp::create(b, loc, b.getF32Type(), value);
  };
  // An element, and its scale if it has one.
  auto scaled = [&](ValueRange factors) -> Value {
    Value element = widen(factors.front());
    if (factors.size() == 1)
      return element;
    return arith::MulFOp::create(b, loc, element, widen(factors.back()));
  };
  Value matrix = scaled(args.take_front(2));
  return arith::MulFOp::create(b, loc, matrix, scaled(args.drop_front(2)));
}

/// The same for the matrix of `expert`, whose elements and scales are `tables`.
static Value buildExpertTerm(OpBuilder &b, ScaledMatvecOp op, ValueRange tables,
                             Value expert, ValueRange vector) {
  Location loc = op.getLoc();
  auto [index, isValid] = clampExpert(b, loc, expert, op.getMatrix());
  SmallVector<Value> position = createIndices(b, loc, op.getNumLoops() + 1);
  position.erase(position.begin(), position.end() - 3);
  position.insert(position.begin(), index);
  SmallVector<Value> args = {
      tensor::ExtractOp::create(b, loc, tables[0], position),
      tensor::ExtractOp::create(b, loc, tables[1],
                                ValueRange(position).drop_back())};
  llvm::append_range(args, vector);
  Value zero = arith::ConstantOp::create(b, loc, b.getF32FloatAttr(0));
  return arith::SelectOp::create(b, loc, isValid, buildTerm(b, loc, args),
                                 zero);
}

static LogicalResult decompose(ScaledMatvecOp op, PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics())
    return rewriter.notifyMatchFailure(op, "FP4 memrefs are packed");
  unsigned elementLoop = op.getNumLoops();
  SmallVector<Value> operands, tables;
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : op->getOpOperands()) {
    SmallVector<unsigned> loops = op.getLoopsOf(operand);
    operands.push_back(operand.get());
    if (op.getElementsPerIteration(operand, loops.size() - 1) != 1) {
      operands.back() =
          splitBlocks(rewriter, op.getLoc(), operand.get(), op.getBlockSize());
      loops.push_back(elementLoop);
    }
    if (op.getExperts() && loops.front() == op.getExpertAxis()) {
      tables.push_back(operands.pop_back_val());
      continue;
    }
    maps.push_back(AffineMap::getMultiDimMapWithTargets(elementLoop + 1, loops,
                                                        op.getContext()));
  }
  SmallVector<utils::IteratorType> iterators = op.getLoopIteratorTypes();
  iterators.push_back(utils::IteratorType::reduction);
  rewriter.replaceOpWithNewOp<linalg::GenericOp>(
      op, op->getResultTypes(), ValueRange(operands).drop_back(), op.getInit(),
      maps, iterators, [&](OpBuilder &b, Location loc, ValueRange args) {
        ValueRange inputs = args.drop_back();
        Value term = tables.empty()
                         ? buildTerm(b, loc, inputs)
                         : buildExpertTerm(b, op, tables, inputs.back(),
                                           inputs.drop_back());
        Value sum = arith::AddFOp::create(b, loc, args.back(), term);
        linalg::YieldOp::create(b, loc, sum);
      });
  return success();
}

void fp4::populateDecomposePatterns(RewritePatternSet &patterns) {
  patterns.add(decompose);
}

namespace {
struct DecomposePass : fp4::impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateDecomposePatterns(patterns);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
