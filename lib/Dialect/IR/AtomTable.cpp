//===- AtomTable.cpp - The one table of atoms -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AtomTable.h"

using namespace mlir;
using namespace mlir::fp4;

static constexpr FormatSet anyVector({Format::NVFP4, Format::MXFP4, Format::F16,
                                      Format::BF16, Format::F32},
                                     "a vector");
static constexpr FormatSet narrowVector({Format::NVFP4, Format::MXFP4,
                                         Format::F16, Format::BF16},
                                        "an FP4 or 16-bit vector");
static constexpr FormatSet fp4Vector({Format::NVFP4, Format::MXFP4},
                                     "an FP4 vector");
static constexpr FormatSet mxfp4Vector({Format::MXFP4}, "an MXFP4 vector");

/// Each lane multiplies its own `run` elements of a row, into `partials` sums.
static constexpr AtomLayout getDotLayout(int64_t run, int64_t partials) {
  AtomLayout layout;
  layout.k.run = run;
  layout.partials.run = partials;
  return layout;
}

// A matrix instruction gives a lane a few scattered elements of K. A sum does
// not depend on their order, so a lane feeds it 32 adjacent ones in turn, which
// is one 16-byte load. Likewise a lane's two rows of `mma` are adjacent.
static constexpr AtomLayout mmaLayout = {
    /*rows=*/{{8, 4}, 2},
    /*vectors=*/{{8, 4}, 1},
    /*k=*/{{4, 1}, 32},
    /*sumVectors=*/{{4, 1}, 2},
    /*sumRows=*/{{8, 4}, 2},
    /*partials=*/{}};
static constexpr AtomLayout mfmaLayout = {
    /*rows=*/{{16, 1}, 1},
    /*vectors=*/{{16, 1}, 1},
    /*k=*/{{4, 16}, 32},
    /*sumVectors=*/{{16, 1}, 1},
    /*sumRows=*/{{4, 16}, 4},
    /*partials=*/{}};
static constexpr AtomLayout wmmaLayout = {
    /*rows=*/{{16, 1}, 1},
    /*vectors=*/{{16, 1}, 1},
    /*k=*/{{2, 16}, 32},
    /*sumVectors=*/{{16, 1}, 1},
    /*sumRows=*/{{2, 16}, 8},
    /*partials=*/{}};

/// The layout for an instruction that takes a row's scales from one lane. The
/// blocks then fix the order of K, and a lane's runs are the instruction's own.
static constexpr AtomLayout withSharedScales(AtomLayout layout, int64_t run) {
  layout.k.run = run;
  layout.sharedScaleRun = 128;
  return layout;
}

/// Each group of four lanes passes its own part of K as one row and one column
/// of `mma`. Sum p is on the diagonal, in lane 4p + p / 2. The high bits of p
/// say which of the `rowLanes` it belongs to.
static constexpr AtomLayout getDiagonalLayout(int64_t rowLanes) {
  return {/*rows=*/{{rowLanes, 32 / rowLanes}, 2},
          /*vectors=*/{},
          /*k=*/{{32 / rowLanes, 1}, 32},
          /*sumVectors=*/{},
          /*sumRows=*/{{rowLanes, 36 / rowLanes}, 2},
          /*partials=*/{{4 / rowLanes, 9}, {2, 4}, 1}};
}

static constexpr AtomLayout panelLayout = {
    /*rows=*/{{}, 32}, /*vectors=*/{},       /*k=*/{{}, 128},
    /*sumVectors=*/{}, /*sumRows=*/{{}, 32}, /*partials=*/{}};

static constexpr InstructionInfo mma = {Instruction::MMA, 8, 4, 4};

