//===- Heuristics.cpp - Default schedules ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Heuristics.h"

#include "Utils.h"

using namespace mlir;
using namespace mlir::fp4;

static int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
static int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }

namespace {
/// A product's extents; those that are dynamic are absent.
struct Problem {
  explicit Problem(ScaledMatvecOp op);

  Type vectorElement, scale;
  bool quantizesVector;
  bool isSwizzled;
  std::optional<int64_t> batches, vectors, rows, k;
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
    return getProducts() * ceilDiv(*problem.rows, rows);
  }
  int64_t getThreads() const {
    return rowSubgroups * kSubgroups * chip.getSubgroupSize();
  }

  void chooseForHost();
  void chooseDots();
  void chooseMMA();
  void chooseMFMA();
  void fillOneWave();
  void chooseSplit();
  void chooseStaging();

  MLIRContext *context;
  Problem problem;
  const Chip &chip;
  int64_t multiprocessors;

  AtomAttr atom;
  int64_t vectors = 1, rows = 1, rowSubgroups = 1, kSubgroups = 1;
  int64_t stepRows = 1, stepK = 1, prefetch = 0, splitK = 1, grid = 0;
  /// Enough threads to keep loads in flight, with 128 registers each.
  int64_t resident = 512;
  bool stageVector = false;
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
  vectors = op.hasVectorLoop() ? get(op.getVectorLoop()) : 1;
  rows = get(op.getRowLoop());
  if (std::optional<int64_t> blocks = get(op.getBlockLoop()))
    k = *blocks * op.getBlockSize();

  isSwizzled = op.getMatrixScales().getDefiningOp<UnswizzleOp>() ||
               op.getMatrix().getDefiningOp<UnswizzleOp>();

  if (op->hasAttr(FP4Dialect::SingleVectorAttrHelper::getNameStr()))
    vectors = 1;
  // A vector with a matrix of its own is a batch.
  if (op.getExperts() && op.getExperts().getType().getRank() == 2) {
    batches =
        std::min<int64_t>(batches.value_or(1) * vectors.value_or(1), 1 << 24);
    vectors = 1;
  }
  // The order of the sums must not depend on N or L.
  if (op.getBatchInvariant()) {
    batches = 1;
    vectors = 8;
  }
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
  if (problem.k && getSteps() * lanes <= (isF32 ? resident / 2 : resident)) {
    kSubgroups = getSteps();
    because("the vector is stationary as a workgroup spans K");
    // The matrix unit's latency needs more threads or more steps in flight. The
    // first is better, where no masks or layouts take the registers.
    bool isRegular =
        problem.rows && *problem.rows % 16 == 0 && !problem.isSwizzled;
    if (problem.vectorElement.isBF16() && isRegular)
      resident *= 2;
    else if (problem.vectorElement.isBF16())
      prefetch = 2;
  } else {
    kSubgroups = 4;
    prefetch = isF32 ? 0 : 1;
    // The vector's loads and its decoded form are now in flight too.
    resident -= chip.has(Chip::ConvertE2M1) ? resident / 2 : 0;
    because(problem.k ? "a loop along K as K is long"
                      : "a loop along K as K is dynamic");
  }
  rowSubgroups = std::max<int64_t>(1, 8 / kSubgroups);
  fillOneWave();
}

void Chooser::chooseMMA() {
  setAtom(AtomKind::MMA, 8,
          "the matrix unit reads the matrix once for all vectors");
  vectors = problem.vectors.value_or(16) > 8 ? 16 : 8;
  prefetch = vectors == 8 && !isFP4(problem.vectorElement) ? 1 : 0;
  // Two tiles of rows halve the loads of vectors, but need the rows to spare.
  rows = stepRows = 32;
  if (problem.rows && vectors == 8 && 2 * getTiles() < 3 * multiprocessors)
    rows = stepRows = 16;
  kSubgroups = 8;
  while (problem.rows && kSubgroups > 2 &&
         getTiles() * getThreads() > multiprocessors * resident)
    kSubgroups /= 2;
  because(Twine(kSubgroups) +
          " subgroups along K so that all tiles are resident at once");
  if (problem.k)
    kSubgroups = std::min(kSubgroups, getSteps());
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
  if (!problem.rows) {
    rows = std::min(8 * unit, maxRows);
    return because("small workgroups as M is dynamic");
  }
  int64_t workgroups = multiprocessors * (resident / getThreads());
  // An unknown number of products may take several waves, so each is short.
  int64_t products = problem.batches && problem.vectors ? getProducts() : 1;
  int64_t perProduct = std::max<int64_t>(1, workgroups / products);
  rows = std::min(roundUp(ceilDiv(*problem.rows, perProduct), unit), maxRows);
  because(Twine(rows) + " rows a workgroup to fill " + Twine(multiprocessors) +
          " multiprocessors");
}

void Chooser::chooseSplit() {
  if (!problem.rows || !problem.k || 2 * getTiles() > multiprocessors)
    return;
  splitK = std::clamp<int64_t>(std::min(ceilDiv(multiprocessors, getTiles()),
                                        getSteps() / (2 * kSubgroups)),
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
    int64_t staged = std::min(vectors, problem.vectors.value_or(vectors));
    // Codes, scales and the padding of both; and room for a second product's
    // sums.
    int64_t bytes = staged * (k / 2 + k / getBlockSize(problem.scale) + 64) +
                    staged * rows * kSubgroups * 4 * 2;
    stageVector = bytes <= chip.getMaxSharedBytes();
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
    bool isLongRow = problem.k.value_or(1024) >= 1024;
    if (problem.vectorElement.isF32() ||
        (isSingle && isScaled && !hasScaledUnit) ||
        (isSingle && isLongRow && chip.has(Chip::MMA)))
      chooseDots();
    else if (chip.has(Chip::MMA))
      chooseMMA();
    else
      chooseMFMA();
    // Dynamic strides, and an f16 vector in two pieces, need more registers.
    bool splitsVector =
        problem.vectorElement.isF16() && isa<Float8E8M0FNUType>(problem.scale);
    if (!problem.k || splitsVector)
      resident /= 2;
    chooseSplit();
    chooseStaging();
  }
  return {ScheduleAttr::get(context, atom, vectors, rows, rowSubgroups,
                            kSubgroups, stepRows, stepK, prefetch, resident,
                            splitK, /*atomic=*/false, grid, stageVector,
                            /*prefetch_to_shared=*/false,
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
