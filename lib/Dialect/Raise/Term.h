//===- Term.h - What a reduction sums, as a list of factors -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_TERM_H
#define FP4_LIB_DIALECT_RAISE_TERM_H

#include "Nibble.h"

namespace mlir::fp4::raising {

struct Factor {
  enum class Kind : uint8_t { Code, Scale, Float };

  Kind kind;
  /// Stored, or a constant. For a code or a scale it may be a byte.
  Element source;
  /// Of the number that `source` holds.
  Type type;
  /// For a code in a byte.
  std::optional<NibbleSelector> selector = std::nullopt;
  bool divides = false;
};

using Term = SmallVector<Factor, 0>;

/// The factors of what `op` adds to its output in each iteration, of which one
/// at least is a code. Multiplying them in f32 must round no less than `op`
/// did.
llvm::Expected<Term> traceTerm(linalg::LinalgOp op);

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_TERM_H
