//===- FewVectors.cpp - Rules for products that memory bounds -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Heuristics.h"

#include "Resources.h"
#include "RingModel.h"

using namespace mlir;
using namespace mlir::fp4;

static int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
static int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }

namespace {
/// Builds a schedule for a few vectors, one parameter after another.
class Chooser : Schedule {
public:
  Chooser(MLIRContext *context, const Problem &problem, const Chip &chip,
          int64_t multiprocessors)
      : context(context), problem(problem), chip(chip),
        multiprocessors(multiprocessors) {}

  Choice choose();

private:
  void because(const Twine &reason) { reasons.push_back(reason.str()); }
  void setAtom(AtomKind kind, int64_t rowLanes, const Twine &reason);
  int64_t getSteps() const {
    return problem.k ? ceilDiv(*problem.k, stepK) : 0;
  }
  int64_t getProducts() const {
    return problem.batches.value_or(1) *
           ceilDiv(problem.vectors.value_or(1), vectors);
  }
  int64_t getTiles() const {
    return getProducts() *
           ceilDiv(*problem.rows, wave ? rowSubgroups * stepRows : rows);
  }
  bool startsEarly() const {
    return problem.isOverlapped && chip.has(Chip::OverlapLaunches);
  }

  bool isSwizzled(size_t input) const {
    return llvm::any_of(problem.layoutRuns[input],
                        [](int64_t run) { return run != 0; });
  }
  Resources getRingResources(int64_t depth) const;
  int64_t countFitting(int64_t depth) const;

  bool isLean() const;
  bool canBeStationary() const;
  int64_t chooseRowLanes() const;
  void chooseDots();
  void chooseLeanDots();
  void choosePairedDots();
  void chooseMMA();
  void chooseMFMA();
  void shareQuantization();
  void keepCodesInFlight();
  void chooseWMMA();
  void leaveRegisters();
  void fillOneWave();
  void chooseSplit();
  void chooseStaging();
  void chooseTileRows();
  void chooseTileSubgroups(int64_t load);
  void fitPrefetch();
  void preferEstimate();
  void crowdOutSurplus();

  MLIRContext *context;
  const Problem &problem;
  const Chip &chip;
  int64_t multiprocessors;

  SmallVector<std::string> reasons;
  bool isBoundByLatency = false;
};
} // namespace

/// The needs with `depth` steps in flight in shared memory.
Resources Chooser::getRingResources(int64_t depth) const {
  Schedule withRing = static_cast<const Schedule &>(*this);
  withRing.prefetch = depth;
  withRing.prefetchToShared = true;
  return getResources(withRing, problem, chip);
}

/// The workgroups that a multiprocessor's shared memory holds, with `depth`
/// steps in flight.
int64_t Chooser::countFitting(int64_t depth) const {
  int64_t bytes = getRingResources(depth).getSharedBytes();
  return bytes > chip.getPortableSharedBytes()
             ? 0
             : countFittingWorkgroups(bytes, chip);
}

void Chooser::setAtom(AtomKind kind, int64_t rowLanes, const Twine &reason) {
  atom =
      AtomAttr::get(context, kind, rowLanes, chip.getSubgroupSize() / rowLanes);
  AtomLayout layout = atom.getLayout();
  vectors = layout.sumVectors.getSpan();
  stepRows = layout.sumRows.getSpan();
  stepK = layout.getLeastK();
  because(stringifyAtomKind(kind) + " as " + reason);
}

/// Whether a stationary vector and two steps of two rows fit in 64 registers.
/// Row masks push a kernel over that, and so does the hardware's conversion
/// from FP4 to f16, which has four results live at once.
bool Chooser::isLean() const {
  return problem.rows && *problem.rows % 16 == 0 && !problem.quantizesVector &&
         problem.formats.vector != Format::F32 &&
         problem.formats.getVectorPieces() == 1 &&
         !chip.has(Chip::ConvertE2M1) && problem.k.value_or(0) > 512;
}

/// Whether a workgroup's threads can hold one vector, 32 elements each.
bool Chooser::canBeStationary() const {
  int64_t threads = isLean()                                ? 1024
                    : problem.formats.vector == Format::F32 ? 256
                                                            : 512;
  return problem.k && *problem.k <= 32 * threads;
}

