//===- Heuristics.cpp - Default schedules ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Heuristics.h"

#include "CostModel.h"
#include "Resources.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;

/// Up to so many vectors, memory bounds the product, and no tile needs sharing.
static constexpr int64_t fewVectors = 16;

std::optional<Choice> fp4::chooseFastest(ArrayRef<Schedule> schedules,
                                         const Problem &problem,
                                         const Chip &chip,
                                         int64_t multiprocessors) {
  if (schedules.empty())
    return std::nullopt;
  auto times = llvm::map_to_vector(schedules, [&](const Schedule &schedule) {
    return estimateNanoseconds(schedule, problem, chip, multiprocessors);
  });
  const double *best = llvm::min_element(times);
  return Choice{schedules[best - times.begin()],
                {llvm::formatv(
                    "it is estimated at {0:f1} us, the least of {1} candidates",
                    *best / 1000, schedules.size())}};
}

/// The rules for few vectors, applied to tiles of one expert.
static Schedule chooseSmallGroups(MLIRContext *context, const Problem &problem,
                                  int64_t tileVectors, const Chip &chip,
                                  int64_t multiprocessors) {
  Schedule schedule =
      chooseForFewVectors(context, problem.inGroupsOf(tileVectors), chip,
                          multiprocessors)
          .schedule;
  schedule.groupExperts = true;
  schedule.splitK = 1;
  schedule.grid = 0;
  return schedule;
}

bool fp4::hasRepeats(const Problem &problem) {
  return problem.experts && problem.batches && problem.vectors &&
         *problem.batches > *problem.experts;
}

/// The order of the sums must not depend on N or L.
static Choice chooseInvariant(MLIRContext *context, const Problem &problem,
                              const Chip &chip, int64_t multiprocessors) {
  Problem model = problem;
  model.batches = 1;
  model.typedVectors.reset();
  model.hasVectorLoop = true;

  // With an image, all tiles add up K in order, so only its parts must be
  // fixed.
  model.vectors = 128;
  bool grouped = problem.experts.has_value();
  std::optional<Choice> middle =
      chooseFastest(listSharedSchedules(context, model, chip, grouped), model,
                    chip, multiprocessors);
  if (middle && middle->schedule.getAtomInfo().readsSharedMemory()) {
    Problem actual = problem;
    actual.batches = problem.batches.value_or(1);
    auto others = llvm::filter_to_vector(
        listSharedSchedules(context, actual, chip, grouped),
        [&](const Schedule &other) {
          return other.splitK == middle->schedule.splitK &&
                 (other.splitK == 1 || other.stepK == middle->schedule.stepK);
        });
    return chooseFastest(others, actual, chip, multiprocessors)
        .value_or(*middle);
  }

  model.vectors = 8;
  Choice choice = chooseForFewVectors(context, model, chip, multiprocessors);
  // Grouping changes which vectors share a tile, but not how each is summed.
  if (grouped) {
    choice.schedule.splitK = 1;
    choice.schedule.grid = 0;
    choice.schedule.groupExperts = hasRepeats(problem);
    choice.schedule.stageVector &= !choice.schedule.groupExperts;
  }
  return choice;
}

