//===- CostModel.cpp - Schedules for many vectors -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// time = launch + waves * (ramp + max(matrix unit, issue, latency, L2), at
//          least memory) + stores + the kernels that prepare and merge
//
//===----------------------------------------------------------------------===//

#include "CostModel.h"

#include "RingModel.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;

using llvm::divideCeilSigned;

// These were fitted to 580 timings on an H100, which they match within about
// 5%. Times are nanoseconds.
static constexpr double launchTime = 2500, rampTime = 520, prepareTime = 330,
                        mergeTime = 1900, groupTime = 4800;
/// Bytes for each nanosecond: into and out of one multiprocessor, and through
/// the small kernels around the product.
static constexpr double loadRate = 190, storeRate = 16, prepareRate = 2400,
                        mergeRate = 16000;
/// A scheduler's cycles for 16 rows by 16 elements: to decode them, and to
/// fence and await an asynchronous instruction.
static constexpr double decodeCycles = 24, fenceCycles = 16;
/// Its cycles to start a step, to issue a matrix instruction on registers, and
/// to bring that its vectors.
static constexpr double stepCycles = 21, multiplyCycles = 6,
                        vectorCycles = 0.45;
/// Its cycles to convert eight vectors by 128 elements, if they are FP4 and for
/// each piece if not; and the wait for the other subgroups after that.
static constexpr double scaledConvertCycles = 129, pieceConvertCycles = 161,
                        convertLatency = 34;
/// A subgroup cannot issue in every cycle, and waits at each step.
static constexpr double stepLatency = 56, serialShare = 0.67;
/// With two stages, a copy only starts as the one before it is needed. With one
/// subgroup for each scheduler, the matrix unit idles between batches.
static constexpr double shallowFactor = 1.22, loneFactor = 1.07;
/// A subgroup that loads many vectors itself must mask them unless N is static
/// and whole. Dense workgroups that share a multiprocessor each copy the same
/// vectors.
static constexpr double maskFactor = 1.15, crowdFactor = 1.1;

static constexpr int64_t typicalRows = 8192, typicalK = 4096,
                         typicalVectors = 16;

bool fp4::usesTiles(const Schedule &schedule) {
  return schedule.getAtomInfo().instruction &&
         schedule.atom.getLayout().partials.getLanes() == 1;
}

double fp4::overlap(ArrayRef<double> times, double power) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, power);
  return std::pow(sum, 1 / power);
}

double fp4::getBytesPerElement(Format format) {
  FormatInfo info = describe(format);
  return static_cast<double>(info.elementBits) / 8 +
         (info.isScaled() ? 1 / static_cast<double>(info.blockSize) : 0);
}

/// What converting the vectors adds to `estimateRound`. The matrix unit waits
/// for it.
static double estimateConversion(const Schedule &s, const Problem &p,
                                 const Chip &chip, double subgroups) {
  double cycles = p.formats.hasScaledVector()
                      ? scaledConvertCycles
                      : pieceConvertCycles * real(p.formats.getVectorPieces());
  double tiles = real(divideCeilSigned(
      s.getSubgroupVectors() / 8 * s.stepK / 128, s.rowSubgroups));
  return (subgroups / schedulers * tiles * cycles / chip.rates.cycles +
          convertLatency) *
         16 / real(s.stepK);
}

/// The time in which each subgroup of `resident` workgroups takes 16 of K.
static double estimateRound(const Schedule &s, const Problem &p,
                            const Chip &chip, int64_t resident) {
  const AtomInfo &atom = s.getAtomInfo();
  bool readsStage = atom.readsSharedMemory(),
       decodes = !atom.instruction->isScaled;
  double rows = real(s.stepRows), vectors = real(s.getSubgroupVectors()),
         pieces = real(p.formats.getVectorPieces()), steps = 16 / real(s.stepK);

  // A scaled instruction takes as long as another, for more of K.
  double speedup =
      decodes
          ? 1
          : real(atom.instruction->vectorElements * s.atom.getKLanes()) / 16;
  double cycles = stepCycles * steps + (decodes ? rows / 16 * decodeCycles : 0);
  if (readsStage)
    cycles += rows / 16 * fenceCycles;
  else
    cycles += vectors / 8 * pieces *
              (rows / 16 * multiplyCycles + vectorCycles) / speedup;
  if (!readsStage && decodes && p.formats.hasScaledVector())
    cycles += vectors / 16 * decodeCycles;
  double issue = cycles / chip.rates.cycles;
  double matrix =
      rows * vectors * 16 * pieces * schedulers /
      (readsStage ? chip.rates.sharedMatrix : chip.rates.matrix * speedup);

  double vectorBytes =
      s.hasImage() ? 2 * pieces : getBytesPerElement(p.formats.vector);
  double bytes =
      16 * (rows * getBytesPerElement(p.formats.matrix) +
            vectors * vectorBytes / real(s.shareVectors ? s.rowSubgroups : 1));
  double subgroups = real(resident * s.getSubgroups());
  double time = overlap(
      {subgroups / schedulers * matrix, subgroups / schedulers * issue,
       serialShare * issue + stepLatency * steps, subgroups * bytes / loadRate},
      2.5);
  if (!s.shareVectors && s.vectors > typicalVectors)
    time *= maskFactor;
  if (readsStage && resident > 1 && !s.groupExperts)
    time *= crowdFactor;
  if (s.shareVectors && s.prefetch < 2 && !s.convertVectors)
    time *= shallowFactor;
  if (readsStage && subgroups <= schedulers)
    time *= loneFactor;
  return s.convertVectors ? time + estimateConversion(s, p, chip, subgroups)
                          : time;
}

