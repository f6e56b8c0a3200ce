//===- RingModel.cpp - Estimates for subgroups with own rings -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A multiprocessor decodes little faster than its share of memory arrives, so
// the one with the most rows sets the time. Tall tiles load the vectors less
// often, but short ones and splits of K share the rows out more evenly.
//
//===----------------------------------------------------------------------===//

#include "RingModel.h"

#include "CostModel.h"
#include "Transforms/Utils/SharedMemory.h"

using namespace mlir;
using namespace mlir::fp4;

using llvm::divideCeilSigned;

// These were fitted to 3800 timings on an H100 and an H200, which they match
// within about 6%. Times are nanoseconds.
static constexpr double launchTime = 1870, rampTime = 230, loadTime = 290,
                        mergeTime = 710, sumTime = 0.114;
/// A subgroup's time to fetch the code for each element of its unrolled steps.
static constexpr double codeTime = 0.02;
/// Bytes for each nanosecond: into a multiprocessor, and through the merge.
static constexpr double loadRate = 129, mergeRate = 1030;
/// A scheduler's cycles to start a step, and to mask a tail of K in it.
static constexpr double stepCycles = 24, tailCycles = 23;
/// Its cycles for 16 rows by 16 elements: to decode them, and to multiply them
/// by eight vectors.
static constexpr double decodeCycles = 17.5, multiplyCycles = 4.7;
/// Its cycles to start and end one row of a tile, for eight vectors.
static constexpr double rowCycles = 6.8;
/// A subgroup cannot issue in every cycle. The loop of a step above 64 rows
/// outgrows the instruction cache, and a kernel near its limit of registers
/// recomputes addresses.
static constexpr double serialFactor = 1.12, tallFactor = 1.12,
                        tightFactor = 1.07;
/// Memory is slower for runs of a row under 256 bytes. A kernel that takes all
/// of shared memory loses this share, as L1 no longer keeps its scales.
static constexpr double shortRunFactor = 1.07, evictionShare = 0.035;

bool fp4::hasRingModel(const Schedule &s, const Problem &p) {
  auto isPlain = [](ArrayRef<int64_t> runs) {
    return llvm::all_of(runs, [](int64_t run) { return run == 0; });
  };
  return s.atom.getKind() == AtomKind::MMA && s.vectors <= 16 &&
         s.prefetchToShared && !s.epilogueInRegisters && !s.groupExperts &&
         s.rows == s.stepRows && p.rows && p.k && p.batches && p.vectors &&
         *p.vectors <= 16 && !p.experts && !p.groupedVectors && !p.prologue &&
         !p.quantizesVector && p.formats.getVectorPieces() == 1 &&
         llvm::all_of(p.layoutRuns, isPlain);
}

static bool hasLightStep(const Problem &p) {
  return p.formats.matrix == Format::NVFP4 && !p.formats.hasScaledVector() &&
         *p.k % 64 == 0;
}

/// The registers below which ptxas spills.
static int64_t estimateRegisters(const Schedule &s, const Problem &p) {
  int64_t registers = 37 + 3 * s.vectors + s.stepRows * (s.vectors + 22) / 27;
  if (s.stepK > 128)
    registers += 3 * s.stepRows / 8 + 3 * (s.vectors - 8);
  if (s.stepRows > 32)
    registers += 12;
  // MXFP4 has two branches in a step, and FP4 vectors wait decoded.
  if (!hasLightStep(p))
    registers += 12 + s.stepRows / 4;
  // Rows of scales that are not whole words wait in registers.
  if (*p.k / p.getBlockSize() % 4 != 0)
    registers += s.stepRows * s.stepK / 128;
  return registers;
}

namespace {
/// How a launch fills a multiprocessor.
struct Occupancy {
  Occupancy(const Schedule &s, const Problem &p, const Chip &chip,
            int64_t multiprocessors) {
    load = divideCeilSigned(*p.batches * s.splitK *
                                divideCeilSigned(*p.vectors, s.vectors) *
                                divideCeilSigned(*p.rows, s.rows),
                            multiprocessors);
    sharedBytes = getResources(s, p, chip).getSharedBytes();
    int64_t fitting = std::min(load, countFittingWorkgroups(sharedBytes, chip));
    // Each scheduler has its own registers, and grants them in eights.
    int64_t needed = estimateRegisters(s, p),
            own = chip.limits.registers / schedulers / chip.getSubgroupSize();
    resident = std::min(fitting, own / (divideCeilSigned(needed, 8) * 8) *
                                     schedulers / s.kSubgroups);
    int64_t subgroups = divideCeilSigned(resident * s.kSubgroups, schedulers);
    isTight = 100 * needed * subgroups > 93 * own;
  }

  /// Its workgroups in all, and those that run at once.
  int64_t load, resident;
  int64_t sharedBytes;
  bool isTight;
};
} // namespace

/// The most steps that a subgroup takes.
static int64_t countTurns(const Schedule &s, const Problem &p) {
  return divideCeilSigned(*p.k, s.stepK * s.splitK * s.kSubgroups);
}

