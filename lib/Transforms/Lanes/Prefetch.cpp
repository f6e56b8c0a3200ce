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

#include "IssueEarly.h"
#include "Passes.h"
#include "StepLoads.h"
#include "Support/BitBuilder.h"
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
/// Prefetches by unrolling, as above.
class UnrolledLoop : public StepLoads {
public:
  using StepLoads::StepLoads;

  /// A loop that `startsEarly` has time to spare before its inputs are ready.
  void run(bool startsEarly) {
    SmallVector<Value> inits = loop.getInitArgs();
    for (int64_t ahead : llvm::seq(depth)) {
      llvm::append_range(inits,
                         load(advance(loop.getLowerBound(), ahead), ahead));
      // This only ends the group.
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
      ValueRange loaded = ValueRange(queue).take_front(registerLoads.size());
      auto step = [&] { return compute(iv, set, loaded, carried); };
      // The first step needs no guard, which lets its invariants be hoisted.
      carried = set == 0 ? step() : ifInRange(iv, step, carried);
      queue.erase(queue.begin(), queue.begin() + registerLoads.size());
    }
    llvm::append_range(carried, queue);
    scf::YieldOp::create(b, loc, carried);
    b.replaceOp(loop, unrolled.getResults().take_front(numResults));
  }

private:
  SmallVector<Value> load(Value iv, int64_t set) {
    synchronize();
    return start(Registers | Rings, iv, constant(set));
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
    // A masked copy still writes its zeros after the last step. It must be
    // waited for, or it races with the next use of its stage.
    if (padsRings)
      await(depth);
    scf::YieldOp::create(b, loc, otherwise);
    return guard.getResults();
  }

  SmallVector<Value> compute(Value iv, int64_t set, ValueRange loaded,
                             ValueRange carried) {
    IRMapping mapping = mapStep(iv, loaded, carried);
    Value stage = constant(set);
    for (Operation &op : loop.getBody()->without_terminator())
      if (!isGlobalLoad(&op))
        if (auto wait =
                dyn_cast<AwaitLoadsOp>(cloneForStage(op, mapping, stage)))
          wait.setPending(depth);
    return getYielded(mapping);
  }
};

/// Prefetches with one copy of the step, and stages that are counted at run
/// time. A step for many vectors is too large to unroll, and long enough to
/// hide the few loads into registers, which run one step ahead.
///
///   fill stages 0, ..., D - 1
///   for each step i:
///     wait for stage i, and for all to be done with stage i - 1
///     fill that one with step i + D;  compute on stage i
class RolledLoop : public StepLoads {
public:
  using StepLoads::StepLoads;

  void run() {
    Value first = loop.getLowerBound();
    SmallVector<Value> inits = loop.getInitArgs();
    // The product before may still be reading the rings.
    synchronize();
    llvm::append_range(inits, start(Registers, first, /*stage=*/Value()));
    for (int64_t ahead : llvm::seq(depth)) {
      // This ends the group before. The loop ends the last one.
      if (ahead > 0)
        await(depth);
      start(Rings | Images, advance(first, ahead), constant(ahead));
    }
    auto rolled = scf::ForOp::create(b, loc, first, loop.getUpperBound(),
                                     loop.getStep(), inits);
    await(0);

    b.setInsertionPointToEnd(rolled.getBody());
    size_t numResults = loop.getNumResults();
    ValueRange arguments = rolled.getRegionIterArgs();
    buildStep(rolled.getInductionVar(), arguments.drop_front(numResults),
              arguments.take_front(numResults));
    b.replaceOp(loop, rolled.getResults().take_front(numResults));
  }

private:
  Value getStage(Value iv) {
    BitBuilder bits(loc, b);
    auto narrow = [&](Value value) {
      return bits.createOrFold<arith::IndexCastOp>(b.getI32Type(), value);
    };
    Value step = bits.createOrFold<arith::DivUIOp>(
        narrow(bits.createOrFold<arith::SubIOp>(iv, loop.getLowerBound())),
        narrow(loop.getStep()));
    return arith::IndexCastUIOp::create(
        bits, b.getIndexType(), bits.with<arith::RemUIOp>(step, depth + 1));
  }

