//===- Distribute.cpp - Foralls as launches and ids -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DistributeVectors.h"
#include "LaneEpilogue.h"
#include "OperandReads.h"
#include "Passes.h"
#include "Transforms/Utils/SharedMemory.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_DISTRIBUTEPASS
#include "Transforms/Lanes/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

namespace {
/// Numbers the iterations of an `scf.forall`, in the order of its mapping.
class Iterations {
public:
  /// Computes the trip counts at the rewriter's insertion point.
  Iterations(RewriterBase &b, scf::ForallOp forall)
      : b(b), forall(forall),
        order(llvm::to_vector(llvm::seq<unsigned>(forall.getRank()))),
        total(b.getIndexAttr(1)) {
    SmallVector<DeviceMappingAttrInterface> mapping =
        forall.getDeviceMappingAttrs();
    llvm::sort(order, [&](unsigned lhs, unsigned rhs) {
      return mapping[lhs].getMappingId() > mapping[rhs].getMappingId();
    });
    bindSymbols(b.getContext(), s0, s1, s2);
    for (unsigned loop : order) {
      counts.push_back(
          apply((s1 - s0).ceilDiv(s2), {forall.getMixedLowerBound()[loop],
                                        forall.getMixedUpperBound()[loop],
                                        forall.getMixedStep()[loop]}));
      total = apply(s0 * s1, {total, counts.back()});
    }
  }

  OpFoldResult getCount() const { return total; }

  /// Replaces the forall by iteration `index`, at the insertion point.
  void inlineIteration(Value index) {
    Location loc = forall.getLoc();
    SmallVector<Value> ivs(order.size());
    for (auto [loop, digit] :
         llvm::zip_equal(order, delinearize(b, loc, index, counts)))
      ivs[loop] = getValueOrCreateConstantIndexOp(
          b, loc,
          apply(s0 + s1 * s2, {forall.getMixedLowerBound()[loop], digit,
                               forall.getMixedStep()[loop]}));
    b.eraseOp(forall.getTerminator());
    b.inlineBlockBefore(forall.getBody(), b.getBlock(), b.getInsertionPoint(),
                        ivs);
    b.eraseOp(forall);
  }

private:
  OpFoldResult apply(AffineExpr expr, ArrayRef<OpFoldResult> operands) {
    return affine::makeComposedFoldedAffineApply(b, forall.getLoc(), expr,
                                                 operands);
  }

  RewriterBase &b;
  scf::ForallOp forall;
  /// The loops, slowest first, and their trip counts.
  SmallVector<unsigned> order;
  SmallVector<OpFoldResult> counts;
  OpFoldResult total;
  AffineExpr s0, s1, s2;
};
} // namespace

/// Checks that running an op on every thread means what running it once did.
static LogicalResult verifyPlacement(Operation *op) {
  if (isForallOver<gpu::GPUThreadMappingAttr>(op) ||
      isa<scf::InParallelOp, NeedsOp, memref::AllocOp, memref::LoadOp,
          vector::TransferReadOp>(op) ||
      isMemoryEffectFree(op))
    return success();
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if ((isa<vector::TransferWriteOp, FillStageOp, ReadStageOp, AwaitLoadsOp,
           SyncSubgroupOp, gpu::BarrierOp, InitStagesOp, AcquireStageOp,
           ReleaseStageOp>(op) ||
       (generic && !getSums(generic).empty())) &&
      isForallOver<gpu::GPUWarpMappingAttr>(
          op->getParentOfType<scf::ForallOp>()))
    return success();
  if (!isa<scf::ForOp>(op) && !isForallOver<gpu::GPUWarpMappingAttr>(op))
    return op->emitOpError("cannot be distributed: expected vector ops in a "
                           "subgroup, or scalar ops in a thread");
  return success(llvm::all_of(op->getRegion(0).getOps(), [](Operation &inner) {
    return succeeded(verifyPlacement(&inner));
  }));
}

