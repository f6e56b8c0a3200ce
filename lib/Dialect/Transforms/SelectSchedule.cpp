//===- SelectSchedule.cpp - The heuristics --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Utils.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "fp4/Target/Chip.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_SELECTSCHEDULEPASS
#include "fp4/Dialect/Transforms/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
static int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }
static int64_t powerOf2Ceil(int64_t a) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(a));
}

namespace {
/// A product's extents; those that are dynamic are absent.
struct Problem {
  explicit Problem(ScaledMatvecOp op) : hasScaledVector(op.getVectorScales()) {
    SmallVector<int64_t> ranges = op.getStaticLoopRanges();
    auto get = [&](unsigned loop) -> std::optional<int64_t> {
      if (ShapedType::isDynamic(ranges[loop]))
        return std::nullopt;
      return std::max<int64_t>(ranges[loop], 1);
    };
    batches = op.hasBatchLoop() ? get(0) : 1;
    vectors = op.hasVectorLoop() ? get(op.getVectorLoop()) : 1;
    rows = get(op.getRowLoop());
    if (std::optional<int64_t> blocks = get(op.getBlockLoop()))
      k = *blocks * op.getBlockSize();
  }

  bool hasScaledVector;
  std::optional<int64_t> batches, vectors, rows, k;
};

/// A schedule being chosen, and the reasons so far.
struct Choice {
  ScheduleAttr getSchedule() const {
    return ScheduleAttr::get(atom.getContext(), atom, vectors, rows,
                             rowSubgroups, kSubgroups, stepRows, stepK,
                             prefetch);
  }

  AtomAttr atom;
  int64_t vectors = 1, rows = 1, rowSubgroups = 1, kSubgroups = 1;
  int64_t stepRows = 1, stepK = 1, prefetch = 0;
  SmallVector<std::string> reasons;
};
} // namespace

static Choice chooseForHost(MLIRContext *context, const Problem &problem) {
  Choice choice;
  choice.atom = AtomAttr::get(context, AtomKind::SimdDot, 1, 1);
  choice.vectors = std::min<int64_t>(problem.vectors.value_or(4), 4);
  choice.stepRows = choice.vectors > 2 ? 2 : 4;
  choice.stepK = choice.atom.getLayout().k.getSpan();
  choice.rows = 32;
  choice.reasons.emplace_back("the sums of a step fit the SIMD registers");
  return choice;
}

static void chooseAtom(Choice &choice, MLIRContext *context,
                       const Problem &problem, const Chip &chip) {
  AtomKind kind = AtomKind::FloatDot;
  StringRef reason = "the vector is not FP4";
  if (problem.hasScaledVector && chip.has(Chip::ConvertE2M1)) {
    kind = AtomKind::HalfDot;
    reason = "the chip converts FP4 to f16";
  } else if (problem.hasScaledVector && chip.has(Chip::IntegerDot)) {
    kind = AtomKind::IntegerDot;
    reason = "the chip has integer dots but no FP4 conversion";
  }
  choice.reasons.push_back((stringifyAtomKind(kind) + " as " + reason).str());

  // Lanes that a short row cannot use take other rows.
  int64_t lanes = chip.getSubgroupSize(), kLanes = lanes;
  if (problem.k)
    kLanes = std::min(lanes, powerOf2Ceil(ceilDiv(*problem.k, 32)));
  choice.atom = AtomAttr::get(context, kind, lanes / kLanes, kLanes);
}

static void chooseSteps(Choice &choice, const Problem &problem) {
  AtomAttr atom = choice.atom;
  // A decoded FP4 vector takes a quarter of the registers of an f32 one.
  bool isLight = atom.needsScaledVector();
  int64_t maxVectors = atom.getKind() == AtomKind::IntegerDot ? 2 : 1;
  choice.vectors = std::min(problem.vectors.value_or(maxVectors), maxVectors);
  choice.stepRows = 2 * atom.getRowLanes();
  choice.stepK = atom.getLayout().k.getSpan();
  choice.prefetch = isLight ? 3 : 1;

  int64_t maxSubgroups = Chip::residentThreads / atom.getSubgroupSize();
  int64_t steps = problem.k ? ceilDiv(*problem.k, choice.stepK) : 0;
  if (problem.k && steps <= maxSubgroups) {
    choice.kSubgroups = steps;
    choice.reasons.emplace_back(
        "the vector is stationary as a workgroup spans K");
  } else {
    choice.kSubgroups = 4;
    choice.stepRows *= isLight && choice.vectors == 1 ? 2 : 1;
    choice.prefetch = isLight ? 1 : 0;
    choice.reasons.emplace_back(problem.k ? "a loop along K as K is long"
                                          : "a loop along K as K is dynamic");
  }
  choice.rowSubgroups = std::max<int64_t>(1, 4 / choice.kSubgroups);
}

/// Sizes the workgroups so that all of them are resident at once.
static void chooseRows(Choice &choice, const Problem &problem, const Chip &chip,
                       int64_t multiprocessors) {
  int64_t unit = choice.rowSubgroups * choice.stepRows;
  if (!problem.rows) {
    choice.rows = 4 * unit;
    choice.reasons.emplace_back("small workgroups as M is dynamic");
    return;
  }
  int64_t threads =
      choice.rowSubgroups * choice.kSubgroups * choice.atom.getSubgroupSize();
  int64_t resident = multiprocessors * (Chip::residentThreads / threads);
  int64_t products = problem.batches.value_or(1) *
                     ceilDiv(problem.vectors.value_or(1), choice.vectors);
  int64_t perProduct = std::max<int64_t>(1, resident / products);
  // Stay well inside shared memory, which also comes out of the L1 cache.
  int64_t maxRows =
      chip.getMaxSharedBytes() / 4 / (4 * choice.vectors * choice.kSubgroups);
  choice.rows = std::min(roundUp(ceilDiv(*problem.rows, perProduct), unit),
                         std::max(unit, maxRows / unit * unit));
  choice.reasons.push_back((Twine(choice.rows) + " rows a workgroup to fill " +
                            Twine(multiprocessors) + " multiprocessors")
                               .str());
}

static Choice choose(ScaledMatvecOp op, const Chip &chip,
                     int64_t multiprocessors) {
  Problem problem(op);
  if (chip.isHost())
    return chooseForHost(op.getContext(), problem);
  Choice choice;
  chooseAtom(choice, op.getContext(), problem, chip);
  chooseSteps(choice, problem);
  chooseRows(choice, problem, chip, multiprocessors);
  return choice;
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
        Choice choice = choose(op, *chip,
                               multiprocessors ? int64_t{multiprocessors}
                                               : chip->multiprocessors);
        op.setScheduleAttr(choice.getSchedule());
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