void Chooser::chooseLeanDots() {
  stepRows = 2 * atom.getRowLanes();
  bool hasWideVector = !problem.formats.hasScaledVector();
  if (problem.prologue) {
    resident *= 2;
    return fillOneWave();
  }
  // The matrix is small if, with the chip full, no thread would have more than
  // two steps.
  bool isSmall = problem.batches && problem.vectors &&
                 *problem.rows * *problem.k <=
                     2 * stepRows * 32 * 1024 * multiprocessors / getProducts();
  // The branch on MXFP4's scales keeps two chunks from overlapping.
  if (isSmall && hasWideVector && atom.getRowLanes() == 1 &&
      problem.formats.matrix == Format::NVFP4 && kSubgroups <= 4 &&
      *problem.k % (2 * stepK) == 0) {
    stepK *= 2;
    kSubgroups /= 2;
    rowSubgroups = 4 / kSubgroups;
    because("half the threads, which start sooner, as the matrix is small");
    return fillOneWave();
  }

  rowSubgroups = std::max<int64_t>(1, 4 / kSubgroups);
  // Larger steps load more of the matrix while the kernel before is ending.
  if (startsEarly() && !hasWideVector && getThreads() <= resident) {
    stepRows *= 2;
    rowSubgroups = std::max<int64_t>(1, 8 / kSubgroups);
    return fillOneWave();
  }
  // A wide vector with a tail costs each tile so many instructions that fewer
  // threads with taller steps are faster.
  if (hasWideVector && !startsEarly() && kSubgroups <= 8 &&
      atom.getRowLanes() == 1 && *problem.k % stepK != 0) {
    stepRows *= 2;
    resident = 672;
    rows = ceilDiv(2, problem.siblings) * rowSubgroups * stepRows;
    return because("short tiles, of taller steps as K has a tail");
  }
  resident *= 2;
  // Each tile loads the vector again, and a long one does not stay in L1.
  // Large workgroups that do not divide a multiprocessor leave it idle between
  // tiles.
  if (startsEarly() || (hasWideVector && atom.getRowLanes() > 1) ||
      (kSubgroups > 8 && (hasWideVector || resident % getThreads() != 0)))
    return fillOneWave();
  rows = ceilDiv(2, problem.siblings) * rowSubgroups * stepRows;
  because("short tiles, so that the chip balances them and reads in order");
}

/// Lanes that a short row would leave idle take other rows.
int64_t Chooser::chooseRowLanes() const {
  if (!problem.k)
    return 1;
  int64_t lanes = chip.getSubgroupSize(), chunks = ceilDiv(*problem.k, 32);
  int64_t rowLanes = std::max<int64_t>(lanes / llvm::PowerOf2Ceil(chunks), 1);
  // A lean kernel has no registers to make up for idle lanes with more loads in
  // flight. Eight lanes still read a whole line of a row.
  bool idlesMany = 5 * chunks < 4 * roundUp(chunks, lanes / rowLanes);
  if (!isLean() || !idlesMany)
    return rowLanes;
  // Each subgroup along K has its own sums to add, which a wide vector leaves
  // no time for.
  bool halfSuffices = !problem.formats.hasScaledVector() &&
                      5 * chunks >= 4 * roundUp(chunks, lanes / 2);
  return halfSuffices ? 2 : 4;
}

void Chooser::chooseDots() {
  int64_t rowLanes = chooseRowLanes();
  if (problem.formats.vector == Format::F32)
    setAtom(AtomKind::FloatDot, rowLanes, "the vector is f32");
  else if (!problem.formats.hasScaledVector())
    setAtom(AtomKind::MMADot, isLean() ? rowLanes : 1,
            "there is one 16-bit vector");
  else if (chip.has(Chip::ConvertE2M1))
    setAtom(AtomKind::HalfDot, rowLanes, "the chip converts FP4 to f16");
  else
    setAtom(AtomKind::IntegerDot, rowLanes, "the chip has no FP4 conversion");

  // One step ahead is enough, and an FP4 vector leaves registers for four rows.
  bool isF32 = problem.formats.vector == Format::F32;
  stepRows = (problem.formats.hasScaledVector() ? 4 : 2) * atom.getRowLanes();
  prefetch = 1;
  if (canBeStationary()) {
    kSubgroups = getSteps();
    because("the vector is stationary as a workgroup spans K");
    if (isLean())
      return chooseLeanDots();
    // With fewer threads, the matrix unit's latency needs more steps in flight.
    if (problem.formats.vector == Format::BF16)
      prefetch = 2;
  } else {
    kSubgroups = 4;
    prefetch = isF32 ? 0 : 1;
    // The vector's loads and its decoded form are now in flight too.
    resident -= chip.has(Chip::ConvertE2M1) ? resident / 2 : 0;
    because(problem.k ? "a loop along K as K is long"
                      : "a loop along K as K is dynamic");
  }
  rowSubgroups = std::max<int64_t>(
      1, (atom.getKind() == AtomKind::MMADot ? 4 : 8) / kSubgroups);
  fillOneWave();
}

