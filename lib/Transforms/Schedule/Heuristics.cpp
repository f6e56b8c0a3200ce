//===- Heuristics.cpp - Default schedules ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Heuristics.h"

#include "Transforms/Utils/SharedMemory.h"

using namespace mlir;
using namespace mlir::fp4;

static int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
static int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }

namespace {
/// A product's extents; those that are dynamic are absent.
struct Problem {
  explicit Problem(ScaledMatvecOp op);

  bool splitsVector() const {
    return vectorElement.isF16() && isa<Float8E8M0FNUType>(scale);
  }

  Type vectorElement, scale;
  bool quantizesVector;
  bool isOverlapped;
  /// The products that feed the same epilogue, and so share its kernel.
  int64_t siblings = 1;
  std::optional<int64_t> batches, vectors, rows, k;
  /// N as the types give it; `vectors` is the N to choose for.
  std::optional<int64_t> typedVectors;
};

class Chooser {
public:
  Chooser(ScaledMatvecOp op, const Chip &chip, int64_t multiprocessors)
      : context(op.getContext()), problem(op), chip(chip),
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
  int64_t getThreads() const {
    return rowSubgroups * kSubgroups * chip.getSubgroupSize();
  }

  bool startsEarly() const {
    return problem.isOverlapped && chip.has(Chip::OverlapLaunches);
  }

  int64_t getSumBytes() const;
  int64_t getStepBytes() const;
  int64_t countFitting(int64_t depth) const;

  void chooseForHost();
  bool isLean() const;
  bool canBeStationary() const;
  void chooseDots();
  void chooseLeanDots();
  void chooseMMA();
  void chooseMFMA();
  void fillOneWave();
  void chooseSplit();
  void chooseStaging();
  void chooseTileRows();
  void chooseTileSubgroups(int64_t load);
  void fitPrefetch();
  void crowdOutSurplus();

  MLIRContext *context;
  Problem problem;
  const Chip &chip;
  int64_t multiprocessors;

  AtomAttr atom;
  int64_t vectors = 1, rows = 1, rowSubgroups = 1, kSubgroups = 1;
  int64_t stepRows = 1, stepK = 1, prefetch = 0, splitK = 1, grid = 0, wave = 0;
  /// Enough threads to keep loads in flight, with 128 registers each.
  int64_t resident = 512;
  bool stageVector = false, prefetchToShared = false;
  int64_t stagedBytes = 0;
  SmallVector<std::string> reasons;
};
} // namespace

Problem::Problem(ScaledMatvecOp op)
    : vectorElement(op.getVector().getType().getElementType()),
      scale(op.getMatrixScales().getType().getElementType()),
      quantizesVector(op.getVector().getDefiningOp<QuantizeOp>()) {
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  auto get = [&](unsigned loop) -> std::optional<int64_t> {
    if (ShapedType::isDynamic(ranges[loop]))
      return std::nullopt;
    // Larger extents change no choice, and would overflow products of them.
    return std::clamp<int64_t>(ranges[loop], 1, 1 << 24);
  };
  batches = op.hasBatchLoop() ? get(0) : 1;
  typedVectors = vectors = op.hasVectorLoop() ? get(op.getVectorLoop()) : 1;
  rows = get(op.getRowLoop());
  if (std::optional<int64_t> blocks = get(op.getBlockLoop()))
    k = *blocks * op.getBlockSize();

  isOverlapped = op.getConstantMatrix();
  if (op->hasOneUse())
    siblings = std::max<int64_t>(
        1, llvm::count_if(op->user_begin()->getOperands(), [](Value input) {
          return input.getDefiningOp<ScaledMatvecOp>() != nullptr;
        }));

  if (op->hasAttr(FP4Dialect::SingleVectorAttrHelper::getNameStr()))
    vectors = 1;
  // A vector with a matrix of its own is a batch.
  if (op.getExperts() && op.getExperts().getType().getRank() == 2) {
    batches =
        batches && vectors
            ? std::optional(std::min<int64_t>(*batches * *vectors, 1 << 24))
            : std::nullopt;
    typedVectors = vectors = 1;
  }
  // The order of the sums must not depend on N or L.
  if (op.getBatchInvariant()) {
    batches = 1;
    vectors = 8;
  }
}

int64_t Chooser::getSumBytes() const {
  std::array<int64_t, 3> shape = {vectors, rows, kSubgroups};
  padSums(shape);
  return problem.siblings * llvm::product_of(shape) * 4;
}

