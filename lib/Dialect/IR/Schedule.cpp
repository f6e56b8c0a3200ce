//===- Schedule.cpp - The rules for schedules -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedule.h"

using namespace mlir;
using namespace mlir::fp4;

Schedule::Schedule(ScheduleAttr attribute)
    : atom(attribute.getAtom()), vectors(attribute.getVectors()),
      rows(attribute.getRows()), rowSubgroups(attribute.getRowSubgroups()),
      kSubgroups(attribute.getKSubgroups()), stepRows(attribute.getStepRows()),
      stepK(attribute.getStepK()), prefetch(attribute.getPrefetch()),
      resident(attribute.getResident()), splitK(attribute.getSplitK()),
      atomic(attribute.getAtomic()), grid(attribute.getGrid()),
      wave(attribute.getWave()), stageVector(attribute.getStageVector()),
      prefetchToShared(attribute.getPrefetchToShared()),
      cacheMatrix(attribute.getCacheMatrix()),
      vectorSubgroups(attribute.getVectorSubgroups()),
      epilogueInRegisters(attribute.getEpilogueInRegisters()),
      shareVectors(attribute.getShareVectors()),
      groupExperts(attribute.getGroupExperts()),
      convertVectors(attribute.getConvertVectors()) {}

Schedule::Schedule(AtomAttr atom) : atom(atom) {
  AtomLayout layout = atom.getLayout();
  const AtomInfo &info = getAtomInfo();
  vectors = layout.sumVectors.getSpan();
  stepRows = layout.sumRows.getSpan();
  stepK = layout.getLeastK();
  rowSubgroups = info.instruction ? info.instruction->subgroups : 1;
  rows = rowSubgroups * stepRows;
  epilogueInRegisters = shareVectors = info.readsSharedMemory();
}

ScheduleAttr Schedule::toAttribute() const {
  return ScheduleAttr::get(
      atom.getContext(), atom, vectors, rows, rowSubgroups, kSubgroups,
      stepRows, stepK, prefetch, resident, splitK, atomic, grid, wave,
      stageVector, prefetchToShared, cacheMatrix, vectorSubgroups,
      epilogueInRegisters, shareVectors, groupExperts, convertVectors);
}

int64_t Schedule::getSumsPerLane() const {
  AtomLayout layout = atom.getLayout();
  return getSubgroupVectors() / layout.sumVectors.getLanes() * stepRows /
         layout.sumRows.getLanes() * layout.partials.run;
}

using ErrorFn = function_ref<InFlightDiagnostic()>;

static LogicalResult verifyRange(ErrorFn emitError, StringRef name,
                                 int64_t value, int64_t low, int64_t high) {
  if (value >= low && value <= high)
    return success();
  return emitError() << "expected " << name << " between " << low << " and "
                     << high << ", found " << value;
}

static LogicalResult verifyMultiple(ErrorFn emitError, StringRef name,
                                    int64_t value, int64_t factor,
                                    StringRef factorName) {
  if (value % factor == 0)
    return success();
  return emitError() << "expected " << name << " to be a multiple of " << factor
                     << " (" << factorName << "), found " << value;
}

/// Checks the parameters that need others, or rule them out.
static LogicalResult verifyCombination(ErrorFn emitError, const Schedule &s) {
  const AtomInfo &info = s.getAtomInfo();
  StringRef atom = stringifyAtomKind(info.kind);
  auto require = [&](bool holds, const Twine &what, const Twine &with,
                     const Twine &found) -> LogicalResult {
    if (holds)
      return success();
    return emitError() << "expected " << what << " with " << with << ", found "
                       << found;
  };
  if (failed(require(s.shareVectors || !info.readsSharedMemory(),
                     "share_vectors = true", "the " + atom + " atom",
                     "false")) ||
      failed(require(!s.convertVectors || info.readsSharedMemory(),
                     "an atom that reads shared memory", "convert_vectors",
                     atom)) ||
      failed(require(s.epilogueInRegisters || !s.shareVectors,
                     "epilogue_in_registers = true", "share_vectors",
                     "false")) ||
      failed(require(s.epilogueInRegisters || s.vectorSubgroups == 1,
                     "epilogue_in_registers = true", "vector_subgroups",
                     "false")))
    return failure();
  if (s.groupExperts && (failed(require(s.splitK == 1, "split_k = 1",
                                        "group_experts", Twine(s.splitK))) ||
                         failed(require(s.grid == 0, "grid = 0",
                                        "group_experts", Twine(s.grid))) ||
                         failed(require(!s.stageVector, "stage_vector = false",
                                        "group_experts", "true"))))
    return failure();
  if (!s.epilogueInRegisters)
    return success();

  StringRef with = "epilogue_in_registers";
  int64_t rows = s.rowSubgroups * s.stepRows;
  return failure(
      failed(require(s.atom.getLayout().partials.getLanes() == 1,
                     "an atom whose lanes hold whole sums", with, atom)) ||
      failed(require(s.rows == rows,
                     "rows = row_subgroups * step_rows = " + Twine(rows), with,
                     Twine(s.rows))) ||
      failed(require(s.kSubgroups == 1, "k_subgroups = 1", with,
                     Twine(s.kSubgroups))) ||
      failed(require(s.wave == 0, "wave = 0", with, Twine(s.wave))) ||
      failed(require(!s.atomic, "atomic = false", with, "true")) ||
      failed(require(!s.shareVectors || s.grid == 0, "grid = 0",
                     "share_vectors", Twine(s.grid))) ||
      failed(require(!s.shareVectors || !s.stageVector, "stage_vector = false",
                     "share_vectors", "true")) ||
      failed(require(!s.shareVectors || info.instruction, "a matrix atom",
                     "share_vectors", atom)) ||
      failed(
          verifyRange(emitError, "a lane's sums", s.getSumsPerLane(), 1, 128)));
}

