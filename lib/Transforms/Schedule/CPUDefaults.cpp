//===- CPUDefaults.cpp - Schedules for the CPU ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Heuristics.h"
#include "Resources.h"
#include "Target/CPU.h"

using namespace mlir;
using namespace mlir::fp4;

/// The most vectors that share a decoding in registers.
static constexpr int64_t dotVectors = 4;

/// A multiple of every register tile, and enough to make decoding a twentieth
/// of the time.
static constexpr int64_t panelVectors = 96;

/// Up to so many vectors, dots are cheaper than panels. Only the registers of
/// AVX-512 hold the sums of four.
static int64_t countFewVectors(const Chip &chip) {
  // The back end reports a processor that it does not know.
  std::optional<CPU> cpu = llvm::expectedToOptional(getCPU(chip));
  return cpu && cpu->getX86VectorBits() == 512 ? dotVectors : dotVectors / 2;
}

static Choice chooseDots(MLIRContext *context, int64_t vectors,
                         StringRef reason) {
  Schedule schedule(getAtom(context, AtomKind::SimdDot, /*lanes=*/1));
  schedule.vectors = std::min(vectors, dotVectors);
  schedule.stepRows = 4;
  schedule.rows = 32;
  return {schedule, {("simd_dot as " + reason).str()}};
}

/// Each tile packs the vectors again, which favours tall ones, but there must
/// still be tiles for many threads.
static int64_t choosePanelRows(const Problem &problem) {
  if (!problem.rows)
    return 128;
  if (*problem.rows < 512)
    return *problem.rows >= 256 ? 64 : 32;
  int64_t allRows =
      *problem.rows *
      llvm::divideCeilSigned(problem.vectors.value_or(1), panelVectors);
  return allRows / 256 >= 32 ? 256 : allRows / 128 >= 16 ? 128 : 64;
}

static Choice choosePanels(MLIRContext *context, const Problem &problem,
                           const Chip &chip) {
  Schedule schedule(getAtom(context, AtomKind::SimdOuter, /*lanes=*/1));
  schedule.vectors =
      std::min(panelVectors, problem.typedVectors.value_or(panelVectors));
  schedule.rows = schedule.stepRows = choosePanelRows(problem);
  while (schedule.vectors > 1 &&
         getResources(schedule, problem, chip).getSharedBytes() >
             chip.getMaxSharedBytes())
    if (schedule.rows > 128)
      schedule.rows = schedule.stepRows /= 2;
    else
      schedule.vectors /= 2;
  return {schedule, {"simd_outer as many vectors share the decoding"}};
}

static Choice chooseTiles(MLIRContext *context, const Problem &problem,
                          const Chip &chip) {
  int64_t vectors = problem.vectors.value_or(panelVectors);
  // The two atoms add in different orders, and only this one suits every N.
  if (problem.isBatchInvariant)
    return chooseDots(context, vectors,
                      "the order of the sums must not depend on N");
  if (vectors <= countFewVectors(chip))
    return chooseDots(context, vectors, "there are few vectors");
  if (problem.rows && *problem.rows <= 8)
    return chooseDots(context, vectors,
                      "the rows would leave most of a panel empty");
  return choosePanels(context, problem, chip);
}

Choice fp4::chooseForCPU(MLIRContext *context, const Problem &problem,
                         const Chip &chip) {
  if (!hasRepeats(problem))
    return chooseTiles(context, problem, chip);
  // A tile costs the same however few of its vectors are there.
  int64_t each = llvm::divideCeilSigned(*problem.batches * *problem.vectors,
                                        *problem.experts);
  int64_t tileVectors =
      each >= 32 ? panelVectors / 2 : std::min(each, dotVectors);
  Choice choice = chooseTiles(context, problem.inGroupsOf(tileVectors), chip);
  choice.schedule.groupExperts = true;
  choice.reasons.emplace_back(
      "the vectors are grouped as they outnumber the experts");
  return choice;
}