static FailureOr<int64_t> getWorkgroupSize(KernelOp kernel, const Chip &chip) {
  ScheduleAttr schedule = kernel.getScheduleAttr();
  for (KernelOp other : getJoinedKernels(kernel))
    schedule = schedule ? schedule : other.getScheduleAttr();
  if (!schedule)
    return std::min(chip.limits.elementsPerWorkgroup,
                    chip.limits.maxWorkgroupSize);
  if (schedule.getAtom().getSubgroupSize() != chip.getSubgroupSize())
    return kernel.emitOpError("expected a schedule for subgroups of ")
           << chip.getSubgroupSize() << " lanes, found " << schedule;
  return Schedule(schedule).getThreads();
}

/// Each level of nested foralls takes its digit of `subgroup`.
static void distributeSubgroups(RewriterBase &b, scf::ForallOp forall,
                                Value subgroup) {
  b.setInsertionPoint(forall);
  auto inner = llvm::to_vector(forall.getOps<scf::ForallOp>());
  Iterations iterations(b, forall);
  SmallVector<Value> digits = delinearize(
      b, forall.getLoc(), subgroup, {OpFoldResult(), iterations.getCount()});
  iterations.inlineIteration(digits[1]);
  for (scf::ForallOp nested : inner)
    distributeSubgroups(b, nested, digits[0]);
}

static void distributeThreads(RewriterBase &b, scf::ForallOp forall,
                              Value thread, Value threads, bool isLast) {
  b.setInsertionPoint(forall);
  // A lone thread needs no divisions to find its iterations.
  if (isOneInteger(threads) && succeeded(scf::forallToForLoop(b, forall)))
    return;
  Location loc = forall.getLoc();
  Iterations iterations(b, forall);
  // Without a loop around them, the loads of a prologue can be issued early.
  if (isEqualConstantIntOrValue(iterations.getCount(), threads) && !isLast)
    return iterations.inlineIteration(thread);
  auto loop = scf::ForOp::create(
      b, loc, thread,
      getValueOrCreateConstantIndexOp(b, loc, iterations.getCount()), threads);
  b.setInsertionPointToStart(loop.getBody());
  iterations.inlineIteration(loop.getInductionVar());
}

static LogicalResult allocateMemory(gpu::LaunchOp launch) {
  for (auto alloc : collectOps<memref::AllocOp>(launch)) {
    MemRefType type = alloc.getType();
    if (!type.hasStaticShape() ||
        !isa_and_nonnull<gpu::AddressSpaceAttr>(type.getMemorySpace()))
      return alloc.emitOpError("expected static workgroup or private memory in "
                               "a kernel, found ")
             << type;
    alloc.replaceAllUsesWith(
        isSharedMemory(alloc)
            ? launch.addWorkgroupAttribution(type, alloc.getLoc())
            : launch.addPrivateAttribution(type, alloc.getLoc()));
    alloc.erase();
  }
  return verifySharedMemory(launch);
}

/// A merge of partial sums is unrolled, so that its loads do not wait in turn.
static LogicalResult lowerToLoops(RewriterBase &b, linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics())
    return failure();
  FailureOr<linalg::LinalgLoops> loops = linalg::linalgOpToLoops(b, op);
  if (failed(loops))
    return failure();
  constexpr int64_t maxUnrolled = 64;
  if (isa<linalg::ReduceOp>(op) && !op.hasDynamicShape() && !loops->empty() &&
      op.getStaticLoopRanges().back() <= maxUnrolled)
    (void)loopUnrollFull(cast<scf::ForOp>(loops->back()));
  b.eraseOp(op);
  return success();
}

static LogicalResult makeAtomic(AtomicAddOp add) {
  auto load = add.getCurrent().getDefiningOp<memref::LoadOp>();
  auto store = add->hasOneUse() ? dyn_cast<memref::StoreOp>(*add->user_begin())
                                : nullptr;
  if (!load || !store || load.getMemref() != store.getMemref())
    return add.emitOpError(
        "expected to stand between a load and a store of one buffer");
  IRRewriter b(store);
  memref::AtomicRMWOp::create(b, add.getLoc(), arith::AtomicRMWKind::addf,
                              add.getAddend(), store.getMemref(),
                              store.getIndices());
  b.eraseOp(store);
  return success();
}

