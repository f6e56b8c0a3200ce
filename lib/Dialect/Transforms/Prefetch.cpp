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

static bool isGlobal(LoadOp load) { return !isSharedMemory(load.getBuffer()); }

/// Adds to `slice` the ops of `load`'s block that it depends on, then itself.
/// Returns whether they can all run anywhere in the block.
static bool collectAddress(LoadOp load, SetVector<Operation *> &slice) {
  BackwardSliceOptions options(
      [&](Operation *op) { return op->getBlock() == load->getBlock(); });
  options.inclusive = options.omitBlockArguments = true;
  return succeeded(getBackwardSlice(load.getOperation(), &slice, options)) &&
         llvm::all_of(slice, [](Operation *op) {
           return (isa<LoadOp>(op) || isMemoryEffectFree(op)) &&
                  op->getNumRegions() == 0;
         });
}

namespace {
class Prefetcher {
public:
  Prefetcher(scf::ForOp loop, ScheduleAttr schedule)
      : b(loop), loop(loop), loc(loop.getLoc()), schedule(schedule),
        depth(schedule.getPrefetch()),
        loads(llvm::filter_to_vector(loop.getOps<LoadOp>(), isGlobal)) {}

  /// Whether the loads can run early: they depend on the step number alone.
  bool analyze() {
    auto isCarried = [&](Value value) {
      return llvm::is_contained(loop.getRegionIterArgs(), value);
    };
    return depth > 0 && !loads.empty() &&
           loop.getInductionVar().getType().isIndex() &&
           llvm::all_of(
               loads,
               [&](LoadOp load) { return collectAddress(load, loadSlice); }) &&
           llvm::none_of(loadSlice, [&](Operation *op) {
             return llvm::any_of(op->getOperands(), isCarried);
           });
  }

  void run(gpu::LaunchOp kernel) {
    if (schedule.getPrefetchToShared())
      assignSlots(kernel);
    SmallVector<Value> inits = loop.getInitArgs();
    for (int64_t ahead : llvm::seq(depth))
      llvm::append_range(inits,
                         load(advance(loop.getLowerBound(), ahead), ahead));
    auto unrolled =
        scf::ForOp::create(b, loc, loop.getLowerBound(), loop.getUpperBound(),
                           advance(constant(0), depth + 1), inits);
    if (slots)
      AwaitLoadsOp::create(b, loc, 0);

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

  void assignSlots(gpu::LaunchOp kernel) {
    auto isWide = [&](LoadOp op) {
      return op.getStreaming() &&
             op.getType() == VectorType::get(4, b.getI32Type());
    };
    slotLoads = llvm::filter_to_vector(loads, isWide);
    llvm::erase_if(loads, isWide);
    if (slotLoads.empty())
      return;
    auto space = gpu::AddressSpaceAttr::get(b.getContext(),
                                            gpu::AddressSpace::Workgroup);
    auto count = static_cast<int64_t>(slotLoads.size()) * (depth + 1);
    slots = kernel.addWorkgroupAttribution(
        MemRefType::get({count, schedule.getWorkgroupSize(), 4}, b.getI32Type(),
                        AffineMap(), space),
        loc);
    thread = kernel.getThreadIds().x;
  }

  Value getSlot(int64_t set, size_t index) {
    return constant(set * slotLoads.size() + index);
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
    for (Operation *op : loadSlice) {
      auto original = dyn_cast<LoadOp>(op);
      if (!original) {
        b.clone(*op, mapping);
        continue;
      }
      Value condition = inRange;
      if (original.getCondition())
        condition = arith::AndIOp::create(
            b, loc, inRange, mapping.lookupOrDefault(original.getCondition()));
      auto copy = cast<LoadOp>(b.clone(*op, mapping));
      copy.getConditionMutable().assign(condition);
      copy.setUnpadded(original.getUnpadded() || !original.getCondition());
      if (auto *slot = llvm::find(slotLoads, original);
          slot != slotLoads.end()) {
        LoadToSharedOp::create(b, loc, copy.getBuffer(), copy.getIndices(),
                               condition, slots,
                               getSlot(set, slot - slotLoads.begin()), thread,
                               copy.getUniformDims());
        b.eraseOp(copy);
      }
    }
    return llvm::map_to_vector(loads, [&](LoadOp op) -> Value {
      return mapping.lookup(op.getResult());
    });
  }

  SmallVector<Value> compute(Value iv, int64_t set, ValueRange loaded,
                             ValueRange carried) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), iv);
    mapping.map(loop.getRegionIterArgs(), carried);
    for (auto [op, value] : llvm::zip_equal(loads, loaded))
      mapping.map(op.getResult(), value);
    if (slots)
      AwaitLoadsOp::create(b, loc, depth * slotLoads.size());
    for (auto [index, op] : llvm::enumerate(slotLoads))
      mapping.map(
          op.getResult(),
          LoadOp::create(b, loc, op.getType(), slots,
                         ValueRange{getSlot(set, index), thread, constant(0)},
                         Value(), 16));
    for (Operation &op : loop.getBody()->without_terminator())
      if (!isa<LoadOp>(op) || !isGlobal(cast<LoadOp>(op)))
        b.clone(op, mapping);
    return llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) {
      return mapping.lookupOrDefault(value);
    });
  }

  IRRewriter b;
  scf::ForOp loop;
  Location loc;
  ScheduleAttr schedule;
  int64_t depth;
  /// The loads into registers, and those into `slots`.
  SmallVector<LoadOp> loads, slotLoads;
  Value slots, thread;
  /// All the loads and the ops that compute their addresses, in order.
  SetVector<Operation *> loadSlice;
};
} // namespace

/// Moves the loads before the first product's loop above whatever else the
/// kernel waits for: the kernel before it, or the staging of its vectors.
static void issueEarly(gpu::LaunchOp kernel) {
  Operation *firstWait = nullptr;
  for (Operation &op : llvm::make_early_inc_range(kernel.getBody().front())) {
    if (op.walk([](LaneContractOp) {
            return WalkResult::interrupt();
          }).wasInterrupted())
      return;
    auto load = dyn_cast<LoadOp>(op);
    if (!load && !firstWait && !isMemoryEffectFree(&op))
      firstWait = &op;
    SetVector<Operation *> slice;
    if (load && firstWait && isGlobal(load) && !load.getCoherent() &&
        collectAddress(load, slice))
      for (Operation *needed : slice)
        if (firstWait->isBeforeInBlock(needed))
          needed->moveBefore(firstWait);
  }
}

namespace {
struct PrefetchPass : fp4::impl::PrefetchPassBase<PrefetchPass> {
  void runOnOperation() override {
    for (gpu::LaunchOp kernel : collectOps<gpu::LaunchOp>(getOperation())) {
      for (scf::ForOp loop : collectOps<scf::ForOp>(kernel)) {
        auto contracts = loop.getOps<LaneContractOp>();
        // A loop with a barrier is over a persistent workgroup's tiles.
        if (contracts.empty() || !loop.getOps<gpu::BarrierOp>().empty())
          continue;
        Prefetcher prefetcher(loop, (*contracts.begin()).getSchedule());
        if (prefetcher.analyze())
          prefetcher.run(kernel);
      }
      if (failed(verifySharedMemory(kernel)))
        return signalPassFailure();
      issueEarly(kernel);
    }
    simplify(getOperation());
  }
};
} // namespace
