//===- FusePrologues.cpp - One op for what precedes a product -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes.h"
#include "Transforms/Utils/ArgumentViews.h"
#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_FUSEPROLOGUESPASS
#include "Transforms/Fusion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// The op that combines the terms of `op`, if that is one f32 sum, maximum or
/// minimum along one loop. Narrower sums must keep their order.
static Operation *findCombiner(Operation *op) {
  auto reduction = dyn_cast_or_null<linalg::LinalgOp>(op);
  SmallVector<Operation *> combiners;
  if (!reduction || reduction.getNumReductionLoops() != 1 ||
      op->getNumResults() != 1 ||
      !getElementTypeOrSelf(op->getResult(0)).isF32() ||
      !reduction.getIndexingMapsArray().back().isProjectedPermutation(
          /*allowZeroInResults=*/true) ||
      !matchReduction(reduction.getRegionOutputArgs(), 0, combiners) ||
      combiners.size() != 1 ||
      !reduction.getRegionOutputArgs().front().hasOneUse())
    return nullptr;
  return isa<arith::AddFOp, arith::MaximumFOp, arith::MaxNumFOp,
             arith::MinimumFOp, arith::MinNumFOp>(combiners.front())
             ? combiners.front()
             : nullptr;
}

/// Whether a prologue can spare the kernel that would compute `tensor`.
static bool hasOwnKernel(Value tensor) {
  Operation *op = skipViews(tensor).getDefiningOp();
  return (isElementwiseGeneric(op) && !isEpilogue(op) &&
          op->getRegion(0).getOps<scf::ParallelOp>().empty()) ||
         findCombiner(op);
}

namespace {

/// Builds the body of one prologue.
class Inliner {
public:
  explicit Inliner(ArrayRef<OpFoldResult> indices) {
    columns.insert(cast<Value>(indices.back()));
  }

  Value read(OpBuilder &b, Value tensor, ArrayRef<OpFoldResult> indices);

private:
  bool variesAlongRow(OpFoldResult index);
  Value reduce(OpBuilder &b, linalg::LinalgOp op,
               ArrayRef<OpFoldResult> indices);
  auto reader() {
    return [this](OpBuilder &b, Value tensor, ArrayRef<OpFoldResult> indices) {
      return read(b, tensor, indices);
    };
  }

  /// The last index, and those of the reductions.
  DenseSet<Value> columns;
  /// Each path to a tensor computes it again, so their number needs a limit.
  int64_t budget = 256;
};

} // namespace

bool Inliner::variesAlongRow(OpFoldResult index) {
  auto value = dyn_cast<Value>(index);
  Operation *op = value ? value.getDefiningOp() : nullptr;
  return columns.contains(value) ||
         (op && !isa<func::FuncOp>(op->getParentOp()) &&
          llvm::any_of(op->getOperands(),
                       [&](Value operand) { return variesAlongRow(operand); }));
}

Value Inliner::reduce(OpBuilder &b, linalg::LinalgOp op,
                      ArrayRef<OpFoldResult> indices) {
  Location loc = op.getLoc();
  SmallVector<unsigned> summed;
  op.getReductionDims(summed);
  SmallVector<OpFoldResult> loops(op.getNumLoops());
  for (auto [loop, index] :
       llvm::zip_equal(op.getIndexingMapsArray().back().getResults(), indices))
    if (auto dim = dyn_cast<AffineDimExpr>(loop))
      loops[dim.getPosition()] = index;

  OpBuilder host(op);
  SmallVector<Value> bounds = getValueOrCreateConstantIndexOp(
      host, loc,
      {b.getIndexAttr(0), op.createLoopRanges(host, loc)[summed.front()].size,
       b.getIndexAttr(1)});
  Value start = read(b, op.getDpsInits().front(), indices);
  auto loop =
      scf::ParallelOp::create(b, loc, bounds[0], bounds[1], bounds[2], start);
  OpBuilder inside = OpBuilder::atBlockEnd(loop.getBody());
  loops[summed.front()] = loop.getInductionVars().front();
  columns.insert(loop.getInductionVars().front());

  // The body's last op combines a term with the placeholder for the result.
  auto placeholder =
      arith::ConstantOp::create(inside, loc, b.getF32FloatAttr(0));
  Operation *combiner =
      inlineBody(inside, op, loops, placeholder.getResult(),
                 [&](OpOperand &input) {
                   return readOperand(inside, input, loops, reader());
                 })
          .front()
          .getDefiningOp();
  Value term = combiner->getOperand(combiner->getOperand(0) == placeholder);
  Block &pair = scf::ReduceOp::create(inside, loc, term).getRegion(0).front();
  combiner->moveBefore(&pair, pair.end());
  combiner->setOperands(pair.getArguments());
  inside.setInsertionPointToEnd(&pair);
  scf::ReduceReturnOp::create(inside, loc, combiner->getResult(0));
  return loop.getResult(0);
}

Value Inliner::read(OpBuilder &b, Value tensor,
                    ArrayRef<OpFoldResult> indices) {
  if (!hasOwnKernel(tensor) || --budget < 0)
    return extractElement(b, tensor, indices);
  Operation *op = tensor.getDefiningOp();
  if (canComputeElement(op))
    return computeElement(b, tensor, indices, reader());
  if (findCombiner(op) && llvm::none_of(indices, [&](OpFoldResult index) {
        return variesAlongRow(index);
      }))
    return reduce(b, cast<linalg::LinalgOp>(op), indices);
  return extractElement(b, tensor, indices);
}

static void buildPrologue(Value vectors) {
  OpBuilder b(vectors.getContext());
  b.setInsertionPointAfterValue(vectors);
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(vectors.getUses()));
  Value prologue =
      generate(b, vectors, createEmptyLike(b, vectors.getLoc(), vectors),
               [](OpBuilder &b, Value tensor, ArrayRef<OpFoldResult> indices) {
                 return Inliner(indices).read(b, tensor, indices);
               });
  // A reduction that another one needs, as a variance does the mean, comes
  // first.
  prologue.getDefiningOp()->walk([](scf::ParallelOp loop) {
    moveLoopInvariantCode(
        {&loop.getRegion()},
        [&](Value value, Region *) {
          return loop.isDefinedOutsideOfLoop(value);
        },
        [](Operation *op, Region *) { return isMemoryEffectFree(op); },
        [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
  });
  for (OpOperand *use : uses)
    use->set(prologue);
}

namespace {
struct FuseProloguesPass : fp4::impl::FuseProloguesPassBase<FuseProloguesPass> {
  void runOnOperation() override {
    SetVector<Value> all;
    for (auto op : getOperation().getOps<ScaledMatvecOp>()) {
      auto quantize = op.getVector().getDefiningOp<QuantizeOp>();
      Value vectors =
          skipRepeats(quantize ? Value(quantize.getInput()) : op.getVector());
      if (op.getResult() && !isFP4(vectors.getType()) &&
          isElementwiseGeneric(skipViews(vectors).getDefiningOp()) &&
          hasOwnKernel(vectors) && canComputeElement(vectors.getDefiningOp()) &&
          skipRepeats(skipViews(vectors)) == skipViews(vectors))
        all.insert(vectors);
    }
    for (Value vectors : all)
      buildPrologue(vectors);
    if (!all.empty())
      simplify(getOperation());
  }
};
} // namespace
