//===- FP4Attrs.cpp - Atoms and schedules ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp4;

#include "fp4/Dialect/IR/FP4Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "fp4/Dialect/IR/FP4Attrs.cpp.inc"

void FP4Dialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "fp4/Dialect/IR/FP4Attrs.cpp.inc"
      >();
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

//===----------------------------------------------------------------------===//
// AtomAttr
//===----------------------------------------------------------------------===//

LogicalResult AtomAttr::verify(ErrorFn emitError, AtomKind kind,
                               int64_t rowLanes, int64_t kLanes) {
  for (int64_t lanes : {rowLanes, kLanes})
    if (lanes < 1 || lanes > 64 || !llvm::isPowerOf2_64(lanes))
      return emitError() << "expected a power of two of lanes, at most 64, "
                         << "found " << lanes;
  auto verifyLanes = [&](int64_t rows, int64_t k) -> LogicalResult {
    if (rowLanes == rows && kLanes == k)
      return success();
    return emitError() << "expected lanes = " << rows << " x " << k << " for "
                       << stringifyAtomKind(kind) << ", found " << rowLanes
                       << " x " << kLanes;
  };
  switch (kind) {
  case AtomKind::MMA:
    return verifyLanes(8, 4);
  case AtomKind::MMADot:
    return verifyLanes(1, 32);
  case AtomKind::MFMA:
  case AtomKind::ScaledMFMA:
    return verifyLanes(16, 4);
  default:
    return success();
  }
}

const char *AtomAttr::getUnmetNeed(Type vectorElement, Type scale) const {
  switch (getKind()) {
  case AtomKind::FloatDot:
  case AtomKind::SimdDot:
    return nullptr;
  case AtomKind::IntegerDot:
  case AtomKind::HalfDot:
    return isFP4(vectorElement) ? nullptr : "an FP4 vector";
  case AtomKind::MMA:
  case AtomKind::MMADot:
  case AtomKind::MFMA:
    return vectorElement.isF32() ? "an FP4 or 16-bit vector" : nullptr;
  case AtomKind::ScaledMFMA:
    return isFP4(vectorElement) && isa<Float8E8M0FNUType>(scale)
               ? nullptr
               : "an MXFP4 vector";
  }
  llvm_unreachable("unknown atom");
}

/// Every lane multiplies its own `run` elements of a row, into `partials` sums.
static AtomLayout getDotLayout(AtomAttr atom, int64_t run, int64_t partials) {
  AtomLayout layout;
  layout.rows = layout.sumRows = {atom.getRowLanes(), atom.getKLanes(), 1};
  layout.k = {atom.getKLanes(), 1, run};
  layout.partials = {atom.getKLanes(), 1, partials};
  return layout;
}

AtomLayout AtomAttr::getLayout() const {
  switch (getKind()) {
  case AtomKind::IntegerDot:
  case AtomKind::HalfDot:
    return getDotLayout(*this, /*run=*/32, /*partials=*/1);
  case AtomKind::FloatDot:
    return getDotLayout(*this, /*run=*/32, /*partials=*/4);
  case AtomKind::SimdDot:
    return getDotLayout(*this, /*run=*/128, /*partials=*/16);
  case AtomKind::MMADot: {
    AtomLayout layout = getDotLayout(*this, /*run=*/32, /*partials=*/1);
    layout.rows.run = layout.sumRows.run = 2;
    layout.partials = {8, 4, 1};
    layout.isDiagonal = true;
    return layout;
  }
  // The instructions give a lane a few scattered elements of K. A sum does not
  // care for their order, so a lane feeds them 32 adjacent ones in turn.
  case AtomKind::MMA:
    return {/*rows=*/{8, 4, 2},       /*vectors=*/{8, 4, 1},
            /*k=*/{4, 1, 32},
            /*sumVectors=*/{4, 1, 2}, /*sumRows=*/{8, 4, 2},
            /*partials=*/{}};
  case AtomKind::MFMA:
  case AtomKind::ScaledMFMA:
    return {/*rows=*/{16, 1, 1},
            /*vectors=*/{16, 1, 1},
            /*k=*/{4, 16, 32},
            /*sumVectors=*/{16, 1, 1},
            /*sumRows=*/{4, 16, 4},
            /*partials=*/{}};
  }
  llvm_unreachable("unknown atom");
}

