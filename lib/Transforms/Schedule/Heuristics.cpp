//===- Heuristics.cpp - Default schedules ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Heuristics.h"

#include "CostModel.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;

/// Up to so many vectors, memory bounds the product, and no tile needs sharing.
static constexpr int64_t fewVectors = 16;

static std::optional<Choice> chooseFastest(ArrayRef<Schedule> schedules,
                                           const Problem &problem,
                                           const Chip &chip,
                                           int64_t multiprocessors) {
  if (schedules.empty())
    return std::nullopt;
  auto times = llvm::map_to_vector(schedules, [&](const Schedule &schedule) {
    return estimateNanoseconds(schedule, problem, chip, multiprocessors);
  });
  const double *best = llvm::min_element(times);
  return Choice{
      schedules[best - times.begin()],
      {llvm::formatv("the subgroups share the vectors, which is estimated at "
                     "{0:f1} us, the least of {1} candidates",
                     *best / 1000, schedules.size())}};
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
  std::optional<Choice> middle = chooseFastest(
      listSharedSchedules(context, model, chip), model, chip, multiprocessors);
  if (middle && middle->schedule.getAtomInfo().readsSharedMemory()) {
    Problem actual = problem;
    actual.batches = problem.batches.value_or(1);
    auto others = llvm::filter_to_vector(
        listSharedSchedules(context, actual, chip), [&](const Schedule &other) {
          return other.splitK == middle->schedule.splitK &&
                 (other.splitK == 1 || other.stepK == middle->schedule.stepK);
        });
    return chooseFastest(others, actual, chip, multiprocessors)
        .value_or(*middle);
  }
  model.vectors = 8;
  return chooseForFewVectors(context, model, chip, multiprocessors);
}

Choice fp4::chooseSchedule(MLIRContext *context, const Problem &problem,
                           const Chip &chip, int64_t multiprocessors) {
  if (problem.isBatchInvariant) {
    Choice choice = chooseInvariant(context, problem, chip, multiprocessors);
    if (!problem.hasVectorLoop)
      choice.schedule.vectors = Schedule(choice.schedule.atom).vectors;
    return choice;
  }
  Choice few = chooseForFewVectors(context, problem, chip, multiprocessors);
  if (problem.vectors.value_or(fewVectors) <= fewVectors ||
      !canEstimate(few.schedule))
    return few;
  std::optional<Choice> many =
      chooseFastest(listSharedSchedules(context, problem, chip), problem, chip,
                    multiprocessors);
  auto estimate = [&](const Choice &choice) {
    return estimateNanoseconds(choice.schedule, problem, chip, multiprocessors);
  };
  return many && estimate(*many) < estimate(few) ? *many : few;
}

bool fp4::isGoodEnough(const Schedule &other, const Problem &problem,
                       const Chip &chip, int64_t multiprocessors) {
  Schedule own =
      chooseSchedule(other.atom.getContext(), problem, chip, multiprocessors)
          .schedule;
  if (!canEstimate(own) || !canEstimate(other))
    return own.toAttribute() == other.toAttribute();
  constexpr double tolerance = 1.12;
  return estimateNanoseconds(other, problem, chip, multiprocessors) <=
         tolerance * estimateNanoseconds(own, problem, chip, multiprocessors);
}
