//===- Resources.cpp - What a schedule takes of a chip --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Resources.h"

#include "Transforms/Utils/Prologues.h"
#include "Transforms/Utils/SharedMemory.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;

using llvm::divideCeilSigned;

/// The elements of K in one workgroup's part, if K is static.
static std::optional<int64_t> getPartK(const Schedule &s, const Problem &p) {
  if (!p.k)
    return std::nullopt;
  return std::min(*p.k, divideCeilSigned(*p.k, s.stepK * s.splitK) * s.stepK);
}

static int64_t getTileVectors(const Schedule &s, const Problem &p) {
  return std::min(s.vectors, p.typedVectors.value_or(s.vectors));
}

static int64_t getTileRows(const Schedule &s, const Problem &p) {
  int64_t rows = std::min(s.rows, p.rows.value_or(s.rows));
  if (!s.wave || !p.rows || !p.batches || !p.typedVectors)
    return rows;
  int64_t unit = s.rowSubgroups * s.stepRows;
  int64_t tiles =
      std::max<int64_t>(1, s.wave / s.splitK / *p.batches /
                               divideCeilSigned(*p.typedVectors, s.vectors));
  return std::min(rows, divideCeilSigned(*p.rows, tiles * unit) * unit);
}

static int64_t getSumBytes(const Schedule &s, const Problem &p) {
  if (s.epilogueInRegisters)
    return 0;
  SmallVector<int64_t> shape = {getTileVectors(s, p), getTileRows(s, p)};
  if (s.kSubgroups > 1)
    shape.push_back(s.kSubgroups);
  padSums(shape);
  // Each product of a split has a kernel of its own.
  return (s.splitK > 1 ? 1 : p.siblings) * llvm::product_of(shape) * 4;
}

namespace {
/// How one input stores K.
struct Packing {
  int64_t elementBytes, kPerElement;
};
} // namespace

/// For the matrix, its scales, the vector, and its scales if it has any.
static SmallVector<Packing> getPackings(const Problem &p) {
  Packing codes{1, 2}, scales{1, p.getBlockSize()};
  if (p.formats.hasScaledVector())
    return {codes, scales, codes, scales};
  return {codes, scales, {describe(p.formats.vector).elementBits / 8, 1}};
}

/// All the stages that the matrix unit reads, and any barriers.
static int64_t getImageBytes(const Schedule &s, const Problem &p) {
  return 2 * llvm::product_of(
                 getImageStagesShape(s, p.formats.getVectorPieces())) +
         (s.hasImage() ? 8 * llvm::product_of(getBarriersShape(s)) : 0);
}

static int64_t getStagedBytes(const Schedule &s, const Problem &p) {
  if (s.convertVectors)
    return getImageBytes(s, p);
  int64_t bytes = 0;
  if (std::optional<int64_t> k = getPartK(s, p); k && s.stageVector)
    for (Packing input : llvm::drop_begin(getPackings(p), 2))
      bytes += padStagedRow(*k / input.kPerElement, input.elementBytes) *
               input.elementBytes;
  if (s.stageVector && p.prologue)
    bytes += p.prologue->reductions * maxRowPartials * 4;
  return bytes * getTileVectors(s, p);
}

static int64_t getStepBytes(const Schedule &s, const Problem &p,
                            const Chip &chip) {
  if (s.getAtomInfo().usesPanels) {
    PanelShapes shapes(s.atom, s.vectors, s.stepRows);
    return 4 *
           (llvm::product_of(shapes.sums) + llvm::product_of(shapes.vectors) +
            llvm::product_of(shapes.matrix));
  }
  int64_t bytes = s.hasImage() ? getImageBytes(s, p) / (s.prefetch + 1) : 0;

  bool loopsAlongK =
      getPartK(s, p).value_or(INT64_MAX) > s.kSubgroups * s.stepK;
  bool stagesVectors = !s.hasImage() && !s.stageVector &&
                       (s.shareVectors || (s.prefetchToShared && loopsAlongK));
  AtomLayout layout = s.atom.getLayout();
  for (auto [index, input] : llvm::enumerate(getPackings(p))) {
    bool isMatrix = index < 2, isShared = !isMatrix && s.shareVectors;
    if (isMatrix ? !s.prefetchToShared : !stagesVectors)
      continue;
    int64_t rows = isMatrix          ? s.stepRows
                   : p.hasVectorLoop ? s.getSubgroupVectors()
                                     : 1;
    if (!isMatrix && !s.shareVectors && s.vectorSubgroups == 1)
      rows = countRingVectors(rows, getTileVectors(s, p));
    InputRows shape{input.elementBytes,
                    p.k ? *p.k / input.kPerElement : ShapedType::kDynamic,
                    s.stepK / input.kPerElement,
                    (index % 2 ? layout.getScaleK() : layout.k).run /
                        input.kPerElement,
                    /*layoutRun=*/0,
                    /*isBulk=*/index == 0 || (index == 2 && isShared)};
    // Siblings run one after another, and share a ring if its pieces suit both.
    llvm::SmallDenseSet<int64_t> pieces;
    for (int64_t run : p.layoutRuns[index]) {
      shape.layoutRun = run;
      int64_t piece = shape.getPieceBytes(chip);
      if (piece && pieces.insert(piece).second)
        bytes += piece * getRingShape(s, isShared ? s.rowSubgroups : 1,
                                      rows * shape.step * input.elementBytes,
                                      piece)[1];
    }
  }
  return bytes;
}

