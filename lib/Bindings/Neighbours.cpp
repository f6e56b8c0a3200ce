//===- Neighbours.cpp - Schedules near a given one ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Neighbours.h"

#include "Transforms/Schedule/CostModel.h"
#include "Transforms/Schedule/RingModel.h"

using namespace mlir;
using namespace mlir::fp4;

namespace {
using Number = int64_t Schedule::*;

class Neighbours {
public:
  Neighbours(const Schedule &start, const Problem &problem, const Chip &chip,
             int64_t multiprocessors)
      : start(start), problem(problem), chip(chip),
        multiprocessors(multiprocessors) {}

  void addBestEstimates();
  void addWaves();
  void addSmallSteps();
  void addScalings();
  void addLaneShapes();
  void addFlags();
  void addAtoms();

  SetVector<ScheduleAttr> found;

private:
  /// Rounds the rows to whole steps, and keeps the schedule if it can run.
  void add(Schedule s);
  void addWith(Number number, int64_t value);
  /// Doubles `together` and halves `against`, and then does the reverse.
  void addScaled(ArrayRef<Number> together, ArrayRef<Number> against = {});

  const Schedule &start;
  const Problem &problem;
  const Chip &chip;
  int64_t multiprocessors;
};
} // namespace

static int64_t getRowUnit(const Schedule &s) {
  return std::max<int64_t>(s.rowSubgroups * s.stepRows, 1);
}

void Neighbours::add(Schedule s) {
  s.rows =
      getRowUnit(s) * (s.epilogueInRegisters
                           ? 1
                           : llvm::divideCeilSigned(s.rows, getRowUnit(s)));
  if (!s.groupExperts && (!problem.hasVectorLoop || problem.hasExpertPerVector))
    s.vectors = Schedule(s.atom).vectors;
  bool suitsExperts = s.groupExperts ? problem.experts.has_value()
                                     : !problem.hasExpertPerVector ||
                                           !s.getAtomInfo().readsSharedMemory();
  if (suitsExperts &&
      s.getAtomInfo().vectors.contains(problem.formats.vector) && s.isValid() &&
      findObstacle(s, problem, chip).empty())
    found.insert(s.toAttribute());
}

void Neighbours::addWith(Number number, int64_t value) {
  Schedule s = start;
  s.*number = value;
  add(s);
}

void Neighbours::addScaled(ArrayRef<Number> together,
                           ArrayRef<Number> against) {
  for (auto [up, down] :
       {std::pair(together, against), std::pair(against, together)}) {
    Schedule s = start;
    for (Number number : up)
      s.*number *= 2;
    for (Number number : down)
      s.*number /= 2;
    add(s);
  }
}

/// The cost model's runners-up, which small changes would be slow to reach.
void Neighbours::addBestEstimates() {
  auto addBest = [&](SmallVector<Schedule> schedules) {
    constexpr size_t count = 6;
    llvm::sort(schedules, [&](const Schedule &lhs, const Schedule &rhs) {
      return estimateNanoseconds(lhs, problem, chip, multiprocessors) <
             estimateNanoseconds(rhs, problem, chip, multiprocessors);
    });
    for (const Schedule &s : ArrayRef(schedules).take_front(count))
      add(s);
  };
  if (hasRingModel(start, problem))
    addBest(listRingSchedules(start, problem, chip, multiprocessors));
  if (problem.vectors != 1 || start.groupExperts)
    addBest(listSharedSchedules(start.atom.getContext(), problem, chip,
                                start.groupExperts));
}

/// One wave of tall tiles, or many of short ones. Which is faster depends on
/// the GPU's memory.
void Neighbours::addWaves() {
  if (chip.isHost() || usesTiles(start))
    return;
  Schedule s = start;
  s.rows = 2048 / s.kSubgroups;
  s.wave = multiprocessors * std::max<int64_t>(s.resident / s.getThreads(), 1);
  add(s);
  s.rows = 2 * getRowUnit(s);
  s.wave = 0;
  add(s);
}

void Neighbours::addSmallSteps() {
  Schedule least(start.atom);
  for (int64_t sign : {1, -1}) {
    addWith(&Schedule::prefetch, start.prefetch + sign);
    addWith(&Schedule::rows, start.rows + sign * getRowUnit(start));
    if (!start.epilogueInRegisters)
      continue;
    addWith(&Schedule::rowSubgroups,
            start.rowSubgroups + sign * least.rowSubgroups);
    addWith(&Schedule::vectors,
            start.vectors + sign * least.vectors * start.vectorSubgroups);
    addWith(&Schedule::splitK, start.splitK + sign);
  }
}