/// Whether the kernel may read its matrices early: they are declared constant,
/// and no earlier kernel of the function makes them.
static bool canOverlap(KernelOp kernel, const Chip &chip) {
  if (!chip.has(Chip::OverlapLaunches) || !kernel.getConstantMatrix())
    return false;
  FailureOr<SmallVector<OperandRead>> reads = collectReads(kernel);
  return succeeded(reads) &&
         llvm::all_of(*reads, [](const OperandRead &operand) {
           Value root = operand.getStorage();
           while (isa_and_nonnull<ViewLikeOpInterface,
                                  memref::ExtractStridedMetadataOp>(
               root.getDefiningOp()))
             root = root.getDefiningOp()->getOperand(0);
           auto argument = dyn_cast<BlockArgument>(root);
           auto function =
               dyn_cast<func::FuncOp>(root.getParentRegion()->getParentOp());
           return !operand.isMatrix ||
                  root.getDefiningOp<memref::GetGlobalOp>() ||
                  (argument && function &&
                   !function.getArgAttr(argument.getArgNumber(),
                                        FP4Dialect::resultAttrName));
         });
}

/// Ends with the rewriter inside a loop over the tiles from `first` on.
static Value enterPersistentLoop(RewriterBase &b, Location loc, Value first,
                                 Value tiles, Value grid) {
  auto loop = scf::ForOp::create(b, loc, first, tiles, grid);
  b.setInsertionPointToStart(loop.getBody());
  // The next tile reuses shared memory.
  b.setInsertionPoint(gpu::BarrierOp::create(b, loc));
  return loop.getInductionVar();
}

/// Acts on the `fp4.needs` of `launch`. Returns when a matrix is needed, or
/// null if that is always.
static Value skipUnneededWork(RewriterBase &b, gpu::LaunchOp launch) {
  SmallVector<NeedsOp> all = collectOps<NeedsOp>(launch);
  // Products with experts of their own would each need a condition.
  bool agree = llvm::all_equal(llvm::map_range(all, [](NeedsOp op) {
    return std::pair<Value, Value>(op.getMatrix(), op.getTile());
  }));
  Value needsMatrix;
  if (!all.empty() && agree) {
    NeedsOp first = all.front();
    needsMatrix = first.getMatrix();
    if (first.getTile()) {
      b.setInsertionPoint(first);
      Block *block = first->getBlock(),
            *guarded = scf::IfOp::create(b, first.getLoc(), first.getTile())
                           .thenBlock();
      guarded->getOperations().splice(guarded->begin(), block->getOperations(),
                                      first->getIterator(),
                                      block->getTerminator()->getIterator());
    }
  }
  for (NeedsOp op : all)
    b.eraseOp(op);
  return needsMatrix;
}

/// Whether `op` looks up a vector's row in global memory, which a kernel with
/// grouped experts never writes.
static bool isLookup(Operation *op) {
  auto load = dyn_cast<memref::LoadOp>(op);
  return load && load.getType().isInteger(32) &&
         !load.getMemRefType().getMemorySpace();
}

