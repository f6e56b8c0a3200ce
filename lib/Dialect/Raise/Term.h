//===- Term.h - The factors of what a reduction adds ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_TERM_H
#define FP4_LIB_DIALECT_RAISE_TERM_H

#include "ByteFunction.h"

namespace mlir::fp4::raising {

struct Factor {
  /// `Scale` is any number of 8 bits. It may yet turn out to be the vector.
  enum class Kind : uint8_t { Code, Scale, Float };

  /// For a code in a byte: 0 for the low nibble and 1 for the high one, in one
  /// iteration. Fails if it is neither there.
  std::optional<int64_t> getNibble(ArrayRef<int64_t> loops);

  Kind kind;
  /// Stored, or a constant. For a code or a scale it may be a byte.
  Element source;
  /// Of the number that `source` holds.
  Type type;
  /// For a code in a byte.
  std::optional<ByteFunction> unpacking = std::nullopt;
  /// A power of two that multiplies it, as in a table of doubled codes.
  double gain = 1;
  bool divides = false;
  /// Why it is taken as it is stored, and not as the ops that made it.
  std::string obstacle = {};
};

using Term = SmallVector<Factor, 0>;

/// The factors of what `op` adds to its output in each iteration, of which one
/// at least is a code. Unless `relaxed`, multiplying them in f32 must round no
/// less than `op` did.
llvm::Expected<Term> traceTerm(linalg::LinalgOp op, const LoopNest &loops,
                               bool relaxed);

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_TERM_H