//===----------------------------------------------------------------------===//
// ScheduleAttr
//===----------------------------------------------------------------------===//

LogicalResult ScheduleAttr::verify(ErrorFn emitError, AtomAttr atom,
                                   int64_t vectors, int64_t rows,
                                   int64_t rowSubgroups, int64_t kSubgroups,
                                   int64_t stepRows, int64_t stepK,
                                   int64_t prefetch, int64_t resident,
                                   int64_t splitK, bool atomic, int64_t grid,
                                   int64_t wave, bool stageVector,
                                   bool prefetchToShared, bool cacheMatrix) {
  if (failed(verifyRange(emitError, "vectors", vectors, 1, 64)) ||
      failed(verifyRange(emitError, "rows", rows, 1, 16384)) ||
      failed(verifyRange(emitError, "row_subgroups", rowSubgroups, 1, 32)) ||
      failed(verifyRange(emitError, "k_subgroups", kSubgroups, 1, 32)) ||
      failed(verifyRange(emitError, "step_rows", stepRows, 1, 256)) ||
      failed(verifyRange(emitError, "step_k", stepK, 1, 16384)) ||
      failed(verifyRange(emitError, "prefetch", prefetch,
                         prefetchToShared ? 1 : 0, 7)) ||
      failed(verifyRange(emitError, "resident", resident, 1, 1024)) ||
      failed(verifyRange(emitError, "split_k", splitK, atomic ? 2 : 1, 64)) ||
      failed(verifyRange(emitError, "grid", grid, 0, 1 << 20)) ||
      failed(verifyRange(emitError, "wave", wave, 0, 1 << 20)))
    return failure();

  AtomLayout layout = atom.getLayout();
  if (failed(verifyMultiple(emitError, "step_rows", stepRows,
                            layout.sumRows.getSpan(), "the atom's rows")) ||
      failed(verifyMultiple(emitError, "vectors", vectors,
                            layout.sumVectors.getSpan(),
                            "the atom's vectors")) ||
      failed(verifyMultiple(emitError, "step_k", stepK, layout.k.getSpan(),
                            "the atom's K")) ||
      failed(verifyMultiple(emitError, "rows", rows, rowSubgroups * stepRows,
                            "row_subgroups * step_rows")))
    return failure();

  // Steps are unrolled, so this bounds the size of a kernel.
  int64_t chunks = stepRows / layout.rows.lanes * stepK / layout.k.getSpan();
  int64_t vectorsPerLane = llvm::divideCeil(vectors, layout.vectors.lanes);
  return verifyRange(emitError,
                     "a lane's chunks of matrix * vectors * (prefetch + 1)",
                     chunks * vectorsPerLane * (prefetch + 1), 1, 256);
}

static ScheduleAttr copyWith(ScheduleAttr from, int64_t vectors,
                             int64_t prefetch, int64_t resident) {
  return ScheduleAttr::get(
      from.getContext(), from.getAtom(), vectors, from.getRows(),
      from.getRowSubgroups(), from.getKSubgroups(), from.getStepRows(),
      from.getStepK(), prefetch, resident, from.getSplitK(), from.getAtomic(),
      from.getGrid(), from.getWave(), from.getStageVector(),
      from.getPrefetchToShared() && prefetch > 0, from.getCacheMatrix());
}

ScheduleAttr ScheduleAttr::withVectors(int64_t vectors) const {
  return copyWith(*this, vectors, getPrefetch(), getResident());
}

ScheduleAttr ScheduleAttr::relax(int64_t prefetch) const {
  return copyWith(*this, getVectors(), std::min(prefetch, getPrefetch()),
                  (getResident() + 1) / 2);
}