/// The time in which `resident` workgroups take a tile each.
static double estimateWave(const Schedule &s, const Problem &p,
                           const Chip &chip, int64_t resident, bool isTight) {
  if (resident == 0)
    return 0;
  double vectorTiles = real(s.vectors) / 8, blocks = real(s.stepK) / 16;
  double cycles = stepCycles + (*p.k % s.stepK != 0 ? tailCycles : 0) +
                  blocks * real(s.stepRows) / 16 *
                      (decodeCycles + multiplyCycles * vectorTiles);
  if (p.formats.hasScaledVector())
    cycles += blocks * vectorTiles / 2 * decodeCycles;
  double issue = cycles / chip.rates.cycles *
                 (s.stepRows > 64 ? tallFactor : 1) *
                 (isTight ? tightFactor : 1),
         ends = rowCycles * real(s.stepRows) * vectorTiles / chip.rates.cycles +
                codeTime * real(s.stepRows * s.stepK * (s.prefetch + 1));
  double bytes =
      real(s.stepK) * (real(s.stepRows) * getBytesPerElement(p.formats.matrix) +
                       real(countRingVectors(s.vectors, *p.vectors)) *
                           getBytesPerElement(p.formats.vector));

  int64_t subgroups = resident * s.kSubgroups;
  double most = real(countTurns(s, p)),
         mean = real(divideCeilSigned(*p.k, s.stepK)) /
                real(s.splitK * s.kSubgroups);
  return overlap(
      {real(divideCeilSigned(subgroups, schedulers)) * (mean * issue + ends),
       serialFactor * most * issue + rampTime,
       real(subgroups) * mean * bytes / loadRate,
       most * loadTime / real(s.prefetch)},
      2.2);
}

double fp4::estimateRings(const Schedule &s, const Problem &p, const Chip &chip,
                          int64_t multiprocessors) {
  Occupancy chipUse(s, p, chip, multiprocessors);
  int64_t resident = std::max<int64_t>(chipUse.resident, 1);
  double busy =
      real(chipUse.load / resident) *
          estimateWave(s, p, chip, resident, chipUse.isTight) +
      estimateWave(s, p, chip, chipUse.load % resident, chipUse.isTight);
  double memory = real(*p.batches) * real(*p.rows) * real(*p.k) *
                  getBytesPerElement(p.formats.matrix) / chip.rates.memory *
                  (s.kSubgroups * s.stepK < 512 ? shortRunFactor : 1);
  double fullness =
      real(resident * chipUse.sharedBytes) / real(chip.getMaxSharedBytes());
  double product =
      overlap({busy, memory}, 3.9) * (1 + evictionShare * fullness * fullness);
  product += sumTime * real(s.rows * *p.vectors * s.kSubgroups);

  // Siblings run in turn in one kernel, or each in its own if K is split.
  if (s.splitK == 1)
    return launchTime + real(p.siblings) * product;
  double sumBytes =
      4 * real(s.splitK * *p.vectors) * real(*p.batches) * real(*p.rows);
  return mergeTime +
         real(p.siblings) * (launchTime + product + sumBytes / mergeRate);
}

/// Gives `s` its resident threads. Returns whether it is worth estimating.
static bool fitResident(Schedule &s, const Problem &p, const Chip &chip,
                        int64_t multiprocessors) {
  constexpr int64_t maxSubgroups = 24, maxCodeBytes = 60000, maxSplitLoad = 4;
  Occupancy chipUse(s, p, chip, multiprocessors);
  int64_t subgroups = chipUse.resident * s.kSubgroups;
  s.resident = chipUse.resident * s.getThreads();
  // Workgroups that follow one another need neighbours to hide their ends.
  bool hasGaps = chipUse.load > chipUse.resident &&
                 (chipUse.resident < 2 || s.kSubgroups == 1);
  return !hasGaps && subgroups <= maxSubgroups &&
         subgroups * s.prefetch * s.stepRows * s.stepK / 2 <= maxCodeBytes &&
         (s.splitK == 1 || chipUse.load <= maxSplitLoad) &&
         chipUse.sharedBytes <= chip.getPortableSharedBytes() && s.isValid();
}

SmallVector<Schedule> fp4::listRingSchedules(const Schedule &start,
                                             const Problem &p, const Chip &chip,
                                             int64_t multiprocessors) {
  struct Step {
    int64_t rows, k, maxPrefetch;
  };
  // Larger ones, or more of them in flight, make the unrolled loop too long.
  static constexpr Step steps[] = {{16, 128, 2}, {16, 256, 2}, {32, 128, 2},
                                   {32, 256, 1}, {48, 128, 1}, {64, 128, 1},
                                   {80, 128, 1}};
  constexpr int64_t maxSplit = 12;
  SmallVector<Schedule> all;
  Schedule s(start.atom);
  s.vectors = start.vectors;
  s.prefetchToShared = true;
  for (Step step : steps)
    for (int64_t kSubgroups : {1, 2, 3, 4, 6, 8, 12, 16})
      for (s.splitK = 1; s.splitK <= maxSplit; ++s.splitK)
        for (s.prefetch = 1; s.prefetch <= step.maxPrefetch; ++s.prefetch) {
          s.rows = s.stepRows = step.rows;
          s.stepK = step.k;
          s.kSubgroups = kSubgroups;
          // Each subgroup needs some steps to get its loads going.
          if (countTurns(s, p) > s.prefetch &&
              (step.k == 128 || hasLightStep(p)) &&
              fitResident(s, p, chip, multiprocessors))
            all.push_back(s);
        }
  return all;
}
