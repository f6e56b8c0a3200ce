//===- Nibble.h - Codes that are unpacked from bytes ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_NIBBLE_H
#define FP4_LIB_DIALECT_RAISE_NIBBLE_H

#include "Element.h"

#include <map>

namespace mlir::fp4::raising {

/// Integer arithmetic on one byte and the loops. However it is spelled, running
/// it on all 256 bytes shows which nibble it picks.
class NibbleSelector {
public:
  static llvm::Expected<NibbleSelector> trace(const Element &code);

  const Element &getByte() const { return *byte; }
  /// All that it takes from the loops.
  ArrayRef<AffineExpr> getIndices() const { return indices; }
  /// 0 for the low nibble and 1 for the high one, in this iteration.
  std::optional<int64_t> getNibble(ArrayRef<int64_t> loops);

private:
  /// Computes `value` from earlier nodes. Without any, it is the byte, a
  /// constant or `indices[index]`.
  struct Node {
    Value value;
    SmallVector<unsigned> operands;
    std::optional<unsigned> index;
    bool isByte = false;
  };

  llvm::Expected<unsigned> add(const Element &start);
  unsigned addIndex(Value value, AffineExpr index);
  std::optional<APInt> run(unsigned byteValue,
                           ArrayRef<int64_t> indexValues) const;

  std::optional<Element> byte;
  SmallVector<AffineExpr> indices;
  SmallVector<Node, 0> nodes;
  unsigned steps = 0;
  std::map<SmallVector<int64_t>, std::optional<int64_t>> known;
};

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_NIBBLE_H