/// As many steps ahead as keep a multiprocessor's share of the bandwidth busy.
void Chooser::keepCodesInFlight() {
  constexpr int64_t codeBytes = 28 << 10;
  prefetch = std::min<int64_t>(
      ceilDiv(codeBytes, getSubgroups() * stepRows * stepK / 2), 3);
}

/// These chips issue few instructions for each byte of memory, so a lane should
/// spend them on many rows, and few on adding its sums to its neighbours'.
void Chooser::choosePairedDots() {
  constexpr int64_t subgroups = 8, maxSubgroups = 16, lineLanes = 8;
  // The fewest lanes along K that read whole lines, and span K with all the
  // subgroups.
  int64_t lanes = chip.getSubgroupSize(), kLanes = lanes;
  if (problem.k)
    kLanes = std::clamp<int64_t>(
        llvm::PowerOf2Ceil(ceilDiv(*problem.k, 32 * subgroups)), lineLanes,
        lanes);
  setAtom(AtomKind::FloatDot, lanes / kLanes,
          "the chip multiplies pairs of f32");
  if (problem.k && getSteps() <= maxSubgroups) {
    kSubgroups = std::max<int64_t>(getSteps(), 1);
    because("the vector is stationary as a workgroup spans K");
  } else {
    kSubgroups = problem.k ? subgroups : 2;
    because(problem.k ? "a loop along K as K is long"
                      : "a loop along K as K is dynamic");
  }
  rowSubgroups = std::max<int64_t>(subgroups / kSubgroups, 1);
  // Four rows a lane, unless that leaves half of the chip without a tile.
  rows = rowSubgroups * (stepRows *= 4);
  while (problem.rows && stepRows > atom.getRowLanes() &&
         2 * getTiles() <= multiprocessors)
    rows = rowSubgroups * (stepRows /= 2);
  keepCodesInFlight();
  fillOneWave();
}

void Chooser::chooseMMA() {
  if (chip.has(Instruction::ScaledMMA) && problem.formats.hasScaledVector())
    setAtom(AtomKind::ScaledMMA, 8, "the chip multiplies FP4 itself");
  else
    setAtom(AtomKind::MMA, 8,
            "the matrix unit reads the matrix once for all vectors");
  vectors = problem.vectors.value_or(16) > 8 ? 16 : 8;
  // Many vectors share the decoding, if there are tiles and memory to spare.
  if (problem.rows && problem.vectors > 16 &&
      !problem.formats.hasScaledVector() &&
      problem.formats.getVectorPieces() == 1) {
    vectors = rows = stepRows = 32;
    kSubgroups = 4;
    if (2 * getTiles() <= multiprocessors || countFitting(/*depth=*/1) < 2)
      vectors = 16;
  }
  if (vectors <= 16)
    chooseTileRows();

  resident = 256;
  prefetchToShared = true;
  int64_t load = problem.rows ? ceilDiv(getTiles(), multiprocessors) : 2;
  chooseTileSubgroups(load);
  // Rows of scales that are not whole words wait in registers, which get tight.
  bool hasOddScales = problem.k.value_or(0) / problem.getBlockSize() % 4 != 0;
  int64_t maxPrefetch = !hasOddScales ? 3 : vectors > 8 ? 1 : 2;
  // About 32 KiB of codes in flight, or 100 KiB with the vectors, use up a
  // multiprocessor's share of the bandwidth. More only add latency.
  constexpr int64_t codeBytes = 32 << 10, allBytes = 100 << 10;
  int64_t steps =
      std::min(codeBytes / (kSubgroups * stepRows * stepK / 2),
               allBytes / std::max<int64_t>(getRingResources(1).stepBytes, 1));
  prefetch = std::clamp<int64_t>(steps / load, 1, maxPrefetch);
  // Many short tiles, as experts have, spend less on their ends if each has two
  // subgroups, and more of them are resident.
  if (load > 8 && problem.batches > 1 && vectors == 8 && rows == 32) {
    kSubgroups = std::min<int64_t>(kSubgroups, 2);
    prefetch = 2;
    resident = hasOddScales ? 384 : 512;
  }
}