/// The shared memory that one step in flight takes, for the whole workgroup.
int64_t Chooser::getStepBytes() const {
  // Scales come in rounds of a piece for each lane.
  int64_t lanes = chip.getSubgroupSize(),
          scales = stepK / getBlockSize(problem.scale);
  auto getFP4Bytes = [&](int64_t count) {
    return count * stepK / 2 + roundUp(count, lanes) * scales;
  };
  int64_t vectorBytes =
      isFP4(problem.vectorElement) ? getFP4Bytes(vectors) : 2 * vectors * stepK;
  return rowSubgroups * kSubgroups * (getFP4Bytes(stepRows) + vectorBytes);
}

/// The workgroups that a multiprocessor's shared memory holds, with `depth`
/// steps in flight. The driver takes 1 KiB of each.
int64_t Chooser::countFitting(int64_t depth) const {
  return (chip.getMaxSharedBytes() + 1024) /
         (getSumBytes() + stagedBytes + (depth + 1) * getStepBytes() + 1024);
}

void Chooser::setAtom(AtomKind kind, int64_t rowLanes, const Twine &reason) {
  atom =
      AtomAttr::get(context, kind, rowLanes, chip.getSubgroupSize() / rowLanes);
  AtomLayout layout = atom.getLayout();
  vectors = layout.sumVectors.getSpan();
  stepRows = layout.sumRows.getSpan();
  stepK = layout.k.getSpan();
  because(stringifyAtomKind(kind) + " as " + reason);
}

void Chooser::chooseForHost() {
  setAtom(AtomKind::SimdDot, 1, "the target is the CPU");
  vectors = std::min<int64_t>(problem.vectors.value_or(4), 4);
  stepRows = vectors > 2 ? 2 : 4;
  rows = 32;
}

/// Whether a stationary vector and two steps of two rows fit in 64 registers.
/// Masks take more, as do conversions, which give a word at once.
bool Chooser::isLean() const {
  return problem.rows && *problem.rows % 16 == 0 && !problem.quantizesVector &&
         !problem.vectorElement.isF32() && !problem.splitsVector() &&
         !chip.has(Chip::ConvertE2M1) && problem.k.value_or(0) > 512;
}

/// Whether a workgroup's threads can hold one vector, 32 elements each.
bool Chooser::canBeStationary() const {
  int64_t threads = isLean() ? 1024 : problem.vectorElement.isF32() ? 256 : 512;
  return problem.k && *problem.k <= 32 * threads;
}

void Chooser::chooseLeanDots() {
  stepRows = 2 * atom.getRowLanes();
  bool hasWideVector = !isFP4(problem.vectorElement);
  // All the threads that fit would have two steps at most.
  bool isSmall = problem.batches && problem.vectors &&
                 *problem.rows * *problem.k <=
                     2 * stepRows * 32 * 1024 * multiprocessors / getProducts();
  // The branch on MXFP4's scales keeps two chunks from overlapping.
  if (isSmall && hasWideVector && isa<Float8E4M3FNType>(problem.scale) &&
      kSubgroups <= 4 && *problem.k % (2 * stepK) == 0) {
    stepK *= 2;
    kSubgroups /= 2;
    rowSubgroups = 4 / kSubgroups;
    because("half the threads, which start sooner, as the matrix is small");
    return fillOneWave();
  }

  rowSubgroups = std::max<int64_t>(1, 4 / kSubgroups);
  // More steps arrive while the kernel before ends.
  if (startsEarly() && !hasWideVector && getThreads() <= resident) {
    stepRows *= 2;
    rowSubgroups = std::max<int64_t>(1, 8 / kSubgroups);
    return fillOneWave();
  }
  resident *= 2;
  // Each tile loads the vector again, which L1 bears only up to a length.
  if (startsEarly() || (hasWideVector && kSubgroups > 8))
    return fillOneWave();
  rows = ceilDiv(2, problem.siblings) * rowSubgroups * stepRows;
  because("short tiles, so that the chip balances them and reads in order");
}