/// A dot reads its matrix again for each tile of vectors, as fast as memory
/// goes.
static double estimateDots(const Schedule &s, const Problem &p,
                           const Chip &chip) {
  return launchTime +
         real(p.siblings * p.batches.value_or(1)) *
             real(divideCeilSigned(p.vectors.value_or(typicalVectors),
                                   s.vectors)) *
             real(p.rows.value_or(typicalRows) * p.k.value_or(typicalK)) *
             getBytesPerElement(p.formats.matrix) / chip.rates.memory;
}

double fp4::estimateNanoseconds(const Schedule &s, const Problem &whole,
                                const Chip &chip, int64_t multiprocessors) {
  Problem p = s.groupExperts ? whole.inGroupsOf(s.vectors) : whole;
  if (!usesTiles(s))
    return estimateDots(s, p, chip);
  if (hasRingModel(s, p))
    return estimateRings(s, p, chip, multiprocessors);
  int64_t batches = p.batches.value_or(1),
          n = p.vectors.value_or(typicalVectors),
          m = p.rows.value_or(typicalRows), k = p.k.value_or(typicalK);
  // Siblings run in turn in one kernel, or each in its own if K is split.
  int64_t kernels = s.splitK > 1 ? p.siblings : 1,
          products = p.siblings / kernels;
  double tiles = static_cast<double>(batches) * static_cast<double>(s.splitK) *
                 static_cast<double>(divideCeilSigned(n, s.vectors) *
                                     divideCeilSigned(m, s.rows));
  double load = std::ceil(tiles / static_cast<double>(multiprocessors));
  int64_t resident = std::max<int64_t>(s.resident / s.getThreads(), 1);
  double waves = std::floor(load / static_cast<double>(resident));
  auto rest = static_cast<int64_t>(std::fmod(load, resident));

  double rounds =
      real(products * divideCeilSigned(k, s.stepK * s.splitK * s.kSubgroups) *
           (s.stepK / 16) * (s.rows / s.rowSubgroups / s.stepRows));
  double busy = rounds * (waves * estimateRound(s, p, chip, resident) +
                          (rest ? estimateRound(s, p, chip, rest) : 0));
  double memory = real(products * p.chosenExperts.value_or(batches)) * real(m) *
                  real(k) * getBytesPerElement(p.formats.matrix) /
                  chip.rates.memory;
  // A neighbour's loop hides half of a workgroup's stores.
  double stores = load * real(s.rows * s.vectors) * (s.splitK > 1 ? 4 : 2) /
                  storeRate / (resident > 1 && load > 1 ? 2 : 1);
  double kernel =
      overlap({busy + (waves + (rest ? 1 : 0)) * rampTime + stores, memory}, 8);

  double time = real(kernels) * (launchTime + kernel),
         outputs = real(batches * n) * real(m);
  if (s.hasImage())
    time += prepareTime +
            real(p.groupedVectors.value_or(batches * n)) * real(k) *
                real(2 + 2 * p.formats.getVectorPieces()) / prepareRate;
  if (s.groupExperts)
    time += groupTime;
  if (s.splitK > 1)
    time += mergeTime + real(4 * kernels * s.splitK) * outputs / mergeRate;
  return time;
}

/// The matrix atom that takes the most of K, or of the vectors, at once.
static std::optional<AtomAttr>
findBestAtom(MLIRContext *context, const Problem &p, const Chip &chip) {
  std::optional<AtomAttr> best;
  auto rank = [](AtomKind kind) {
    const AtomInfo &info = describe(kind);
    return std::pair(info.instruction->isScaled, info.readsSharedMemory());
  };
  for (const AtomInfo &info : getAtoms()) {
    if (!info.instruction || !chip.has(info.kind) ||
        !info.vectors.contains(p.formats.vector))
      continue;
    AtomAttr atom = getAtom(context, info.kind, chip.getSubgroupSize());
    if (usesTiles(Schedule(atom)) &&
        (!best || rank(info.kind) > rank(best->getKind())))
      best = atom;
  }
  return best;
}

