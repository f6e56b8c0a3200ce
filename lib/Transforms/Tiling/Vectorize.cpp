//===- Vectorize.cpp - Steps as vector ops --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Schedule.h"
#include "Passes.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_VECTORIZEPASS
#include "Transforms/Tiling/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// The loop along K whose sums only `op` touches, if there is one.
static scf::ForOp getLoopAlongK(ScaledMatvecOp op) {
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  if (!loop || loop.getNumRegionIterArgs() != 1 ||
      op.getInit() != loop.getRegionIterArg(0) || !op.getInit().hasOneUse() ||
      op.getResult() != loop.getYieldedValues()[0] || !op->hasOneUse())
    return {};
  return loop;
}

namespace {
/// Vectorizes one `fp4.scaled_matvec` that is at most one step large.
class Vectorizer {
public:
  Vectorizer(RewriterBase &rewriter, ScaledMatvecOp op)
      : b(rewriter), op(op), loc(op.getLoc()), schedule(op.getScheduleAttr()),
        step(op.getNumLoops(), 1) {
    if (op.hasVectorLoop())
      step[op.getVectorLoop()] = schedule.getSubgroupVectors();
    step[op.getRowLoop()] = schedule.stepRows;
    step[op.getBlockLoop()] = schedule.stepK / op.getBlockSize();
  }

  LogicalResult verifyFits() {
    if (op.getExperts())
      return op.emitOpError(
          "expected no experts; run --fp4-gather-experts first");
    scf::ForOp kLoop = getLoopAlongK(op);
    Operation *last = kLoop ? kLoop : op.getOperation();
    if (schedule.epilogueInRegisters &&
        !(last->hasOneUse() && isa<linalg::LinalgOp>(*last->user_begin()) &&
          isZeroTensor(kLoop ? kLoop.getInitArgs()[0] : op.getInit())))
      return op.emitOpError(
          "expected to start from zero and feed its epilogue, "
          "for epilogue_in_registers; run --fp4-tile-subgroups first");
    for (OpOperand *operand :
         {&op.getMatrixScalesMutable(), &op.getInitMutable()})
      for (auto [dim, loop] : llvm::enumerate(op.getLoopsOf(*operand))) {
        // A loop's sums have the extents of those it starts from.
        FailureOr<int64_t> extent =
            getMaxExtent(kLoop && op.isDpsInit(operand) ? kLoop.getInitArgs()[0]
                                                        : operand->get(),
                         static_cast<int64_t>(dim));
        if (failed(extent) || *extent > step[loop])
          return op.emitOpError("expected at most one step, ")
                 << step[loop] << " in dimension " << dim << " of "
                 << op.getOperandName(*operand) << ", found "
                 << operand->get().getType() << "; run the tiling passes first";
      }
    return success();
  }

  void run() {
    scf::ForOp loop = getLoopAlongK(op);
    Operation *replaced = loop ? loop : op.getOperation();
    Value init = loop ? loop.getInitArgs()[0] : op.getInit();

    b.setInsertionPoint(replaced);
    int64_t count = schedule.atom.getLayout().partials.getSpan();
    auto type = VectorType::get(
        {schedule.getSubgroupVectors(), schedule.stepRows, count},
        b.getF32Type());
    Value partials = arith::ConstantOp::create(b, loc, b.getZeroAttr(type));
    partials = loop ? contractInLoop(loop, partials) : contract(partials);
    b.setInsertionPoint(replaced);
    Value sums = sumPartials(partials);
    if (schedule.epilogueInRegisters)
      passToEpilogue(replaced->getResult(0), sums);
    b.replaceOp(replaced,
                schedule.epilogueInRegisters ? init : addTo(init, sums));
  }

private:
  /// Whether `tensor`'s last dimensions are known to hold all of `shape`.
  static SmallVector<bool> getInBounds(Value tensor, ArrayRef<int64_t> shape) {
    ArrayRef<int64_t> sizes =
        cast<ShapedType>(tensor.getType()).getShape().take_back(shape.size());
    return llvm::map_to_vector(llvm::zip_equal(sizes, shape), [](auto pair) {
      return std::get<0>(pair) == std::get<1>(pair);
    });
  }

  SmallVector<Value> getOrigin(Value tensor) {
    Value zero = arith::ConstantIndexOp::create(b, loc, 0);
    return SmallVector<Value>(cast<ShapedType>(tensor.getType()).getRank(),
                              zero);
  }

