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
  void convertVectors(ContractOp op, const OperandRead &operand);

  static constexpr size_t vectorInput = 2;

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

static scf::ForOp getLoopAlongK(ContractOp op) {
  return isa<BlockArgument>(op.getPartials())
             ? dyn_cast<scf::ForOp>(op->getParentOp())
             : nullptr;
}

/// How many steps of its product come before `op`.
static Value countSteps(BitBuilder &b, ContractOp op) {
  scf::ForOp loop = getLoopAlongK(op);
  if (!loop)
    return b.integer(b.getI32Type(), 0);
  auto narrow = [&](Value value) {
    return b.createOrFold<arith::IndexCastOp>(b.getI32Type(), value);
  };
  return b.createOrFold<arith::DivUIOp>(
      narrow(b.createOrFold<arith::SubIOp>(loop.getInductionVar(),
                                           loop.getLowerBound())),
      narrow(loop.getStep()));
}

void Stager::stageImage(ContractOp op, const OperandRead &operand) {
  ViewImageOp image = operand.getImage();
  Value stages =
      getStages(vectorInput, getImageStagesShape(schedule, image.getPieces()),
                image.getType().getElementType());
  Value barriers = allocate(getBarriersShape(schedule), memory.getI64Type());

  scf::ForOp loop = getLoopAlongK(op);
  BitBuilder b(op.getLoc(), OpBuilder(loop ? loop : op.getOperation()));
  InitStagesOp::create(b, barriers, operand.sharers);
  // This also waits for the product before to be done with the stages.
  gpu::BarrierOp::create(b);

  b.setInsertionPoint(op);
  Value step = countSteps(b, op);
  FillStageOp::create(b, operand.read->getResult(0), stages, step, barriers,
                      operand.sharers);
  AcquireStageOp::create(b, step, barriers, operand.sharers);
  readFrom(stages, op, vectorInput, operand);
  b.setInsertionPointAfter(op);
  ReleaseStageOp::create(b, step, barriers, operand.sharers);
}

/// The barrier at the start of the step has freed its stage.
void Stager::convertVectors(ContractOp op, const OperandRead &operand) {
  BitBuilder b(op.getLoc(), OpBuilder(op));
  Formats formats = Formats::of(op);
  Value stages = getStages(
      vectorInput, getImageStagesShape(schedule, formats.getVectorPieces()),
      formats.getImageType(b));
  Value tile = op.getVector();
  if (auto bitcast = tile.getDefiningOp<vector::BitCastOp>())
    tile = bitcast.getSource();
  FillStageOp::create(b, tile, stages, countSteps(b, op), /*barriers=*/Value(),
                      operand.sharers);
  readFrom(stages, op, vectorInput, operand);
}

LogicalResult Stager::stage(ContractOp op) {
  FailureOr<SmallVector<OperandRead>> operands = getOperandReads(op);
  if (failed(operands))
    return failure();
  if (llvm::any_of(*operands, [](const OperandRead &read) {
        return read.staged || read.converted;
      }))
    return success();

  SmallVector<std::pair<size_t, Value>> rings;
  int64_t loads = 0, sharers = 1;
  for (auto [index, operand] : llvm::enumerate(*operands)) {
    LoadPlan plan = operand.planLoads(chip);
    if (plan.kind != LoadPlan::Shared ||
        operand.getKnownAlignment() < plan.bytes)
      continue;
    VectorType tile = operand.read.getVectorType();
    std::array<int64_t, 3> shape = getRingShape(
        schedule, operand.sharers,
        operand.countRingRows() * tile.getDimSize(1) * getElementBytes(tile),
        plan.bytes);
    rings.emplace_back(index, getStages(index, shape, memory.getI8Type()));
    loads += shape[1] / schedule.getThreads();
    sharers = std::max(sharers, operand.sharers);
  }

  BitBuilder b(op.getLoc(), OpBuilder(op));
  auto synchronize = [&] {
    if (sharers > 1 || schedule.convertVectors)
      gpu::BarrierOp::create(b);
    else
      SyncSubgroupOp::create(b);
  };
  // Other lanes may still be reading the step before.
  if (!rings.empty() || schedule.convertVectors)
    synchronize();
  if (!rings.empty()) {
    for (auto [index, ring] : rings)
      FillStageOp::create(b, (*operands)[index].read.getResult(), ring, Value(),
                          Value(), (*operands)[index].sharers);
    AwaitLoadsOp::create(b, /*pending=*/0, loads);
    synchronize();
    for (auto [index, ring] : rings)
      readFrom(ring, op, index, (*operands)[index]);
  }
  if (schedule.hasImage())
    stageImage(op, (*operands)[vectorInput]);
  if (schedule.convertVectors)
    convertVectors(op, (*operands)[vectorInput]);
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
