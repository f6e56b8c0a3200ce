//===- SelectSchedule.cpp - A schedule for each product -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Heuristics.h"
#include "Passes.h"
#include "Target/Chip.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_SELECTSCHEDULEPASS
#include "Transforms/Schedule/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// The instruction that `kind` cannot do without. Dots have portable forms.
static Chip::Feature getRequiredFeature(AtomKind kind) {
  switch (kind) {
  case AtomKind::MMA:
  case AtomKind::MMADot:
    return Chip::MMA;
  case AtomKind::MFMA:
    return Chip::MFMA;
  case AtomKind::ScaledMFMA:
    return Chip::ScaledMFMA;
  default:
    return Chip::None;
  }
}

static LogicalResult verifyOnChip(ScaledMatvecOp op, const Chip &chip) {
  ScheduleAttr schedule = op.getScheduleAttr();
  auto impossible = [&] {
    return op.emitOpError("has a schedule that is impossible on ")
           << chip.name << ": expected ";
  };
  if (schedule.getAtom().getSubgroupSize() != chip.getSubgroupSize())
    return impossible() << "an atom of " << chip.getSubgroupSize()
                        << " lanes, found "
                        << schedule.getAtom().getSubgroupSize();
  AtomKind kind = schedule.getAtom().getKind();
  if (Chip::Feature feature = getRequiredFeature(kind);
      feature && !chip.has(feature))
    return impossible() << "an atom whose instruction the chip has, found "
                        << stringifyAtomKind(kind);
  if (schedule.getStageVector() &&
      ShapedType::isDynamic(op.getStaticLoopRanges().back()))
    return impossible() << "a static K with stage_vector, found a dynamic one";
  if (schedule.getAtomic() && chip.isHost())
    return impossible() << "a GPU for atomic = true, found the CPU";
  if (schedule.getWorkgroupSize() > chip.getMaxWorkgroupSize())
    return impossible() << "at most " << chip.getMaxWorkgroupSize()
                        << " threads a workgroup, found "
                        << schedule.getWorkgroupSize();
  if (schedule.getSharedBytes() > chip.getMaxSharedBytes())
    return impossible() << "at most " << chip.getMaxSharedBytes()
                        << " bytes of shared memory, found "
                        << schedule.getSharedBytes()
                        << " (4 * vectors * rows * k_subgroups)";
  return success();
}

namespace {
struct SelectSchedulePass
    : fp4::impl::SelectSchedulePassBase<SelectSchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Chip *chip = findChip(target, module.getLoc());
    if (!chip)
      return signalPassFailure();
    module->setAttr(FP4Dialect::TargetAttrHelper::getNameStr(),
                    StringAttr::get(&getContext(), chip->name));

    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(module)) {
      if (!op.getScheduleAttr()) {
        Choice choice = chooseSchedule(
            op, *chip,
            multiprocessors ? int64_t{multiprocessors} : chip->multiprocessors);
        op.setScheduleAttr(choice.schedule);
        if (explain)
          emitRemark(op.getLoc(), "chose ") << op.getScheduleAttr() << ": "
                                            << llvm::join(choice.reasons, "; ");
      }
      if (failed(verifyOnChip(op, *chip)))
        return signalPassFailure();
    }
  }
};
} // namespace
