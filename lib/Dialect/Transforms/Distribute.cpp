//===- Distribute.cpp - Foralls as launches and ids -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DistributeVectors.h"
#include "Utils.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_DISTRIBUTEPASS
#include "fp4/Dialect/Transforms/Passes.h.inc"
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
      isa<scf::InParallelOp, memref::AllocOp, vector::TransferReadOp>(op) ||
      isMemoryEffectFree(op))
    return success();
  if (isa<vector::TransferWriteOp>(op) &&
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

static FailureOr<int64_t> getWorkgroupSize(scf::ForallOp kernel,
                                           const Chip &chip) {
  SmallVector<ContractOp> contracts = collectOps<ContractOp>(kernel);
  if (contracts.empty())
    return std::min(chip.getElementsPerWorkgroup(), chip.getMaxWorkgroupSize());
  int64_t size = contracts.front().getSchedule().getWorkgroupSize();
  for (ContractOp contract : contracts) {
    ScheduleAttr schedule = contract.getSchedule();
    if (schedule.getWorkgroupSize() != size ||
        schedule.getAtom().getSubgroupSize() != chip.getSubgroupSize())
      return contract.emitOpError("expected a schedule for ")
             << size << " threads in subgroups of " << chip.getSubgroupSize()
             << ", found " << schedule;
  }
  return size;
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
                              Value thread, Value threads) {
  b.setInsertionPoint(forall);
  Location loc = forall.getLoc();
  Iterations iterations(b, forall);
  auto loop = scf::ForOp::create(
      b, loc, thread,
      getValueOrCreateConstantIndexOp(b, loc, iterations.getCount()), threads);
  b.setInsertionPointToStart(loop.getBody());
  iterations.inlineIteration(loop.getInductionVar());
}

static LogicalResult allocateMemory(gpu::LaunchOp launch, const Chip &chip) {
  int64_t sharedBytes = 0;
  for (auto alloc : collectOps<memref::AllocOp>(launch)) {
    MemRefType type = alloc.getType();
    if (!type.hasStaticShape() ||
        !isa_and_nonnull<gpu::AddressSpaceAttr>(type.getMemorySpace()))
      return alloc.emitOpError("expected static workgroup or private memory in "
                               "a kernel, found ")
             << type;
    bool isShared = gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(type);
    if (isShared)
      sharedBytes += type.getNumElements() * getElementBytes(type);
    alloc.replaceAllUsesWith(
        isShared ? launch.addWorkgroupAttribution(type, alloc.getLoc())
                 : launch.addPrivateAttribution(type, alloc.getLoc()));
    alloc.erase();
  }
  if (sharedBytes > chip.getMaxSharedBytes())
    return emitError(launch.getLoc(), "expected a kernel with at most ")
           << chip.getMaxSharedBytes() << " bytes of shared memory on "
           << chip.name << ", found " << sharedBytes;
  return success();
}

static LogicalResult distribute(scf::ForallOp kernel, const Chip &chip) {
  if (kernel.getNumResults() != 0)
    return kernel.emitOpError("expected memrefs, found tensors; run "
                              "--fp4-bufferize first");
  for (Operation &op : kernel.getOps())
    if (failed(verifyPlacement(&op)))
      return failure();
  FailureOr<int64_t> workgroupSize = getWorkgroupSize(kernel, chip);
  if (failed(workgroupSize))
    return failure();

  IRRewriter b(kernel);
  Location loc = kernel.getLoc();
  auto phases = llvm::to_vector(kernel.getOps<scf::ForallOp>());
  Iterations workgroups(b, kernel);
  Value one = arith::ConstantIndexOp::create(b, loc, 1);
  Value threads = arith::ConstantIndexOp::create(b, loc, *workgroupSize);
  auto launch = gpu::LaunchOp::create(
      b, loc, getValueOrCreateConstantIndexOp(b, loc, workgroups.getCount()),
      one, one, threads, one, one);
  b.setInsertionPointToEnd(&launch.getBody().front());
  b.setInsertionPoint(gpu::TerminatorOp::create(b, loc));
  Value thread = launch.getThreadIds().x;
  SmallVector<Value> ids = delinearize(
      b, loc, thread, {OpFoldResult(), b.getIndexAttr(chip.getSubgroupSize())});
  workgroups.inlineIteration(launch.getBlockIds().x);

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
      distributeThreads(b, phase, thread, threads);
  }

  for (auto op : collectOps<linalg::LinalgOp>(launch)) {
    b.setInsertionPoint(op);
    if (!op.hasPureBufferSemantics() || failed(linalg::linalgOpToLoops(b, op)))
      return op.emitOpError("could not be lowered to loops");
    b.eraseOp(op);
  }
  return success(succeeded(distributeVectors(launch, ids[1], chip)) &&
                 succeeded(allocateMemory(launch, chip)));
}

namespace {
struct DistributePass : fp4::impl::DistributePassBase<DistributePass> {
  void runOnOperation() override {
    for (scf::ForallOp kernel : collectKernels(getOperation())) {
      const Chip *chip = findChipOf(kernel);
      if (!chip || failed(distribute(kernel, *chip)))
        return signalPassFailure();
    }
    simplify(getOperation());
  }
};
} // namespace