/// A step that is decoded into panels has no loads in flight, and no registers
/// of its own.
static LogicalResult verifyPanels(ErrorFn emitError, const Schedule &s) {
  int64_t stepK = Schedule(s.atom).stepK;
  if (s.stepK == stepK && s.prefetch == 0 && !s.epilogueInRegisters)
    return success();
  return emitError()
         << "expected step_k = " << stepK
         << ", prefetch = 0 and epilogue_in_registers = false with the "
         << stringifyAtomKind(s.atom.getKind()) << " atom, found " << s.stepK
         << ", " << s.prefetch << " and "
         << (s.epilogueInRegisters ? "true" : "false");
}

LogicalResult Schedule::verify(ErrorFn emitError) const {
  if (failed(verifyRange(
          emitError, "vectors", vectors, 1,
          epilogueInRegisters || getAtomInfo().usesPanels ? 256 : 64)) ||
      failed(verifyRange(emitError, "rows", rows, 1, 16384)) ||
      failed(verifyRange(emitError, "row_subgroups", rowSubgroups, 1, 32)) ||
      failed(verifyRange(emitError, "k_subgroups", kSubgroups, 1, 32)) ||
      failed(
          verifyRange(emitError, "vector_subgroups", vectorSubgroups, 1, 32)) ||
      failed(verifyRange(emitError, "step_rows", stepRows, 1, 256)) ||
      failed(verifyRange(emitError, "step_k", stepK, 1, 16384)) ||
      failed(verifyRange(emitError, "prefetch", prefetch,
                         prefetchToShared ? 1 : 0, 7)) ||
      failed(verifyRange(emitError, "resident", resident, 1, 1024)) ||
      failed(verifyRange(emitError, "split_k", splitK, atomic ? 2 : 1, 64)) ||
      failed(verifyRange(emitError, "grid", grid, 0, 1 << 20)) ||
      failed(verifyRange(emitError, "wave", wave, 0, 1 << 20)))
    return failure();

  Schedule least(atom);
  if (failed(verifyMultiple(emitError, "step_rows", stepRows, least.stepRows,
                            "the atom's rows")) ||
      failed(verifyMultiple(
          emitError, "vectors", vectors, least.vectors * vectorSubgroups,
          vectorSubgroups == 1 ? "the atom's vectors"
                               : "the atom's vectors * vector_subgroups")) ||
      failed(verifyMultiple(emitError, "step_k", stepK, least.stepK,
                            "the atom's K")) ||
      failed(verifyMultiple(emitError, "row_subgroups", rowSubgroups,
                            least.rowSubgroups, "the atom's subgroups")) ||
      failed(verifyMultiple(emitError, "rows", rows, rowSubgroups * stepRows,
                            "row_subgroups * step_rows")) ||
      failed(verifyCombination(emitError, *this)))
    return failure();

  if (getAtomInfo().usesPanels)
    return verifyPanels(emitError, *this);

  // A step is unrolled, and so are the steps in flight unless the subgroups
  // share them. This bounds the size of a kernel.
  AtomLayout layout = atom.getLayout();
  int64_t chunks = stepRows / layout.rows.getLanes() * stepK / least.stepK;
  int64_t laneVectors =
      llvm::divideCeilSigned(getSubgroupVectors(), layout.vectors.getLanes());
  if (shareVectors)
    return verifyRange(emitError, "a lane's chunks of matrix * vectors",
                       chunks * laneVectors, 1, 256);
  return verifyRange(emitError,
                     "a lane's chunks of matrix * vectors * (prefetch + 1)",
                     chunks * laneVectors * (prefetch + 1), 1, 256);
}

bool Schedule::isValid() const {
  // An abandoned diagnostic converts to a failure, and an empty one does not.
  return succeeded(verify([&] {
    InFlightDiagnostic error = emitError(UnknownLoc::get(atom.getContext()));
    error.abandon();
    return error;
  }));
}

LogicalResult ScheduleAttr::verify(
    ErrorFn emitError, AtomAttr atom, int64_t vectors, int64_t rows,
    int64_t rowSubgroups, int64_t kSubgroups, int64_t stepRows, int64_t stepK,
    int64_t prefetch, int64_t resident, int64_t splitK, bool atomic,
    int64_t grid, int64_t wave, bool stageVector, bool prefetchToShared,
    bool cacheMatrix, int64_t vectorSubgroups, bool epilogueInRegisters,
    bool shareVectors, bool groupExperts, bool convertVectors) {
  Schedule s;
  std::tie(s.atom, s.vectors, s.rows, s.rowSubgroups, s.kSubgroups, s.stepRows,
           s.stepK, s.prefetch, s.resident, s.splitK, s.atomic, s.grid, s.wave,
           s.stageVector, s.prefetchToShared, s.cacheMatrix, s.vectorSubgroups,
           s.epilogueInRegisters, s.shareVectors, s.groupExperts,
           s.convertVectors) =
      std::tie(atom, vectors, rows, rowSubgroups, kSubgroups, stepRows, stepK,
               prefetch, resident, splitK, atomic, grid, wave, stageVector,
               prefetchToShared, cacheMatrix, vectorSubgroups,
               epilogueInRegisters, shareVectors, groupExperts, convertVectors);
  return s.verify(emitError);
}
