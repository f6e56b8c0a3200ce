//===- FuseEpilogues.cpp - One consumer for each product ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "PairRows.h"
#include "Passes.h"
#include "SinkReshapes.h"
#include "SliceProducts.h"
#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_FUSEEPILOGUESPASS
#include "Transforms/Fusion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static bool isParallel(linalg::LinalgOp op) {
  return op.hasPureTensorSemantics() && op.getNumReductionLoops() == 0;
}

/// Routes every use of `op` through a generic that adds `addend`, or else
/// through a copy.
static void insertEpilogue(RewriterBase &rewriter, ScaledMatvecOp op,
                           Value addend) {
  rewriter.setInsertionPointAfter(op);
  Location loc = op.getLoc();
  Value sum = op.getResult(),
        empty = createEmptyLike(rewriter, loc, op.getInit());
  Value result =
      addend ? createElementwise(rewriter, loc, {sum, addend}, empty,
                                 [&](OpBuilder &b, ValueRange args) -> Value {
                                   return arith::AddFOp::create(b, loc, args[0],
                                                                args[1]);
                                 })
             : linalg::CopyOp::create(rewriter, loc, sum, empty).getResult(0);
  rewriter.replaceAllUsesExcept(sum, result, result.getDefiningOp());
}

/// Starts the sum from zero. `outs` is then an ordinary input of the epilogue,
/// which is never written.
static void moveInitToEpilogue(RewriterBase &rewriter, ScaledMatvecOp op) {
  Value init = op.getInit();
  rewriter.setInsertionPoint(op);
  Value zeros = fillWithZeros(rewriter, op.getLoc(),
                              createEmptyLike(rewriter, op.getLoc(), init));
  rewriter.modifyOpInPlace(op, [&] { op.getInitMutable().assign(zeros); });
  if (!isZeroTensor(init))
    insertEpilogue(rewriter, op, init);
}

/// A default schedule also depends on whether the vectors are quantized here,
/// and vectors can be grouped by only one choice of experts.
static bool haveSameSchedule(ScaledMatvecOp lhs, ScaledMatvecOp rhs) {
  return lhs.getProperties() == rhs.getProperties() &&
         lhs.getExperts() == rhs.getExperts() &&
         llvm::equal(lhs->getOperandTypes(), rhs->getOperandTypes()) &&
         (lhs.getSchedule() || lhs.getVector().getDefiningOp<QuantizeOp>() ==
                                   rhs.getVector().getDefiningOp<QuantizeOp>());
}

/// Whether the one use of `op` can share its kernel.
static bool hasEpilogue(ScaledMatvecOp op) {
  if (!op->hasOneUse())
    return false;
  OpOperand &use = *op->use_begin();
  auto consumer = dyn_cast<linalg::GenericOp>(use.getOwner());
  if (!consumer || !isParallel(consumer) || !consumer.isDpsInput(&use) ||
      consumer->getBlock() != op->getBlock() ||
      !consumer.getMatchingIndexingMap(&use).isIdentity())
    return false;
  for (auto [operand, map] : llvm::zip_equal(consumer->getOpOperands(),
                                             consumer.getIndexingMapsArray()))
    if (consumer.isDpsInit(&operand) ? !map.isIdentity()
                                     : !map.isProjectedPermutation(true))
      return false;

  // Each product's sums take shared memory, and the defaults leave room for
  // two.
  if (llvm::count_if(consumer.getInputs(), [](Value input) {
        return input.getDefiningOp<ScaledMatvecOp>() != nullptr;
      }) > 2)
    return false;

  // Products in one kernel must get the same schedule.
  return llvm::all_of(consumer.getInputs(), [&](Value input) {
    auto other = input.getDefiningOp<ScaledMatvecOp>();
    return !other || haveSameSchedule(op, other);
  });
}

static LogicalResult splatToFill(tensor::SplatOp op,
                                 PatternRewriter &rewriter) {
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), op.getType(),
                                        op.getDynamicSizes());
  rewriter.replaceOpWithNewOp<linalg::FillOp>(op, op.getInput(), empty);
  return success();
}

static bool repeatsVectors(Operation *op) {
  return op->getNumResults() == 1 &&
         skipRepeats(op->getResult(0)) != op->getResult(0) &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<ScaledMatvecOp>);
}

/// Fuses unless that would compute the producer twice. A producer that only
/// moves elements, such as a broadcast, costs nothing to repeat.
static bool shouldFuse(OpOperand *operand) {
  auto producer = operand->get().getDefiningOp<linalg::GenericOp>();
  // An epilogue keeps the order of its results, and repeated rows are a view.
  Operation *consumer = operand->getOwner();
  if (isEpilogue(producer) ? producer.getNumResults() > 1 &&
                                 !cast<linalg::LinalgOp>(consumer)
                                      .getMatchingIndexingMap(operand)
                                      .isIdentity()
                           : repeatsVectors(consumer))
    return false;
  if (!producer || producer->hasOneUse())
    return true;
  return llvm::hasSingleElement(*producer.getBody()) &&
         llvm::none_of(producer.getInputs(), [](Value input) {
           return input.getDefiningOp<ScaledMatvecOp>();
         });
}

