//===- Prefetch.cpp - Loads some steps ahead ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A loop with a prefetch depth of D gets D + 1 sets of registers:
//
//   load set 0, ..., D - 1
//   for each D + 1 steps:
//     load set D;  compute on set 0
//     load set 0;  compute on set 1
//     ...
//
// Upstream's pipeliner rotates the sets instead, and a move from a register
// waits for its load, which undoes the prefetch.
//
//===----------------------------------------------------------------------===//

#include "Utils.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_PREFETCHPASS
#include "fp4/Dialect/Transforms/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

namespace {
class Prefetcher {
public:
  Prefetcher(scf::ForOp loop, int64_t depth)
      : b(loop), loop(loop), loc(loop.getLoc()), depth(depth),
        loads(loop.getOps<LoadOp>()) {}

  /// Whether the loads can run early: they depend on the step number alone.
  bool analyze() {
    BackwardSliceOptions options(
        [&](Operation *op) { return op->getBlock() == loop.getBody(); });
    options.inclusive = options.omitBlockArguments = true;
    for (LoadOp load : loads)
      if (failed(getBackwardSlice(load.getOperation(), &loadSlice, options)))
        return false;
    return !loads.empty() && loop.getInductionVar().getType().isIndex() &&
           llvm::all_of(loadSlice, [&](Operation *op) {
             return (isa<LoadOp>(op) || isPure(op)) &&
                    op->getNumRegions() == 0 &&
                    llvm::none_of(op->getOperands(), [&](Value operand) {
                      return llvm::is_contained(loop.getRegionIterArgs(),
                                                operand);
                    });
           });
  }

  void run() {
    SmallVector<Value> inits = loop.getInitArgs();
    for (int64_t ahead : llvm::seq(depth))
      llvm::append_range(inits, load(advance(loop.getLowerBound(), ahead)));
    Value zero = arith::ConstantIndexOp::create(b, loc, 0);
    auto unrolled =
        scf::ForOp::create(b, loc, loop.getLowerBound(), loop.getUpperBound(),
                           advance(zero, depth + 1), inits);

    b.setInsertionPointToStart(unrolled.getBody());
    size_t numResults = loop.getNumResults();
    ValueRange arguments = unrolled.getRegionIterArgs();
    SmallVector<Value> carried = arguments.take_front(numResults);
    SmallVector<Value> queue = arguments.drop_front(numResults);
    for (int64_t offset : llvm::seq(depth + 1)) {
      llvm::append_range(
          queue, load(advance(unrolled.getInductionVar(), offset + depth)));
      Value iv = advance(unrolled.getInductionVar(), offset);
      ValueRange loaded = ValueRange(queue).take_front(loads.size());
      auto step = [&] { return compute(iv, loaded, carried); };
      // The first step needs no guard, which lets its invariants be hoisted.
      carried = offset == 0 ? step() : ifInRange(iv, step, carried);
      queue.erase(queue.begin(), queue.begin() + loads.size());
    }
    llvm::append_range(carried, queue);
    scf::YieldOp::create(b, loc, carried);
    b.replaceOp(loop, unrolled.getResults().take_front(numResults));
  }

private:
  Value advance(Value iv, int64_t steps) {
    Value count = arith::ConstantIndexOp::create(b, loc, steps);
    return b.createOrFold<arith::AddIOp>(
        loc, iv, b.createOrFold<arith::MulIOp>(loc, loop.getStep(), count));
  }

  SmallVector<Value> ifInRange(Value iv,
                               function_ref<SmallVector<Value>()> buildThen,
                               ValueRange otherwise) {
    Value inRange = arith::CmpIOp::create(b, loc, arith::CmpIPredicate::slt, iv,
                                          loop.getUpperBound());
    auto guard =
        scf::IfOp::create(b, loc, otherwise.getTypes(), inRange,
                          /*addThenBlock=*/true, /*addElseBlock=*/true);
    OpBuilder::InsertionGuard restore(b);
    b.setInsertionPointToStart(guard.thenBlock());
    scf::YieldOp::create(b, loc, buildThen());
    b.setInsertionPointToStart(guard.elseBlock());
    scf::YieldOp::create(b, loc, otherwise);
    return guard.getResults();
  }

  /// The loads of the step at `iv`; poison if there is no such step.
  SmallVector<Value> load(Value iv) {
    SmallVector<Value> poison =
        llvm::map_to_vector(loads, [&](LoadOp op) -> Value {
          return ub::PoisonOp::create(b, loc, op.getType());
        });
    auto cloneLoads = [&] {
      IRMapping mapping;
      mapping.map(loop.getInductionVar(), iv);
      for (Operation *op : loadSlice)
        b.clone(*op, mapping);
      return llvm::map_to_vector(loads, [&](LoadOp op) -> Value {
        return mapping.lookup(op.getResult());
      });
    };
    return ifInRange(iv, cloneLoads, poison);
  }

  SmallVector<Value> compute(Value iv, ValueRange loaded, ValueRange carried) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), iv);
    mapping.map(loop.getRegionIterArgs(), carried);
    for (auto [op, value] : llvm::zip_equal(loads, loaded))
      mapping.map(op.getResult(), value);
    for (Operation &op : loop.getBody()->without_terminator())
      if (!isa<LoadOp>(op))
        b.clone(op, mapping);
    return llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) {
      return mapping.lookupOrDefault(value);
    });
  }

  IRRewriter b;
  scf::ForOp loop;
  Location loc;
  int64_t depth;
  SmallVector<LoadOp> loads;
  /// The loads and the ops that compute their addresses, in order.
  SetVector<Operation *> loadSlice;
};

struct PrefetchPass : fp4::impl::PrefetchPassBase<PrefetchPass> {
  void runOnOperation() override {
    for (scf::ForOp loop : collectOps<scf::ForOp>(getOperation())) {
      auto contracts = loop.getOps<LaneContractOp>();
      if (contracts.empty())
        continue;
      int64_t depth = (*contracts.begin()).getSchedule().getPrefetch();
      Prefetcher prefetcher(loop, depth);
      if (depth > 0 && prefetcher.analyze())
        prefetcher.run();
    }
    simplify(getOperation());
  }
};
} // namespace
