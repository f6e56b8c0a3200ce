//===- SumTiles.h - A lane's sums, by instruction ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_ATOMS_SUMTILES_H
#define FP4_LIB_TRANSFORMS_ATOMS_SUMTILES_H

#include "Support/BitBuilder.h"
#include "fp4/Dialect/IR/AtomLayout.h"

namespace mlir::fp4 {

/// Regroups a lane's `vectors x rows x 1` sums as a matrix unit holds them.
/// Each instruction's fragment is a run of rows by a run of vectors, row by
/// row. A tile is the fragments of one run of rows, for all the vectors.
class SumTiles {
public:
  SumTiles(BitBuilder &b, Value partials, const AtomLayout &layout);

  int64_t countRowTiles() const { return type.getDimSize(1) / rowRun; }
  int64_t countVectorTiles() const { return type.getDimSize(0) / vectorRun; }

  /// The fragment of one instruction.
  Value &at(int64_t rowTile, int64_t vectorTile);
  /// The tiles, for an instruction that spans all vectors. Do not call `at`
  /// afterwards.
  MutableArrayRef<Value> getTiles();
  /// The sums in their first shape, times 2^growth.
  Value join(int growth = 0);

private:
  void group(int64_t fragments);

  BitBuilder &b;
  Value partials;
  VectorType type;
  int64_t rowRun, vectorRun;
  SmallVector<Value> groups;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_ATOMS_SUMTILES_H