/// A multiprocessor has four warp schedulers, which should be equally busy.
/// This picks `kSubgroups` so that its `load` of resident tiles totals about
/// eight subgroups, if shared memory holds them all.
void Chooser::chooseTileSubgroups(int64_t load) {
  int64_t steps = problem.k ? getSteps() : 4, narrowStep = stepK;
  if (load <= (vectors > 16 ? 2 : 8) && (8 % load == 0 || load >= 6)) {
    kSubgroups = std::min(8 / load, steps);
    // A vector that is decoded or split leaves no registers for a wider step.
    if (kSubgroups == 1 && problem.k.value_or(0) > stepK &&
        !problem.formats.hasScaledVector() &&
        problem.formats.getVectorPieces() == 1)
      stepK *= 2;
    if (countFitting(/*depth=*/1) >= load)
      return;
  }
  kSubgroups = std::min<int64_t>(4, steps);
  stepK = narrowStep;
}

/// Each tile of rows loads all the vectors, which favours tall ones, but the
/// multiprocessor with the most tiles sets the time.
void Chooser::chooseTileRows() {
  auto getCost = [&](int64_t candidate) {
    rows = candidate;
    return ceilDiv(getTiles(), multiprocessors) * (rows + 8);
  };
  rows = stepRows = 32;
  if (!problem.rows)
    return;
  // A tile that is alone on its multiprocessor has nothing to hide its first
  // loads and its epilogue, which matters when K is short.
  bool isLone = getTiles() <= multiprocessors && problem.k && getSteps() <= 48;
  // A multiprocessor holds four tall tiles at once, and a fifth would run
  // alone. Six or more can each take one subgroup, if long steps read whole
  // lines.
  int64_t load = ceilDiv(getTiles(), multiprocessors);
  bool leavesTail = load == 5 || (load < 8 && load > 5 &&
                                  problem.k.value_or(0) % (2 * stepK) != 0);
  rows = stepRows = isLone || leavesTail || getCost(16) < getCost(32) ? 16 : 32;
}

/// Shortens the steps in flight to those that fit in shared memory, along with
/// the other workgroups of the multiprocessor.
void Chooser::fitPrefetch() {
  if (!prefetchToShared)
    return;
  int64_t neighbours =
      std::min<int64_t>(ceilDiv(3 * resident / 2, getThreads()), 8);
  if (problem.rows)
    neighbours =
        std::min(neighbours, ceilDiv(getTiles() * splitK, multiprocessors));
  Resources needs = getRingResources(prefetch);
  int64_t room = std::min(chip.getMaxSharedBytes() / neighbours,
                          chip.getPortableSharedBytes()) -
                 needs.sumBytes - needs.stagedBytes;
  int64_t steps =
      problem.k ? ceilDiv(getSteps(), splitK * kSubgroups) : INT64_MAX;
  prefetch = std::max<int64_t>(
      std::min({prefetch, room / std::max<int64_t>(needs.stepBytes, 1) - 1,
                steps - 1}),
      1);
  prefetchToShared = countFitting(prefetch) > 0;
  because(prefetchToShared
              ? "steps in flight wait in shared memory, which loads whole lines"
              : "steps in flight wait in registers as shared memory is small");
}

/// The rules suit shapes that divide evenly among the multiprocessors. They
/// stand unless the model promises clearly more.
void Chooser::preferEstimate() {
  if (!hasRingModel(*this, problem))
    return;
  std::optional<Choice> best =
      chooseFastest(listRingSchedules(*this, problem, chip, multiprocessors),
                    problem, chip, multiprocessors);
  constexpr double margin = 1.03;
  if (!best ||
      margin * estimateRings(best->schedule, problem, chip, multiprocessors) >
          estimateRings(*this, problem, chip, multiprocessors))
    return;
  static_cast<Schedule &>(*this) = best->schedule;
  reasons.truncate(1);
  llvm::append_range(reasons, best->reasons);
}

