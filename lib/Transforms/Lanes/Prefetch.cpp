//===- Prefetch.cpp - Loads some steps ahead ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A loop with a prefetch depth of D gets D + 1 sets of registers or slots:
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

#include "Dialect/IR/Ownership.h"
#include "IssueEarly.h"
#include "Passes.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_PREFETCHPASS
#include "Transforms/Lanes/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

namespace {
class Prefetcher {
public:
  Prefetcher(scf::ForOp loop, ScheduleAttr schedule)
      : b(loop), loop(loop), loc(loop.getLoc()), depth(schedule.getPrefetch()),
        loads(llvm::filter_to_vector(loop.getOps<LoadOp>(), isGlobalLoad)) {
    for (LoadToSharedOp load : loop.getOps<LoadToSharedOp>()) {
      slots.insert(load.getSlots());
      ++groupSize;
      padsSlots |= load.getCondition() != nullptr;
    }
  }

  /// Whether the loads can run early: they depend on the step number alone.
  bool analyze() {
    auto isCarried = [&](Value value) {
      return llvm::is_contained(loop.getRegionIterArgs(), value);
    };
    auto hasAllSets = [&](Value memory) {
      return cast<MemRefType>(memory.getType()).getDimSize(0) > depth;
    };
    return depth > 0 && loop.getInductionVar().getType().isIndex() &&
           llvm::all_of(slots, hasAllSets) &&
           llvm::all_of(*loop.getBody(),
                        [&](Operation &op) {
                          return !isGlobalLoad(&op) ||
                                 collectAddress(&op, loadSlice);
                        }) &&
           !loadSlice.empty() && llvm::none_of(loadSlice, [&](Operation *op) {
             return llvm::any_of(op->getOperands(), isCarried);
           });
  }