  /// Reads the end of `tensor`, the last `rank` dimensions of which match
  /// `shape`; a dimension of `shape` before them is broadcast.
  Value read(Value tensor, ArrayRef<int64_t> shape, size_t rank) {
    auto element = cast<FloatType>(getElementTypeOrSelf(tensor));
    // Zero bits are a finite scale in both formats, so a tail adds zero.
    Value padding = arith::ConstantFloatOp::create(
        b, loc, element,
        APFloat(element.getFloatSemantics(), APInt(element.getWidth(), 0)));
    SmallVector<Value> origin = getOrigin(tensor);
    AffineMap map =
        AffineMap::getMinorIdentityMap(origin.size(), rank, b.getContext());
    SmallVector<bool> inBounds = getInBounds(tensor, shape.take_back(rank));
    if (rank < shape.size()) {
      map = map.insertResult(b.getAffineConstantExpr(0), 0);
      inBounds.insert(inBounds.begin(), true);
    }
    return vector::TransferReadOp::create(
        b, loc, VectorType::get(shape, element), tensor, origin, padding, map,
        inBounds);
  }

  Value contract(Value partials) {
    int64_t rows = schedule.stepRows, vectors = schedule.getSubgroupVectors();
    int64_t k = schedule.stepK, blocks = step.back();
    size_t vectorRank = op.hasVectorLoop() ? 2 : 1;
    Value matrix = read(op.getMatrix(), {rows, k}, 2);
    Value matrixScales = read(op.getMatrixScales(), {rows, blocks}, 2);
    Value vector = read(op.getVector(), {vectors, k}, vectorRank);
    Value vectorScales;
    if (op.getVectorScales())
      vectorScales = read(op.getVectorScales(), {vectors, blocks}, vectorRank);
    return ContractOp::create(b, loc, partials, matrix, matrixScales, vector,
                              vectorScales, schedule.atom);
  }

  /// A copy of `loop` that carries partial sums in place of a tensor.
  Value contractInLoop(scf::ForOp loop, Value partials) {
    auto vectorLoop =
        scf::ForOp::create(b, loc, loop.getLowerBound(), loop.getUpperBound(),
                           loop.getStep(), partials);
    b.inlineBlockBefore(loop.getBody(), vectorLoop.getBody(),
                        vectorLoop.getBody()->end(),
                        {vectorLoop.getInductionVar(), loop.getInitArgs()[0]});
    b.setInsertionPoint(op);
    b.replaceOp(op, contract(vectorLoop.getRegionIterArg(0)));
    return vectorLoop.getResult(0);
  }

  Value sumPartials(Value partials) {
    // The loops, less the batch and the block.
    ArrayRef<int64_t> shape =
        ArrayRef(step).drop_back().take_back(hasVectorLoop ? 2 : 1);
    return SumPartialsOp::create(b, loc, VectorType::get(shape, b.getF32Type()),
                                 partials, schedule.atom);
  }

  /// Has the epilogue take each element of `result` from `sums` instead.
  void passToEpilogue(Value result, Value sums) {
    linalg::GenericOp epilogue =
        generalize(b, cast<linalg::LinalgOp>(*result.user_begin()));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(epilogue.getBody());
    SmallVector<OpFoldResult> position =
        getAsOpFoldResult(createIndices(b, loc, epilogue.getNumLoops()));
    b.replaceAllUsesWith(
        epilogue.getMatchingBlockArgument(&*result.use_begin()),
        vector::ExtractOp::create(
            b, loc, sums, ArrayRef(position).take_back(hasVectorLoop ? 2 : 1)));
  }

  Value addTo(Value init, Value sums) {
    ArrayRef<int64_t> shape = cast<VectorType>(sums.getType()).getShape();
    if (!isZeroTensor(init))
      sums =
          arith::AddFOp::create(b, loc, sums, read(init, shape, shape.size()));
    else if (auto fill = init.getDefiningOp<linalg::FillOp>())
      init = fill.output();
    return vector::TransferWriteOp::create(b, loc, sums, init, getOrigin(init),
                                           getInBounds(init, shape))
        .getResult();
  }

  RewriterBase &b;
  ScaledMatvecOp op;
  bool hasVectorLoop = op.hasVectorLoop();
  Location loc;
  Schedule schedule;
  /// Iterations of each loop in one step.
  SmallVector<int64_t> step;
};

struct VectorizePass : fp4::impl::VectorizePassBase<VectorizePass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(getOperation())) {
      if (!requireSchedule(op))
        return signalPassFailure();
      Vectorizer vectorizer(rewriter, op);
      if (failed(vectorizer.verifyFits()))
        return signalPassFailure();
      vectorizer.run();
    }
    RewritePatternSet patterns(&getContext());
    linalg::populateEraseUnusedOperandsAndResultsPatterns(patterns);
    simplify(getOperation(), std::move(patterns));
    hoistFromSerialLoops(getOperation());
  }
};
} // namespace