Resources fp4::getResources(const Schedule &schedule, const Problem &whole,
                            const Chip &chip) {
  Problem problem =
      schedule.groupExperts ? whole.inGroupsOf(schedule.vectors) : whole;
  Resources needs;
  needs.threads = schedule.getThreads();
  needs.sumBytes = getSumBytes(schedule, problem);
  needs.stagedBytes = getStagedBytes(schedule, problem);
  needs.stepBytes = getStepBytes(schedule, problem, chip);
  needs.stages = schedule.prefetch + 1;

  // An asynchronous instruction holds on to its sums. The rest of the loop
  // needs two sets of fragments, the codes and some addresses.
  constexpr int64_t otherRegisters = 32, granule = 8;
  if (schedule.getAtomInfo().readsSharedMemory())
    needs.pinnedRegisters = schedule.getSumsPerLane() + otherRegisters;
  int64_t resident =
      std::max<int64_t>(schedule.resident / needs.threads, 1) * needs.threads;
  needs.registerBudget =
      std::min(chip.limits.registers / resident / granule * granule,
               chip.limits.threadRegisters);
  return needs;
}

int64_t fp4::countFittingWorkgroups(int64_t sharedBytes, const Chip &chip) {
  // The driver takes this much of each workgroup.
  constexpr int64_t reserved = 1024;
  return (chip.getMaxSharedBytes() + reserved) / (sharedBytes + reserved);
}

std::string fp4::findObstacle(const Schedule &schedule, const Problem &problem,
                              const Chip &chip) {
  AtomAttr atom = schedule.atom;
  if (atom.getSubgroupSize() != chip.getSubgroupSize())
    return llvm::formatv("expected an atom of {0} lanes, found {1}",
                         chip.getSubgroupSize(), atom.getSubgroupSize());
  if (!chip.has(atom.getKind()))
    return llvm::formatv(
        "expected an atom whose instruction the chip has, found {0}",
        stringifyAtomKind(atom.getKind()));
  if (schedule.stageVector && !problem.k)
    return "expected a static K with stage_vector, found a dynamic one";
  if (schedule.groupExperts && !problem.experts)
    return llvm::formatv(
        "expected a static number of experts, at most {0}, that all "
        "products of the kernel share; found none for group_experts",
        GroupExpertsOp::maxCount);
  if (schedule.atomic && chip.isHost())
    return "expected a GPU for atomic = true, found the CPU";

  Resources needs = getResources(schedule, problem, chip);
  if (needs.threads > chip.limits.maxWorkgroupSize)
    return llvm::formatv("expected at most {0} threads a workgroup, found {1}",
                         chip.limits.maxWorkgroupSize, needs.threads);
  if (needs.getSharedBytes() > chip.getMaxSharedBytes())
    return llvm::formatv(
        "expected at most {0} bytes of shared memory, found {1} "
        "({2} for sums, {3} for staged vectors, {4} for steps "
        "in flight)",
        chip.getMaxSharedBytes(), needs.getSharedBytes(), needs.sumBytes,
        needs.stagedBytes, needs.stages * needs.stepBytes);
  if (needs.pinnedRegisters > needs.registerBudget)
    return llvm::formatv(
        "expected at most {0} registers a thread, found a need "
        "for {1}; lower resident, the subgroups or the tile",
        needs.registerBudget, needs.pinnedRegisters);
  return {};
}