  void buildStep(Value iv, ValueRange loaded, ValueRange carried) {
    SmallVector<Value> next;
    Value ahead = advance(iv, depth);
    auto startLoads = [&] {
      start(Rings, ahead, getStage(ahead));
      next = start(Registers, advance(iv, 1), /*stage=*/Value());
    };
    await(depth - 1);
    synchronize();
    // An asynchronous instruction goes first, and hides the loads' issue.
    bool isAsynchronous = !loop.getOps<SharedContractOp>().empty();
    if (!isAsynchronous)
      startLoads();

    IRMapping mapping = mapStep(iv, loaded, carried);
    Value stage = getStage(iv);
    for (Operation &op : loop.getBody()->without_terminator()) {
      if (isGlobalLoad(&op) ||
          isa<AwaitLoadsOp, SyncSubgroupOp, gpu::BarrierOp>(op))
        continue;
      Operation *copy = cloneForStage(op, mapping, stage);
      if (auto contract = dyn_cast<SharedContractOp>(copy))
        contract.setInFlight(true);
      // The step's own stage is still being read.
      if (auto release = dyn_cast<ReleaseStageOp>(copy))
        release.getStepMutable().assign(
            BitBuilder(loc, OpBuilder(release))
                .with<arith::SubIOp>(release.getStep(), 1));
    }
    if (isAsynchronous) {
      startLoads();
      start(Images, ahead, /*stage=*/Value());
    }
    SmallVector<Value> yielded = getYielded(mapping);
    llvm::append_range(yielded, next);
    scf::YieldOp::create(b, loc, yielded);
  }
};
} // namespace

/// Whether each iteration of `loop` is one step of a product.
static bool isOverSteps(scf::ForOp loop, ScheduleAttr schedule) {
  // With a limit on the grid, the loop with a barrier is over tiles.
  return llvm::any_of(*loop.getBody(),
                      llvm::IsaPred<LaneContractOp, SharedContractOp>) &&
         (schedule.getGrid() == 0 || loop.getOps<gpu::BarrierOp>().empty());
}

template <typename LoopT, typename... Args>
static LogicalResult prefetch(scf::ForOp loop, int64_t depth, Args... args) {
  LoopT prefetcher(loop, depth);
  if (!prefetcher.analyze())
    return loop.emitOpError(
               "cannot be prefetched: expected loads that depend on "
               "the step alone, and rings of prefetch + 1 = ")
           << depth + 1 << " stages";
  if (!prefetcher.empty())
    prefetcher.run(args...);
  return success();
}

static LogicalResult prefetch(KernelOp kernel) {
  auto launch = dyn_cast_or_null<gpu::LaunchOp>(kernel.getWorkgroups());
  if (!launch)
    return kernel.emitOpError(
        "expected a 'gpu.launch'; run --fp4-distribute first");
  ScheduleAttr schedule = kernel.getScheduleAttr();
  int64_t depth = schedule.getPrefetch();
  bool startsEarly = !launch.getOps<AwaitInputsOp>().empty();
  for (scf::ForOp loop : collectOps<scf::ForOp>(launch)) {
    if (depth == 0 || !isOverSteps(loop, schedule))
      continue;
    if (failed(schedule.getShareVectors()
                   ? prefetch<RolledLoop>(loop, depth)
                   : prefetch<UnrolledLoop>(loop, depth,
                                            startsEarly &&
                                                loop->getParentOp() == launch)))
      return failure();
    startsEarly = false;
  }
  issueFirstStepsEarly(launch);
  issueEpilogueEarly(launch);
  return success();
}

namespace {
struct PrefetchPass : fp4::impl::PrefetchPassBase<PrefetchPass> {
  void runOnOperation() override {
    for (KernelOp kernel : collectOps<KernelOp>(getOperation()))
      if (kernel.getSchedule() && failed(prefetch(kernel)))
        return signalPassFailure();
    simplify(getOperation());
  }
};
} // namespace
