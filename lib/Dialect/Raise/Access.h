//===- Access.h - How a reduction's loops run through a tensor --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_ACCESS_H
#define FP4_LIB_DIALECT_RAISE_ACCESS_H

#include "Term.h"

namespace mlir::fp4::raising {

/// The iterations of the summed loops. Indices are affine but for divisions by
/// constants, so they repeat their steps: two periods prove a dynamic loop.
struct Samples {
  static llvm::Expected<Samples> get(const LoopNest &loops,
                                     ArrayRef<Factor> factors);

  /// Visits each loop's index in each iteration.
  void forEach(function_ref<void(ArrayRef<int64_t>)> visit) const;

  /// 1 for a parallel loop.
  SmallVector<int64_t> extents;
  bool isDynamic = false;
};

/// A dimension of a tensor, as if reshaped to have one for each loop.
struct Axis {
  unsigned loop;
  int64_t extent;
};

struct Access {
  /// Fails unless the parallel loops and K run through all of `element`'s
  /// tensor, as the digits of its index.
  static llvm::Expected<Access> get(const Element &element, StringRef name,
                                    const LoopNest &loops,
                                    const Samples &samples);

  int64_t getExtent(unsigned loop) const;

  Value tensor;
  /// The slowest first.
  SmallVector<Axis> axes;
  /// The position along K in each sample.
  SmallVector<int64_t> positions;
};

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_ACCESS_H