void Neighbours::addScalings() {
  using S = Schedule;
  // Parameters that change together keep the work or the waves as they are.
  addScaled({&S::kSubgroups}, {&S::stepK});
  addScaled({&S::kSubgroups}, {&S::rowSubgroups});
  addScaled({&S::kSubgroups, &S::rows});
  addScaled({&S::rowSubgroups, &S::rows});
  addScaled({&S::stepRows, &S::rows});
  addScaled({&S::resident}, {&S::rows});
  addScaled({&S::resident, &S::kSubgroups});
  addScaled({&S::resident, &S::wave});
  addScaled({&S::kSubgroups, &S::rows}, {&S::wave});
  addScaled({&S::splitK, &S::rows});
  addScaled({&S::vectorSubgroups, &S::vectors});
  addScaled({&S::vectorSubgroups, &S::stepRows}, {&S::rowSubgroups});

  for (Number number :
       {&S::vectors, &S::rows, &S::rowSubgroups, &S::kSubgroups,
        &S::vectorSubgroups, &S::stepRows, &S::stepK, &S::prefetch,
        &S::resident, &S::splitK, &S::grid, &S::wave})
    addScaled(number);
  for (int64_t quarters : {6, 3})
    for (Number number : {&S::rows, &S::kSubgroups, &S::resident})
      addWith(number, start.*number * quarters / 4);
  for (Number number : {&S::grid, &S::wave, &S::prefetch})
    addWith(number, 0);
}

/// A dot can move its lanes between the rows and K.
void Neighbours::addLaneShapes() {
  AtomAttr atom = start.atom;
  int64_t lanes = atom.getSubgroupSize();
  for (int64_t rowLanes : {atom.getRowLanes() * 2, atom.getRowLanes() / 2}) {
    if (usesTiles(start) || rowLanes < 1 ||
        rowLanes >
            (start.getAtomInfo().instruction ? maxDiagonalRowLanes : lanes))
      continue;
    Schedule s = start;
    s.atom = AtomAttr::get(atom.getContext(), atom.getKind(), rowLanes,
                           lanes / rowLanes);
    s.stepRows = s.stepRows * rowLanes / atom.getRowLanes();
    s.stepK = s.stepK * atom.getRowLanes() / rowLanes;
    add(s);
  }
}

void Neighbours::addFlags() {
  using S = Schedule;
  for (bool S::*flag : {&S::stageVector, &S::prefetchToShared, &S::cacheMatrix,
                        &S::epilogueInRegisters, &S::shareVectors,
                        &S::groupExperts, &S::convertVectors}) {
    Schedule s = start;
    s.*flag = !(s.*flag);
    // A lane that runs an epilogue needs its whole sum.
    if (s.epilogueInRegisters) {
      s.rowSubgroups *= std::exchange(s.kSubgroups, 1);
      s.wave = 0;
    }
    add(s);
  }
  Schedule ordered = start;
  ordered.atomic = false;
  add(ordered);
}

void Neighbours::addAtoms() {
  for (const AtomInfo &info : getAtoms()) {
    if (info.kind == start.atom.getKind() || !chip.has(info.kind))
      continue;
    Schedule least(
        getAtom(start.atom.getContext(), info.kind, chip.getSubgroupSize()));
    Schedule s = start;
    s.atom = least.atom;
    s.convertVectors = false;
    // A tile of another shape starts again from its smallest step.
    if (least.stepK != Schedule(start.atom).stepK) {
      s.vectors = least.vectors;
      s.stepRows = std::max<int64_t>(least.stepRows, 2);
      s.stepK = least.stepK;
      if (usesTiles(least))
        std::tie(s.rows, s.rowSubgroups, s.kSubgroups) =
            std::tuple(s.stepRows, 1, 8);
    }
    add(s);
  }
}

SetVector<ScheduleAttr> fp4::findNeighbours(const Schedule &start,
                                            const Problem &problem,
                                            const Chip &chip,
                                            int64_t multiprocessors) {
  Neighbours neighbours(start, problem, chip, multiprocessors);
  neighbours.addBestEstimates();
  neighbours.addWaves();
  neighbours.addSmallSteps();
  neighbours.addScalings();
  neighbours.addLaneShapes();
  neighbours.addFlags();
  neighbours.addAtoms();
  neighbours.found.remove(start.toAttribute());
  return neighbours.found;
}
