//===- AtomTable.h - What there is to know about an atom --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_IR_ATOMTABLE_H
#define FP4_LIB_DIALECT_IR_ATOMTABLE_H

#include "Format.h"

namespace mlir::fp4 {

/// The elements that a lane passes to one instruction of a matrix unit.
struct InstructionInfo {
  Instruction name;
  int64_t matrixElements;
  /// 0 if the instruction reads its vectors in shared memory. It then takes any
  /// multiple of `sums`.
  int64_t vectorElements;
  int64_t sums;
  /// Whether it takes FP4 codes and scales, and not 16-bit elements.
  bool isScaled = false;
  /// Consecutive subgroups that run it together.
  int64_t subgroups = 1;
  /// The elements of one row, or of one vector, whose scales a lane passes.
  int64_t scaledElements = 0;
};

/// Some formats, with the words that name a vector in one of them.
struct FormatSet {
  constexpr FormatSet(std::initializer_list<Format> formats, const char *words)
      : words(words) {
    for (Format format : formats)
      bits |= 1U << static_cast<unsigned>(format);
  }
  bool contains(Format format) const {
    return (bits >> static_cast<unsigned>(format) & 1) != 0;
  }

  const char *words;
  unsigned bits = 0;
};

struct AtomInfo {
  bool readsSharedMemory() const {
    return instruction && instruction->vectorElements == 0;
  }

  AtomKind kind;
  FormatSet vectors;
  /// A dot has none: it has a portable form, so it runs on every chip.
  std::optional<InstructionInfo> instruction;
  /// A dot's lanes are left out, since its attribute arranges them.
  AtomLayout layout;
  /// Whether loops decode a step into memory and multiply it there, in place of
  /// unrolled code on registers.
  bool usesPanels = false;
};

/// `mma_dot` has eight sums on its diagonal, and at least two for each row.
inline constexpr int64_t maxDiagonalRowLanes = 4;

ArrayRef<AtomInfo> getAtoms();
const AtomInfo &describe(AtomKind kind);
InstructionInfo describe(Instruction instruction);

/// The atom of `kind` on `lanes` lanes. A dot puts them all along K.
AtomAttr getAtom(MLIRContext *context, AtomKind kind, int64_t lanes);

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_IR_ATOMTABLE_H