static Choice chooseTiles(MLIRContext *context, const Problem &problem,
                          const Chip &chip, int64_t multiprocessors) {
  if (chip.isHost())
    return chooseForCPU(context, problem, chip);
  if (problem.isBatchInvariant) {
    Choice choice = chooseInvariant(context, problem, chip, multiprocessors);
    if (!problem.hasVectorLoop && !choice.schedule.groupExperts)
      choice.schedule.vectors = Schedule(choice.schedule.atom).vectors;
    return choice;
  }
  Choice few = chooseForFewVectors(context, problem, chip, multiprocessors);
  // A dot can size its tiles at each launch, and so serve the whole range.
  if (!usesTiles(few.schedule) && chip.instructions != 0) {
    Problem open = problem;
    if (problem.assumesBatches)
      open.batches.reset();
    if (problem.assumesVectors && problem.vectors > 1)
      open.vectors.reset();
    few = chooseForFewVectors(context, open, chip, multiprocessors);
  }
  bool isDense = !problem.experts || !problem.batches || !problem.vectors;

  SmallVector<Schedule> candidates = {few.schedule};
  if (problem.vectors.value_or(fewVectors) > fewVectors &&
      !few.isBoundByLatency)
    llvm::append_range(candidates, listSharedSchedules(context, problem, chip));
  if (!isDense) {
    for (int64_t tileVectors : {fewVectors / 2, fewVectors})
      if (Schedule small = chooseSmallGroups(context, problem, tileVectors,
                                             chip, multiprocessors);
          usesTiles(small))
        candidates.push_back(small);
    llvm::append_range(candidates, listSharedSchedules(context, problem, chip,
                                                       /*grouped=*/true));
  }
  if (candidates.size() == 1)
    return few;
  Choice best = *chooseFastest(candidates, problem, chip, multiprocessors);
  return best.schedule.toAttribute() == few.schedule.toAttribute() ? few : best;
}

static int64_t getShare(const Problem &problem, int64_t multiprocessors) {
  // A share such as two thirds must not be rounded down past a whole number.
  constexpr double slack = 1e-6;
  return std::max<int64_t>(
      static_cast<int64_t>(
          problem.share * static_cast<double>(multiprocessors) + slack),
      1);
}

/// Whether running the prologue in every workgroup takes less time than
/// launching a kernel for it.
static bool isWorthStaging(const Schedule &schedule, const Problem &problem,
                           const Chip &chip, int64_t multiprocessors) {
  if (!problem.rows || !problem.k || !problem.batches || !problem.vectors)
    return false;
  // What a multiprocessor, or a core, does in the two microseconds of a launch.
  double launchOps = chip.isHost() ? 1 << 16 : 1 << 19;
  int64_t tiles = llvm::divideCeilSigned(
      *problem.batches * llvm::divideCeilSigned(*problem.rows, schedule.rows),
      multiprocessors);
  return static_cast<double>(tiles) * static_cast<double>(*problem.vectors) *
             static_cast<double>(*problem.k * problem.prologue->ops) <=
         launchOps;
}

Choice fp4::chooseSchedule(MLIRContext *context, const Problem &problem,
                           const Chip &chip, int64_t multiprocessors) {
  multiprocessors = getShare(problem, multiprocessors);
  Choice choice = chooseTiles(context, problem, chip, multiprocessors);
  // Whoever quantizes the vectors also runs their prologue.
  if (!problem.prologue || problem.quantizesVector)
    return choice;

  Schedule &schedule = choice.schedule;
  schedule.stageVector |= chip.isHost() && !schedule.groupExperts;
  if (schedule.stageVector && schedule.isValid() &&
      findObstacle(schedule, problem, chip).empty() &&
      isWorthStaging(schedule, problem, chip, multiprocessors))
    return choice;
  Problem alone = problem;
  alone.prologue.reset();
  choice = chooseTiles(context, alone, chip, multiprocessors);
  choice.reasons.emplace_back("a kernel before computes the vectors as they "
                              "are too much work to repeat");
  return choice;
}

bool fp4::isGoodEnough(const Schedule &other, const Problem &problem,
                       const Chip &chip, int64_t multiprocessors,
                       double tolerance) {
  Schedule own =
      chooseSchedule(other.atom.getContext(), problem, chip, multiprocessors)
          .schedule;
  if (!usesTiles(own) || !usesTiles(other))
    return own.toAttribute() == other.toAttribute();
  multiprocessors = getShare(problem, multiprocessors);
  return (!problem.prologue || other.stageVector == own.stageVector) &&
         estimateNanoseconds(other, problem, chip, multiprocessors) <=
             tolerance *
                 estimateNanoseconds(own, problem, chip, multiprocessors);
}