/// Whether the bodies on both sides of `operand` have at most `limit` ops.
static bool haveAtMost(unsigned limit, OpOperand *operand) {
  return llvm::all_of(
      std::array{operand->get().getDefiningOp(), operand->getOwner()},
      [&](Operation *op) {
        auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
        return !generic || llvm::hasNItemsOrLess(*generic.getBody(), limit);
      });
}

namespace {
struct GeneralizeParallelOps : OpInterfaceRewritePattern<linalg::LinalgOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(linalg::LinalgOp op,
                                PatternRewriter &rewriter) const override {
    // Fills stay, as what a product starts from.
    if (isa<linalg::GenericOp, linalg::FillOp>(op) || !isParallel(op))
      return failure();
    return linalg::generalizeNamedOp(rewriter, op);
  }
};

} // namespace

static void fuse(func::FuncOp function, const linalg::ControlFusionFn &control,
                 bool topDown, bool slicesProducts = true) {
  RewritePatternSet patterns(function.getContext());
  patterns.add<GeneralizeParallelOps>(function.getContext());
  patterns.add(splatToFill);
  if (slicesProducts)
    populateSliceProductsPatterns(patterns);
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  linalg::populateElementwiseOpsFusionPatterns(patterns, control);
  linalg::populateMoveInitOperandsToInputPattern(patterns);
  simplify(function, std::move(patterns), topDown);
}

/// An epilogue can write its piece of a concatenation in place. Any other is an
/// elementwise op, which fuses with its neighbours.
static void expandConcat(RewriterBase &rewriter, tensor::ConcatOp op) {
  rewriter.setInsertionPoint(op);
  auto isSums = [](Value piece) {
    while (isa_and_nonnull<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
        piece.getDefiningOp()))
      piece = piece.getDefiningOp()->getOperand(0);
    return piece.getDefiningOp<ScaledMatvecOp>() ||
           isEpilogue(piece.getDefiningOp());
  };
  if (!canComputeElement(op) || llvm::any_of(op.getInputs(), isSums))
    return rewriter.replaceOp(op, *op.decomposeOperation(rewriter));

  auto readPiece = [](OpBuilder &b, Value piece,
                      ArrayRef<OpFoldResult> indices) {
    Operation *producer = piece.getDefiningOp();
    return isElementwiseGeneric(producer) && producer->hasOneUse()
               ? computeElement(b, piece, indices, extractElement)
               : extractElement(b, piece, indices);
  };
  ReifiedRankedShapedTypeDims sizes;
  (void)op.reifyResultShapes(rewriter, sizes);
  SmallVector<Value> dynamicSizes;
  for (auto [extent, size] : llvm::zip_equal(op.getType().getShape(), sizes[0]))
    if (ShapedType::isDynamic(extent))
      dynamicSizes.push_back(
          getValueOrCreateConstantIndexOp(rewriter, op.getLoc(), size));
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), op.getType(),
                                        dynamicSizes);
  rewriter.replaceOp(
      op,
      generate(rewriter, op, empty,
               [&](OpBuilder &b, Value whole, ArrayRef<OpFoldResult> indices) {
                 return computeElement(b, whole, indices, readPiece);
               }));
}

namespace {
struct FuseEpiloguesPass : fp4::impl::FuseEpiloguesPassBase<FuseEpiloguesPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    IRRewriter rewriter(&getContext());
    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(function))
      if (op.hasPureTensorSemantics())
        moveInitToEpilogue(rewriter, op);

    if (!function.getOps<tensor::ConcatOp>().empty() && isOwned(function)) {
      fuse(
          function,
          [](OpOperand *operand) {
            // A transposition would hide the order of the rows before it.
            AffineMap map = cast<linalg::LinalgOp>(operand->getOwner())
                                .getMatchingIndexingMap(operand);
            return (map.isIdentity() || !map.isPermutation()) &&
                   shouldFuse(operand) && haveAtMost(32, operand);
          },
          /*topDown=*/true, /*slicesProducts=*/false);
      pairRows(function);
      for (auto op : llvm::to_vector(function.getOps<tensor::ConcatOp>()))
        if (!isFP4(op.getType()))
          expandConcat(rewriter, op);
    }

    // Each fusion copies both bodies, so fusing a long chain one op at a time
    // is quadratic. Each round instead joins a few of the last round's bodies.
    // It works top down, or each `tensor.dim` would be traced through the whole
    // chain.
    bool isUnfinished = true;
    for (unsigned limit = 32; std::exchange(isUnfinished, false); limit *= 4) {
      auto shouldFuseNow = [&](OpOperand *operand) {
        if (!shouldFuse(operand))
          return false;
        bool isSmall = haveAtMost(limit, operand);
        isUnfinished |= !isSmall;
        return isSmall;
      };
      fuse(function, shouldFuseNow, /*topDown=*/true);
    }
    // Patterns that undo each other, as on an empty reshape, keep a round from
    // reaching the ops below them.
    do
      fuse(function, shouldFuse, /*topDown=*/false);
    while (sinkReshapes(function));

    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(function))
      if (op.hasPureTensorSemantics() && !hasEpilogue(op))
        insertEpilogue(rewriter, op, /*addend=*/{});
  }
};
} // namespace