/// Sizes that cut N into few tiles with little padding.
static SetVector<int64_t> listTileVectors(int64_t n, int64_t least,
                                          int64_t most) {
  SetVector<int64_t> sizes;
  for (int64_t limit = most; limit >= 32; limit /= 2)
    for (int64_t extra : llvm::seq(limit == most ? 4 : 1)) {
      int64_t size = divideCeilSigned(n, divideCeilSigned(n, limit) + extra);
      sizes.insert(divideCeilSigned(size, least) * least);
    }
  return sizes;
}

/// Each size is a quarter or so above the one before.
static SetVector<int64_t> listGroupSizes(int64_t least, int64_t most) {
  SetVector<int64_t> sizes;
  for (int64_t size = least; size <= most;
       size += std::max<int64_t>(least, llvm::bit_floor<uint64_t>(size) / 4))
    sizes.insert(size);
  return sizes;
}

/// Gives `s` as many steps in flight as pay, with `resident` workgroups on a
/// multiprocessor. Returns whether it then fits.
static bool fitStages(Schedule &s, int64_t resident, const Problem &p,
                      const Chip &chip) {
  s.resident = resident * s.getThreads();
  bool readsStage = s.getAtomInfo().readsSharedMemory();
  for (s.prefetch = !readsStage     ? 2
                    : s.stepK > 128 ? 3
                                    : 4;
       s.prefetch > 0; --s.prefetch) {
    Resources needs = getResources(s, p, chip);
    // Beside the sums, the lanes decode the matrix and perhaps hold the
    // vectors.
    int64_t registers = (s.splitK > 1 ? 1 : p.siblings) * s.getSumsPerLane() +
                        (readsStage ? 56 : 112);
    if (s.convertVectors)
      registers += 8 * p.formats.getVectorPieces() + s.stepRows * s.stepK / 128;
    // A WMMA's fragments are twice as long as those of other instructions.
    if (chip.has(Instruction::WMMA))
      registers += 32;
    // Rows of scales that may not be whole words wait in registers.
    if (!readsStage && (!p.k || *p.k / p.getBlockSize() % 4 != 0))
      registers += 64;
    if (needs.getSharedBytes() <= chip.getPortableSharedBytes() &&
        countFittingWorkgroups(needs.getSharedBytes(), chip) >= resident)
      return registers <= needs.registerBudget && s.isValid() &&
             findObstacle(s, p, chip).empty();
  }
  return false;
}

SmallVector<Schedule> fp4::listSharedSchedules(MLIRContext *context,
                                               const Problem &p,
                                               const Chip &chip, bool grouped) {
  std::optional<AtomAttr> atom = findBestAtom(context, p, chip);
  if (!atom || (p.hasExpertPerVector && !grouped))
    return {};
  Schedule s(*atom);
  const Schedule least = s;
  bool readsStage = s.getAtomInfo().readsSharedMemory();
  s.epilogueInRegisters = s.shareVectors = true;
  s.groupExperts = grouped;
  s.prefetchToShared = chip.has(Chip::LoadToShared);
  // No workspace may be larger than the vectors, as their image would be.
  s.convertVectors =
      readsStage && !grouped &&
      (p.formats.hasScaledVector() || p.formats.getVectorPieces() > 1);
  // Two tiles of rows halve the lanes' work on the vectors, where they do any.
  SmallVector<int64_t, 2> heights;
  if (readsStage)
    heights.push_back(least.stepRows);
  if (!s.hasImage())
    heights.push_back(2 * least.stepRows);
  int64_t maxSplit = p.rows && p.k && p.batches && !grouped ? 16 : 1;

  SmallVector<Schedule> all;
  int64_t most = readsStage ? 256 : 128;
  for (int64_t vectors :
       grouped ? listGroupSizes(least.vectors, most)
               : listTileVectors(p.vectors.value_or(typicalVectors),
                                 least.vectors, most))
    for (int64_t rowSubgroups : {4, 8, 12, 16})
      for (int64_t stepRows : heights)
        for (int64_t stepK : {2 * least.stepK, least.stepK})
          for (int64_t resident : llvm::seq<int64_t>(1, grouped ? 5 : 3))
            for (int64_t splitK = 1; splitK <= maxSplit; ++splitK) {
              std::tie(s.vectors, s.rowSubgroups, s.stepK, s.splitK) =
                  std::tie(vectors, rowSubgroups, stepK, splitK);
              s.stepRows = stepRows;
              s.rows = rowSubgroups * stepRows;
              // A split is for multiprocessors that would be idle, and each
              // part needs some steps to get its loads going.
              if ((splitK == 1 ||
                   (resident == 1 && *p.k >= 4 * stepK * splitK)) &&
                  (readsStage || stepK == least.stepK) &&
                  fitStages(s, resident, p, chip))
                all.push_back(s);
            }
  return all;
}