/// An overlapped kernel's workgroups start wherever there is room, so they
/// would pile up on the multiprocessors that the kernel before leaves first.
/// Deeper rings use up the shared memory, so that each takes only its share.
void Chooser::crowdOutSurplus() {
  // The registers of taller steps do that already.
  if (!startsEarly() || !prefetchToShared || !problem.rows || stepRows > 32)
    return;
  int64_t load = ceilDiv(getTiles() * splitK, multiprocessors);
  while (prefetch < 5 && countFitting(prefetch) > load &&
         countFitting(prefetch + 1) >= load)
    ++prefetch;
}

void Chooser::chooseMFMA() {
  bool isScaled = chip.has(Instruction::ScaledMFMA) &&
                  problem.formats.hasScaledVector() &&
                  problem.formats.matrix == Format::MXFP4;
  if (isScaled)
    setAtom(AtomKind::ScaledMFMA, 16, "the chip multiplies MXFP4 itself");
  else
    setAtom(AtomKind::MFMA, 16, "the matrix unit needs decoded elements");
  // A step takes a whole line of each row.
  stepK *= 2;
  if (isScaled && !problem.quantizesVector)
    vectors = std::min<int64_t>(roundUp(problem.vectors.value_or(16), 16), 64);
  // Two by two instructions use all four scales of a word in AITER's layout.
  // Tall tiles also load the vectors less often, if there are enough of them.
  rows = stepRows = 32;
  if (problem.quantizesVector && problem.vectors != 1)
    return shareQuantization();
  if (problem.rows && !isSwizzled(1) && getTiles() < multiprocessors)
    rows = stepRows = 16;
  // Eight subgroups, each with two steps at least so that loads can run ahead.
  kSubgroups = problem.k
                   ? std::clamp<int64_t>(getSteps() / 2, 1, 8 / (vectors / 16))
                   : 4;
  while (problem.rows && rowSubgroups < 4 &&
         getTiles() >= 2 * multiprocessors) {
    rows = stepRows * (rowSubgroups *= 2);
    kSubgroups = std::min(kSubgroups, 8 / rowSubgroups);
  }
  keepCodesInFlight();
  if (!isScaled || vectors > 16)
    prefetch = std::min<int64_t>(prefetch, stepRows > 16 ? 1 : 2);
  leaveRegisters();
}

/// Each workgroup quantizes its vectors, so it takes few of them and many rows.
/// A product this small waits for memory more than it works. Each subgroup thus
/// starts all of its loads at once, if it has no more than four steps.
void Chooser::shareQuantization() {
  rows = stepRows * (rowSubgroups = 4);
  kSubgroups = problem.k && getSteps() < 2 ? 1 : 2;
  because(Twine(rows) + " rows share the work of quantizing their vectors");
  prefetch = 1;
  if (!problem.rows || !problem.k)
    return;
  int64_t steps = std::max<int64_t>(ceilDiv(getSteps(), kSubgroups), 1);
  if (2 * getTiles() <= multiprocessors && steps > 4) {
    splitK = std::min({multiprocessors / std::max<int64_t>(getTiles(), 1),
                       steps, int64_t{16}});
    because("K is split " + Twine(splitK) + " ways as " + Twine(getTiles()) +
            " tiles do not fill the chip");
  }
  steps = ceilDiv(steps, splitK);
  prefetch = std::clamp<int64_t>(steps - 1, 1, 3);
  isBoundByLatency = steps <= 4 && getTiles() <= 2 * multiprocessors;
}

/// These choices are by analogy, as no such chip has been timed.
void Chooser::chooseWMMA() {
  bool isScaled = problem.formats.hasScaledVector();
  if (isScaled)
    setAtom(AtomKind::ScaledWMMA, 16, "the chip multiplies FP4 itself");
  else
    setAtom(AtomKind::WMMA, 16, "the matrix unit needs decoded elements");
  // A step takes a 128-byte line of each row, unless 16-bit vectors would fill
  // the registers.
  stepK = isScaled ? 256 : 128;
  prefetch = 1;
  rows = stepRows;
  // Taller steps read the vectors less often, if there are tiles to spare.
  if (!problem.rows || getTiles() >= 4 * multiprocessors)
    rows = stepRows *= 2;
  // Up to eight subgroups, each with two steps at least.
  kSubgroups = problem.k ? std::clamp<int64_t>(getSteps() / 2, 1, 8) : 8;
}