static constexpr AtomInfo atoms[] = {
    {AtomKind::IntegerDot, fp4Vector, std::nullopt, getDotLayout(32, 1)},
    {AtomKind::HalfDot, fp4Vector, std::nullopt, getDotLayout(32, 1)},
    {AtomKind::FloatDot, anyVector, std::nullopt, getDotLayout(32, 4)},
    {AtomKind::SimdDot, anyVector, std::nullopt, getDotLayout(128, 16)},
    {AtomKind::MMA, narrowVector, mma, mmaLayout},
    {AtomKind::MMADot, narrowVector, mma, getDiagonalLayout(1)},
    {AtomKind::MFMA, narrowVector, InstructionInfo{Instruction::MFMA, 4, 4, 4},
     mfmaLayout},
    {AtomKind::ScaledMFMA, mxfp4Vector,
     InstructionInfo{Instruction::ScaledMFMA, 32, 32, 4, /*isScaled=*/true,
                     /*subgroups=*/1, /*scaledElements=*/32},
     mfmaLayout},
    {AtomKind::WGMMA, narrowVector,
     InstructionInfo{Instruction::WGMMA, 8, 0, 4, /*isScaled=*/false,
                     /*subgroups=*/4},
     mmaLayout},
    {AtomKind::SimdOuter, anyVector, std::nullopt, panelLayout,
     /*usesPanels=*/true},
    {AtomKind::ScaledMMA, fp4Vector,
     InstructionInfo{Instruction::ScaledMMA, 32, 16, 4, /*isScaled=*/true,
                     /*subgroups=*/1, /*scaledElements=*/64},
     withSharedScales(mmaLayout, 8)},
    {AtomKind::WMMA, narrowVector,
     InstructionInfo{Instruction::WMMA, 16, 16, 8}, wmmaLayout},
    {AtomKind::ScaledWMMA, fp4Vector,
     InstructionInfo{Instruction::ScaledWMMA, 64, 64, 8, /*isScaled=*/true,
                     /*subgroups=*/1, /*scaledElements=*/128},
     withSharedScales(wmmaLayout, 32)},
};
static_assert(std::size(atoms) == getMaxEnumValForAtomKind() + 1,
              "each atom needs an entry");

ArrayRef<AtomInfo> fp4::getAtoms() { return atoms; }

const AtomInfo &fp4::describe(AtomKind kind) {
  return *llvm::find_if(
      atoms, [&](const AtomInfo &atom) { return atom.kind == kind; });
}

InstructionInfo fp4::describe(Instruction instruction) {
  for (const AtomInfo &atom : atoms)
    if (atom.instruction && atom.instruction->name == instruction)
      return *atom.instruction;
  llvm_unreachable("no atom has the instruction");
}

AtomAttr fp4::getAtom(MLIRContext *context, AtomKind kind, int64_t lanes) {
  const AtomInfo &info = describe(kind);
  return AtomAttr::get(context, kind, info.layout.rows.getLanes(),
                       info.instruction ? info.layout.k.getLanes() : lanes);
}

LogicalResult AtomAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               AtomKind kind, int64_t rowLanes,
                               int64_t kLanes) {
  for (int64_t lanes : {rowLanes, kLanes})
    if (lanes < 1 || lanes > 64 || !llvm::isPowerOf2_64(lanes))
      return emitError() << "expected a power of two of lanes, at most 64, "
                         << "found " << lanes;
  if (kind == AtomKind::MMADot) {
    if (rowLanes <= maxDiagonalRowLanes && rowLanes * kLanes == 32)
      return success();
    return emitError()
           << "expected lanes = 1 x 32, 2 x 16 or 4 x 8 for mma_dot, found "
           << rowLanes << " x " << kLanes;
  }
  const AtomInfo &info = describe(kind);
  int64_t rows = info.layout.rows.getLanes(), k = info.layout.k.getLanes();
  if ((!info.instruction && !info.usesPanels) ||
      (rowLanes == rows && kLanes == k))
    return success();
  return emitError() << "expected lanes = " << rows << " x " << k << " for "
                     << stringifyAtomKind(kind) << ", found " << rowLanes
                     << " x " << kLanes;
}

AtomLayout AtomAttr::getLayout() const {
  if (getKind() == AtomKind::MMADot)
    return getDiagonalLayout(getRowLanes());
  const AtomInfo &info = describe(getKind());
  AtomLayout layout = info.layout;
  if (info.instruction)
    return layout;
  LaneDigit row{getRowLanes(), getKLanes()}, k{getKLanes(), 1};
  layout.rows = layout.sumRows = {row, layout.rows.run};
  layout.k = {k, layout.k.run};
  layout.partials = {k, layout.partials.run};
  return layout;
}