  /// A loop that `startsEarly` has time to spare before its inputs are ready.
  void run(bool startsEarly) {
    SmallVector<Value> inits = loop.getInitArgs();
    for (int64_t ahead : llvm::seq(depth)) {
      llvm::append_range(inits,
                         load(advance(loop.getLowerBound(), ahead), ahead));
      // Only ends the group.
      await(depth);
    }
    if (startsEarly)
      loadToCache(advance(loop.getLowerBound(), depth));
    auto unrolled =
        scf::ForOp::create(b, loc, loop.getLowerBound(), loop.getUpperBound(),
                           advance(constant(0), depth + 1), inits);
    await(0);

    b.setInsertionPointToStart(unrolled.getBody());
    if (inits.empty())
      b.eraseOp(unrolled.getBody()->getTerminator());
    b.setInsertionPointToEnd(unrolled.getBody());
    size_t numResults = loop.getNumResults();
    ValueRange arguments = unrolled.getRegionIterArgs();
    SmallVector<Value> carried = arguments.take_front(numResults);
    SmallVector<Value> queue = arguments.drop_front(numResults);
    for (int64_t set : llvm::seq(depth + 1)) {
      llvm::append_range(queue,
                         load(advance(unrolled.getInductionVar(), set + depth),
                              (set + depth) % (depth + 1)));
      Value iv = advance(unrolled.getInductionVar(), set);
      ValueRange loaded = ValueRange(queue).take_front(loads.size());
      auto step = [&] { return compute(iv, set, loaded, carried); };
      // The first step needs no guard, which lets its invariants be hoisted.
      carried = set == 0 ? step() : ifInRange(iv, step, carried);
      queue.erase(queue.begin(), queue.begin() + loads.size());
    }
    llvm::append_range(carried, queue);
    scf::YieldOp::create(b, loc, carried);
    b.replaceOp(loop, unrolled.getResults().take_front(numResults));
  }

private:
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, loc, value);
  }

  Value advance(Value iv, int64_t steps) {
    return b.createOrFold<arith::AddIOp>(
        loc, iv,
        b.createOrFold<arith::MulIOp>(loc, loop.getStep(), constant(steps)));
  }

  Value isInRange(Value iv) {
    return b.createOrFold<arith::CmpIOp>(loc, arith::CmpIPredicate::slt, iv,
                                         loop.getUpperBound());
  }

  void await(int64_t pending) {
    if (groupSize)
      AwaitLoadsOp::create(b, loc, pending, groupSize);
  }

  SmallVector<Value> ifInRange(Value iv,
                               function_ref<SmallVector<Value>()> buildThen,
                               ValueRange otherwise) {
    auto guard =
        scf::IfOp::create(b, loc, otherwise.getTypes(), isInRange(iv),
                          /*addThenBlock=*/true, /*addElseBlock=*/true);
    OpBuilder::InsertionGuard restore(b);
    b.setInsertionPointToStart(guard.thenBlock());
    scf::YieldOp::create(b, loc, buildThen());
    b.setInsertionPointToStart(guard.elseBlock());
    // Zeros land even past the last step, and must before their slot is reused.
    if (padsSlots)
      await(depth);
    scf::YieldOp::create(b, loc, otherwise);
    return guard.getResults();
  }

  /// Starts the loads of the step at `iv`, and returns those into registers.
  /// They are conditional, not branched around: after a branch, a chip that
  /// counts its loads in flight would have to wait for all of them.
  SmallVector<Value> load(Value iv, int64_t set) {
    Value inRange = isInRange(iv);
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), iv);
    if (groupSize)
      SyncSubgroupOp::create(b, loc);
    for (Operation *op : loadSlice) {
      if (auto original = dyn_cast<LoadOp>(op)) {
        Value condition = restrict(inRange, original.getCondition(), mapping);
        auto copy = cast<LoadOp>(b.clone(*op, mapping));
        copy.getConditionMutable().assign(condition);
        copy.setUnpadded(original.getUnpadded() || !original.getCondition());
      } else if (auto original = dyn_cast<LoadToSharedOp>(op)) {
        Value condition = restrict(inRange, original.getCondition(), mapping),
              step = constant(set);
        auto copy = cast<LoadToSharedOp>(b.clone(*op, mapping));
        copy.getConditionMutable().assign(condition);
        copy.getStepMutable().assign(step);
        copy.setUnpadded(!original.getCondition());
      } else {
        b.clone(*op, mapping);
      }
    }
    return llvm::map_to_vector(loads, [&](LoadOp op) -> Value {
      return mapping.lookup(op.getResult());
    });
  }

  /// Hints at the step at `iv`, for which no registers are free yet. That only
  /// pays if the loop goes on after it.
  void loadToCache(Value iv) {
    Value goesOn = isInRange(advance(iv, 2));
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), iv);
    auto map = [&](Value value) { return mapping.lookupOrDefault(value); };
    for (Operation *op : loadSlice) {
      if (!isGlobalLoad(op))
        b.clone(*op, mapping);
      else if (auto load = dyn_cast<LoadOp>(op); load && !load.getCoherent())
        LoadToCacheOp::create(b, loc, map(load.getBuffer()),
                              llvm::map_to_vector(load.getIndices(), map),
                              restrict(goesOn, load.getCondition(), mapping));
    }
  }

  Value restrict(Value inRange, Value maybeCondition,
                 const IRMapping &mapping) {
    return maybeCondition
               ? arith::AndIOp::create(b, loc, inRange,
                                       mapping.lookupOrDefault(maybeCondition))
               : inRange;
  }

  SmallVector<Value> compute(Value iv, int64_t set, ValueRange loaded,
                             ValueRange carried) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), iv);
    mapping.map(loop.getRegionIterArgs(), carried);
    for (auto [op, value] : llvm::zip_equal(loads, loaded))
      mapping.map(op.getResult(), value);
    Value step = constant(set);
    for (Operation &op : loop.getBody()->without_terminator()) {
      if (isGlobalLoad(&op))
        continue;
      Operation *copy = b.clone(op, mapping);
      if (auto wait = dyn_cast<AwaitLoadsOp>(copy))
        wait.setPending(depth);
      if (auto read = dyn_cast<LoadOp>(copy);
          read && slots.contains(read.getBuffer()))
        read.getIndicesMutable()[0].set(step);
    }
    return llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) {
      return mapping.lookupOrDefault(value);
    });
  }

  IRRewriter b;
  scf::ForOp loop;
  Location loc;
  int64_t depth;
  /// The loads into registers.
  SmallVector<LoadOp> loads;
  /// Where the other loads go, and how many a step has.
  SetVector<Value> slots;
  int64_t groupSize = 0;
  bool padsSlots = false;
  /// All the loads and the ops that compute their addresses, in order.
  SetVector<Operation *> loadSlice;
};
} // namespace

namespace {
struct PrefetchPass : fp4::impl::PrefetchPassBase<PrefetchPass> {
  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    for (gpu::LaunchOp kernel : collectOps<gpu::LaunchOp>(getOperation())) {
      bool startsEarly = !kernel.getOps<AwaitInputsOp>().empty();
      for (scf::ForOp loop : collectOps<scf::ForOp>(kernel)) {
        auto contracts = loop.getOps<LaneContractOp>();
        // A loop with a barrier is over a persistent workgroup's tiles.
        if (contracts.empty() || !loop.getOps<gpu::BarrierOp>().empty())
          continue;
        Prefetcher prefetcher(loop, (*contracts.begin()).getSchedule());
        if (prefetcher.analyze())
          prefetcher.run(startsEarly && loop->getParentOp() == kernel);
        startsEarly = false;
      }
      issueFirstStepsEarly(kernel);
      issueEpilogueEarly(kernel);
    }
    simplify(getOperation());
  }
};
} // namespace