/// Dynamic strides, and an f16 vector in two pieces, need more registers.
void Chooser::leaveRegisters() {
  if (!problem.k || problem.formats.getVectorPieces() > 1)
    resident /= 2;
}

/// Sizes the workgroups so that all of them are resident at once.
void Chooser::fillOneWave() {
  leaveRegisters();
  // Each workgroup repeats the prologue, so there should be few of them.
  constexpr int64_t prologueThreads = 512;
  if (problem.prologue && !problem.isBatchInvariant)
    rowSubgroups =
        std::max(rowSubgroups, std::min(resident, prologueThreads) /
                                   (kSubgroups * chip.getSubgroupSize()));
  int64_t unit = rowSubgroups * stepRows;
  // Stay well inside shared memory, which also comes out of the L1 cache.
  constexpr int64_t maxSums = 3072;
  int64_t maxRows =
      std::max(unit, maxSums / (vectors * kSubgroups) / unit * unit);
  int64_t workgroups =
      multiprocessors * std::max<int64_t>(resident / getThreads(), 1);
  if (!problem.rows || !problem.batches || !problem.vectors) {
    rows = maxRows;
    wave = workgroups;
    return because("rows are chosen at each launch as the shape is dynamic");
  }
  int64_t perProduct = std::max<int64_t>(1, workgroups / getProducts());
  rows = std::min(roundUp(ceilDiv(*problem.rows, perProduct), unit), maxRows);
  because(Twine(rows) + " rows a workgroup to fill " + Twine(multiprocessors) +
          " multiprocessors");
}

void Chooser::chooseSplit() {
  if (!problem.rows || !problem.k || splitK > 1 ||
      2 * getTiles() > multiprocessors)
    return;
  splitK = std::clamp<int64_t>(
      std::min(ceilDiv(multiprocessors, getTiles()),
               getSteps() / ((prefetchToShared ? 4 : 2) * kSubgroups)),
      1, 16);
  if (splitK == 1)
    return;
  grid = multiprocessors;
  because("K is split " + Twine(splitK) + " ways as " + Twine(getTiles()) +
          " tiles do not fill the chip");
}

void Chooser::chooseStaging() {
  if (!problem.quantizesVector && !problem.prologue)
    return;
  if (problem.k) {
    stageVector = true;
    Resources needs = getResources(*this, problem, chip);
    stageVector =
        needs.stagedBytes + needs.sumBytes <= chip.getMaxStaticSharedBytes();
  }
  if (!problem.quantizesVector)
    return because("each workgroup computes the vectors into shared memory");
  because(stageVector ? "the vector is quantized into shared memory"
                      : "the vector is quantized by a kernel of its own as it "
                        "may not fit shared memory");
}

Choice Chooser::choose() {
  bool isSingle = problem.vectors == 1,
       isScaled = problem.formats.hasScaledVector();
  bool suitsDots = !problem.k || (*problem.k >= 1024 && canBeStationary());
  bool isF32 = problem.formats.vector == Format::F32;
  // Swizzled codes lie in the order in which the MFMA's lanes take them.
  if (chip.has(Chip::PairedF32) && (isF32 || (isSingle && !isSwizzled(0))))
    choosePairedDots();
  else if (isF32 ||
           (isSingle && isScaled && !chip.has(Instruction::MFMA) &&
            !chip.has(Instruction::ScaledWMMA)) ||
           (isSingle && suitsDots && chip.has(Instruction::MMA)))
    chooseDots();
  else if (chip.has(Instruction::MMA))
    chooseMMA();
  else if (chip.has(Instruction::WMMA))
    chooseWMMA();
  else
    chooseMFMA();
  chooseSplit();
  chooseStaging();
  fitPrefetch();
  preferEstimate();
  crowdOutSurplus();
  return {static_cast<const Schedule &>(*this), reasons, isBoundByLatency};
}

Choice fp4::chooseForFewVectors(MLIRContext *context, const Problem &problem,
                                const Chip &chip, int64_t multiprocessors) {
  return Chooser(context, problem, chip, multiprocessors).choose();
}
