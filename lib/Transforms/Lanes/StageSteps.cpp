//===- StageSteps.cpp - Send steps through shared memory ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each step here fills its stage, waits and reads it, which is correct and
// slow.
// `--fp4-prefetch` later moves the fills some steps ahead.
//
//===----------------------------------------------------------------------===//

#include "OperandReads.h"
#include "Passes.h"
#include "Support/BitBuilder.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_STAGESTEPSPASS
#include "Transforms/Lanes/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

namespace {
class Stager {
public:
  Stager(KernelOp kernel, scf::ForallOp workgroups, const Chip &chip)
      : schedule(kernel.getScheduleAttr()), chip(chip),
        memory(workgroups.getLoc(),
               OpBuilder::atBlockBegin(workgroups.getBody())) {}

  LogicalResult stage(ContractOp op);

private:
  Value allocate(ArrayRef<int64_t> shape, Type element);
  /// Products run one after another, so those with the same needs share memory.
  Value getStages(size_t input, ArrayRef<int64_t> shape, Type element);
  void stageImage(ContractOp op, const OperandRead &operand);

  Schedule schedule;
  const Chip &chip;
  /// Builds at the start of the workgroup.
  BitBuilder memory;
  DenseMap<std::pair<size_t, Type>, Value> stagesByInput;
};
} // namespace

Value Stager::allocate(ArrayRef<int64_t> shape, Type element) {
  return memref::AllocOp::create(
      memory,
      MemRefType::get(shape, element, AffineMap(),
                      gpu::AddressSpaceAttr::get(
                          memory.getContext(), gpu::AddressSpace::Workgroup)));
}

Value Stager::getStages(size_t input, ArrayRef<int64_t> shape, Type element) {
  Value &stages = stagesByInput[{input, MemRefType::get(shape, element)}];
  if (!stages)
    stages = allocate(shape, element);
  return stages;
}

/// Has input `index` of `op` read from `stages`.
static void readFrom(Value stages, ContractOp op, size_t index,
                     const OperandRead &operand) {
  BitBuilder b(op.getLoc(), OpBuilder(op));
  OpOperand &input = op->getOpOperand(index + 1);
  Value tile =
      ReadStageOp::create(b, operand.read->getResult(0).getType(), stages);
  input.set(b.createOrFold<vector::BitCastOp>(input.get().getType(), tile));
}

void Stager::stageImage(ContractOp op, const OperandRead &operand) {
  constexpr size_t index = 2;
  ViewImageOp image = operand.getImage();
  Value stages =
      getStages(index, getImageStagesShape(schedule, image.getPieces()),
                image.getType().getElementType());
  Value barriers = allocate(getBarriersShape(schedule), memory.getI64Type());

  auto loop = isa<BlockArgument>(op.getPartials())
                  ? dyn_cast<scf::ForOp>(op->getParentOp())
                  : nullptr;
  BitBuilder b(op.getLoc(), OpBuilder(loop ? loop : op.getOperation()));
  InitStagesOp::create(b, barriers, operand.sharers);
  // This also waits for the product before to be done with the stages.
  gpu::BarrierOp::create(b);

  b.setInsertionPoint(op);
  Value step = b.integer(b.getI32Type(), 0);
  if (loop) {
    auto narrow = [&](Value value) {
      return b.createOrFold<arith::IndexCastOp>(b.getI32Type(), value);
    };
    step = b.createOrFold<arith::DivUIOp>(
        narrow(b.createOrFold<arith::SubIOp>(loop.getInductionVar(),
                                             loop.getLowerBound())),
        narrow(loop.getStep()));
  }
  FillStageOp::create(b, operand.read->getResult(0), stages, step, barriers,
                      operand.sharers);
  AcquireStageOp::create(b, step, barriers, operand.sharers);
  readFrom(stages, op, index, operand);
  b.setInsertionPointAfter(op);
  ReleaseStageOp::create(b, step, barriers, operand.sharers);
}

LogicalResult Stager::stage(ContractOp op) {
  FailureOr<SmallVector<OperandRead>> operands = getOperandReads(op);
  if (failed(operands))
    return failure();
  if (llvm::any_of(*operands,
                   [](const OperandRead &read) { return read.staged; }))
    return success();

  SmallVector<std::pair<size_t, Value>> rings;
  int64_t loads = 0, sharers = 1;
  for (auto [index, operand] : llvm::enumerate(*operands)) {
    LoadPlan plan = operand.planLoads(chip);
    if (plan.kind != LoadPlan::Shared ||
        operand.getKnownAlignment() < plan.bytes)
      continue;
    VectorType tile = operand.read.getVectorType();
    int64_t rows = operand.read.isBroadcastDim(0) ? 1 : tile.getDimSize(0);
    std::array<int64_t, 3> shape = getRingShape(
        schedule, operand.sharers,
        rows * tile.getDimSize(1) * getElementBytes(tile), plan.bytes);
    rings.emplace_back(index, getStages(index, shape, memory.getI8Type()));
    loads += shape[1] / schedule.getThreads();
    sharers = std::max(sharers, operand.sharers);
  }

  if (!rings.empty()) {
    BitBuilder b(op.getLoc(), OpBuilder(op));
    auto synchronize = [&] {
      if (sharers > 1)
        gpu::BarrierOp::create(b);
      else
        SyncSubgroupOp::create(b);
    };
    // Other lanes may still be reading the step before.
    synchronize();
    for (auto [index, ring] : rings)
      FillStageOp::create(b, (*operands)[index].read.getResult(), ring, Value(),
                          Value(), (*operands)[index].sharers);
    AwaitLoadsOp::create(b, /*pending=*/0, loads);
    synchronize();
    for (auto [index, ring] : rings)
      readFrom(ring, op, index, (*operands)[index]);
  }
  if ((*operands)[2].getImage())
    stageImage(op, (*operands)[2]);
  return success();
}

namespace {
struct StageStepsPass : fp4::impl::StageStepsPassBase<StageStepsPass> {
  void runOnOperation() override {
    for (KernelOp kernel : collectOps<KernelOp>(getOperation())) {
      if (!kernel.getSchedule())
        continue;
      const Chip *chip = findChipOf(kernel);
      scf::ForallOp workgroups = chip ? requireWorkgroups(kernel) : nullptr;
      if (!workgroups)
        return signalPassFailure();
      Stager stager(kernel, workgroups, *chip);
      for (ContractOp op : collectOps<ContractOp>(kernel))
        if (failed(stager.stage(op)))
          return signalPassFailure();
    }
  }
};
} // namespace