void Chooser::chooseDots() {
  // Lanes that a short row cannot use take other rows.
  int64_t lanes = chip.getSubgroupSize();
  int64_t chunks =
      problem.k ? llvm::PowerOf2Ceil(ceilDiv(*problem.k, 32)) : lanes;
  int64_t rowLanes = std::max<int64_t>(lanes / chunks, 1);
  if (problem.vectorElement.isF32())
    setAtom(AtomKind::FloatDot, rowLanes, "the vector is f32");
  else if (!isFP4(problem.vectorElement))
    setAtom(AtomKind::MMADot, 1, "there is one 16-bit vector");
  else if (chip.has(Chip::ConvertE2M1))
    setAtom(AtomKind::HalfDot, rowLanes, "the chip converts FP4 to f16");
  else
    setAtom(AtomKind::IntegerDot, rowLanes, "the chip has no FP4 conversion");

  // One step ahead is enough, and an FP4 vector leaves registers for four rows.
  bool isF32 = problem.vectorElement.isF32();
  stepRows = (isFP4(problem.vectorElement) ? 4 : 2) * atom.getRowLanes();
  prefetch = 1;
  if (canBeStationary()) {
    kSubgroups = getSteps();
    because("the vector is stationary as a workgroup spans K");
    if (isLean())
      return chooseLeanDots();
    // With fewer threads, the matrix unit's latency needs more steps in flight.
    if (problem.vectorElement.isBF16())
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

void Chooser::chooseMMA() {
  setAtom(AtomKind::MMA, 8,
          "the matrix unit reads the matrix once for all vectors");
  vectors = problem.vectors.value_or(16) > 8 ? 16 : 8;
  // Many vectors share the decoding, if there are tiles and memory to spare.
  if (problem.rows && problem.vectors > 16 && !isFP4(problem.vectorElement) &&
      !problem.splitsVector()) {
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
  bool hasOddScales =
      problem.k.value_or(0) / getBlockSize(problem.scale) % 4 != 0;
  int64_t maxPrefetch = !hasOddScales ? 3 : vectors > 8 ? 1 : 2;
  // About 32 KiB of codes in flight keep a multiprocessor's memory busy, and
  // 100 KiB with the vectors. More only wait longer for each other.
  constexpr int64_t codeBytes = 32 << 10, allBytes = 100 << 10;
  int64_t steps = std::min(codeBytes / (kSubgroups * stepRows * stepK / 2),
                           allBytes / getStepBytes());
  prefetch = std::clamp<int64_t>(steps / load, 1, maxPrefetch);
}

/// A multiprocessor issues from four queues, which should be equally full. It
/// gets about eight subgroups if it can hold its `load` of tiles at once so.
void Chooser::chooseTileSubgroups(int64_t load) {
  int64_t steps = problem.k ? getSteps() : 4, narrowStep = stepK;
  if (load <= (vectors > 16 ? 2 : 8) && (8 % load == 0 || load >= 6)) {
    kSubgroups = std::min(8 / load, steps);
    // A vector that is decoded or split leaves no registers for a wider step.
    if (kSubgroups == 1 && problem.k.value_or(0) > stepK &&
        !isFP4(problem.vectorElement) && !problem.splitsVector())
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
  // A lone tile with a short K has no neighbour to hide its start and end.
  bool isLone = getTiles() <= multiprocessors && problem.k && getSteps() <= 48;
  rows = stepRows = isLone || getCost(16) < getCost(32) ? 16 : 32;
}

/// Shortens the steps in flight to those that fit in shared memory, along with
/// the other workgroups of the multiprocessor.
void Chooser::fitPrefetch() {
  if (!prefetchToShared)
    return;
  int64_t neighbours = ceilDiv(3 * resident / 2, getThreads());
  if (problem.rows)
    neighbours =
        std::min(neighbours, ceilDiv(getTiles() * splitK, multiprocessors));
  int64_t room =
      chip.getMaxSharedBytes() / neighbours - getSumBytes() - stagedBytes;
  int64_t steps =
      problem.k ? ceilDiv(getSteps(), splitK * kSubgroups) : INT64_MAX;
  prefetch = std::max<int64_t>(
      std::min({prefetch, room / getStepBytes() - 1, steps - 1}), 1);
  prefetchToShared =
      getSumBytes() + stagedBytes + (prefetch + 1) * getStepBytes() <=
      chip.getMaxSharedBytes();
  because(prefetchToShared
              ? "steps in flight wait in shared memory, which loads whole lines"
              : "steps in flight wait in registers as shared memory is small");
}

/// An overlapped kernel's workgroups take any room that there is, so they would
/// pile up where the kernel before has ended. Deeper rings leave them none.
void Chooser::crowdOutSurplus() {
  if (!startsEarly() || !prefetchToShared || !problem.rows)
    return;
  int64_t load = ceilDiv(getTiles() * splitK, multiprocessors);
  while (prefetch < 5 && countFitting(prefetch) > load &&
         countFitting(prefetch + 1) >= load)
    ++prefetch;
}

void Chooser::chooseMFMA() {
  bool isScaled = chip.has(Chip::ScaledMFMA) && isFP4(problem.vectorElement) &&
                  isa<Float8E8M0FNUType>(problem.scale);
  if (isScaled)
    setAtom(AtomKind::ScaledMFMA, 16, "the chip multiplies MXFP4 itself");
  else
    setAtom(AtomKind::MFMA, 16, "the matrix unit needs decoded elements");
  // Two by two instructions use all four scales of a word in AITER's layout.
  stepRows *= 2;
  stepK *= isScaled ? 2 : 1;
  vectors =
      isScaled
          ? std::min<int64_t>(roundUp(problem.vectors.value_or(16), 16), 64)
          : 16;
  prefetch = 1;
  // Four subgroups, each with two steps at least so that loads can run ahead.
  kSubgroups = problem.k ? std::clamp<int64_t>(getSteps() / 2, 1, 4) : 4;
  rows = stepRows;
  while (problem.rows && rowSubgroups < 4 &&
         getTiles() >= 2 * multiprocessors) {
    rows = stepRows * (rowSubgroups *= 2);
    kSubgroups = std::min(kSubgroups, 4 / rowSubgroups);
  }
}

/// Sizes the workgroups so that all of them are resident at once.
void Chooser::fillOneWave() {
  int64_t unit = rowSubgroups * stepRows;
  // Stay well inside shared memory, which also comes out of the L1 cache.
  constexpr int64_t maxSums = 3072;
  int64_t maxRows =
      std::max(unit, maxSums / (vectors * kSubgroups) / unit * unit);
  int64_t workgroups = multiprocessors * (resident / getThreads());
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
  if (!problem.rows || !problem.k || 2 * getTiles() > multiprocessors)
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
  if (!problem.quantizesVector)
    return;
  if (problem.k) {
    int64_t k = roundUp(ceilDiv(*problem.k, splitK), stepK);
    int64_t staged = std::min(vectors, problem.typedVectors.value_or(vectors));
    // Codes, scales and the padding of both.
    int64_t bytes = staged * (k / 2 + k / getBlockSize(problem.scale) + 64);
    stageVector = bytes + getSumBytes() <= chip.getMaxStaticSharedBytes();
    stagedBytes = stageVector ? bytes : 0;
  }
  because(stageVector ? "the vector is quantized into shared memory"
                      : "the vector is quantized by a kernel of its own as it "
                        "may not fit shared memory");
}

Choice Chooser::choose() {
  if (chip.isHost()) {
    chooseForHost();
  } else {
    bool isSingle = problem.vectors == 1,
         isScaled = isFP4(problem.vectorElement);
    bool hasScaledUnit =
        chip.has(Chip::ScaledMFMA) && isa<Float8E8M0FNUType>(problem.scale);
    bool suitsDots = !problem.k || (*problem.k >= 1024 && canBeStationary());
    if (problem.vectorElement.isF32() ||
        (isSingle && isScaled && !hasScaledUnit) ||
        (isSingle && suitsDots && chip.has(Chip::MMA)))
      chooseDots();
    else if (chip.has(Chip::MMA))
      chooseMMA();
    else
      chooseMFMA();
    // Dynamic strides, and an f16 vector in two pieces, need more registers.
    if ((!problem.k || problem.splitsVector()) && !prefetchToShared)
      resident /= 2;
    chooseSplit();
    chooseStaging();
    fitPrefetch();
    crowdOutSurplus();
  }
  return {ScheduleAttr::get(context, atom, vectors, rows, rowSubgroups,
                            kSubgroups, stepRows, stepK, prefetch, resident,
                            splitK, /*atomic=*/false, grid, wave, stageVector,
                            prefetchToShared,
                            /*cache_matrix=*/false),
          reasons};
}

Choice fp4::chooseSchedule(ScaledMatvecOp op, const Chip &chip,
                           int64_t multiprocessors) {
  Choice choice = Chooser(op, chip, multiprocessors).choose();
  // Batch invariance chooses as if there were several vectors.
  if (!op.hasVectorLoop())
    choice.schedule = choice.schedule.withVectors(
        choice.schedule.getAtom().getLayout().sumVectors.getSpan());
  return choice;
}