/// Takes the lookups out of the loops over steps, whose loads could otherwise
/// not be prefetched.
static void hoistLookups(gpu::LaunchOp launch) {
  launch.walk([](scf::ForOp loop) {
    if (!loop.walk([](Operation *op) {
               return WalkResult(
                   failure(isa<LaneContractOp, SharedContractOp>(op)));
             })
             .wasInterrupted())
      return;
    moveLoopInvariantCode(
        {&loop.getRegion()},
        [&](Value value, Region *) {
          return loop.isDefinedOutsideOfLoop(value);
        },
        [](Operation *op, Region *) { return isLookup(op) || isPure(op); },
        [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
  });
}

static LogicalResult distribute(KernelOp kernel, const Chip &chip) {
  scf::ForallOp forall = requireWorkgroups(kernel);
  if (!forall)
    return failure();
  for (Operation &op : forall.getOps())
    if (failed(verifyPlacement(&op)))
      return failure();
  FailureOr<int64_t> workgroupSize = getWorkgroupSize(kernel, chip);
  if (failed(workgroupSize) || failed(collectReads(kernel)))
    return failure();
  int64_t maxGrid = kernel.getSchedule()
                        ? kernel.getSchedule()->getGrid()
                        : chip.limits.maxThreads / *workgroupSize;
  bool isOverlapped = canOverlap(kernel, chip);

  IRRewriter b(forall);
  Location loc = kernel.getLoc();
  auto phases = llvm::to_vector(forall.getOps<scf::ForallOp>());
  Iterations workgroups(b, forall);
  Value one = arith::ConstantIndexOp::create(b, loc, 1);
  Value threads = arith::ConstantIndexOp::create(b, loc, *workgroupSize);
  Value tiles = getValueOrCreateConstantIndexOp(b, loc, workgroups.getCount());
  Value grid =
      maxGrid ? b.createOrFold<arith::MinSIOp>(
                    loc, tiles, arith::ConstantIndexOp::create(b, loc, maxGrid))
              : tiles;
  auto launch =
      gpu::LaunchOp::create(b, loc, grid, one, one, threads, one, one);
  b.setInsertionPointToEnd(&launch.getBody().front());
  b.setInsertionPoint(gpu::TerminatorOp::create(b, loc));
  Value thread = launch.getThreadIds().x;
  SmallVector<Value> ids = delinearize(
      b, loc, thread, {OpFoldResult(), b.getIndexAttr(chip.getSubgroupSize())});
  bool isChained = kernel.getChained() && chip.has(Chip::OverlapLaunches);
  if (isOverlapped || isChained)
    AwaitInputsOp::create(b, loc, /*in_order=*/isChained);
  else if (kernel.splitsK() && chip.has(Chip::OverlapLaunches))
    StartNextKernelOp::create(b, loc);
  Value tile = launch.getBlockIds().x;
  workgroups.inlineIteration(
      isEqualConstantIntOrValue(grid, tiles)
          ? tile
          : enterPersistentLoop(b, loc, tile, tiles, grid));

  Value needsMatrix = skipUnneededWork(b, launch);

  bool followsSubgroups = false;
  for (scf::ForallOp phase : phases) {
    // Products in one kernel are independent; anything else reads what the
    // phase before it wrote.
    bool isSubgroups = isForallOver<gpu::GPUWarpMappingAttr>(phase);
    b.setInsertionPoint(phase);
    if (phase != phases.front() && !(isSubgroups && followsSubgroups))
      gpu::BarrierOp::create(b, phase.getLoc());
    followsSubgroups = isSubgroups;
    if (isSubgroups)
      distributeSubgroups(b, phase, ids[0]);
    else
      distributeThreads(b, phase, thread, threads, phase == phases.back());
  }

  for (auto op : collectOps<linalg::LinalgOp>(launch)) {
    if (auto generic = dyn_cast<linalg::GenericOp>(*op);
        generic && !getSums(generic).empty())
      continue;
    b.setInsertionPoint(op);
    if (failed(lowerToLoops(b, op)))
      return op.emitOpError("could not be lowered to loops");
  }
  for (AtomicAddOp add : collectOps<AtomicAddOp>(launch))
    if (failed(makeAtomic(add)))
      return failure();
  if (failed(distributeVectors({kernel, ids[0], ids[1], chip,
                                isOverlapped || isChained, needsMatrix})))
    return failure();
  if (kernel.getSchedule() && kernel.getSchedule()->getGroupExperts())
    hoistLookups(launch);
  return allocateMemory(launch);
}

namespace {
struct DistributePass : fp4::impl::DistributePassBase<DistributePass> {
  void runOnOperation() override {
    for (KernelOp kernel : collectOps<KernelOp>(getOperation())) {
      const Chip *chip = findChipOf(kernel);
      if (!chip || failed(distribute(kernel, *chip)))
        return signalPassFailure();
    }
    simplify(getOperation());
  }
};
} // namespace
