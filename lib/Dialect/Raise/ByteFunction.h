//===- ByteFunction.h - Values that one byte decides ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_BYTEFUNCTION_H
#define FP4_LIB_DIALECT_RAISE_BYTEFUNCTION_H

#include "Dialect/Utils/Constants.h"
#include "LoopNest.h"

#include <map>

namespace mlir::fp4::raising {

/// A number that depends only on one byte of a tensor and on the loops. However
/// it is spelled, its values for all 256 bytes show whether it is a code or a
/// scale.
class ByteFunction {
public:
  /// The value for each byte. It is infinite where it is undefined.
  using Values = std::array<double, 256>;

  static llvm::Expected<ByteFunction> trace(const Element &root,
                                            const LoopNest &loops);

  const Element &getByte() const { return *byte; }
  /// All that it takes from the loops.
  ArrayRef<AffineExpr> getIndices() const { return indices; }
  /// Its values in one iteration.
  const Values &tabulate(ArrayRef<int64_t> loops);

private:
  struct Node {
    enum class Kind : uint8_t {
      Undefined,
      Byte,
      Constant,
      /// The value of `indices[index]`.
      Index,
      /// The op that defines `value`, on the operands.
      Op,
      /// The element of `table` at the operands.
      Lookup,
      /// The first operand where all but the first two are zero, and else the
      /// second. A concatenation or an insertion makes it.
      Choice,
    };

    Kind kind;
    Value value = {};
    SmallVector<unsigned> operands = {};
    APInt constant = APInt();
    unsigned index = 0;
    std::optional<ConstantElements> table = std::nullopt;
  };

  /// Each of these returns the number of a new node.
  unsigned append(Node node);
  unsigned addIndex(AffineExpr index, Value value = {});
  llvm::Expected<unsigned> add(const Element &start);
  llvm::Expected<unsigned> addByte(const Element &element);
  llvm::Expected<unsigned> addOperands(Node node, const Element &element,
                                       unsigned first);
  llvm::Expected<unsigned> addConcat(const Element &element);
  llvm::Expected<unsigned> addInsertion(const Element &element);

  std::optional<APInt> run(const Node &node, unsigned byteValue,
                           ArrayRef<int64_t> indexValues,
                           ArrayRef<std::optional<APInt>> earlier) const;

  /// Only while tracing.
  const LoopNest *nest = nullptr;
  unsigned steps = 0;

  Type type;
  std::optional<Element> byte;
  SmallVector<AffineExpr> indices;
  SmallVector<Node, 0> nodes;
  /// The tables so far, by the values of `indices`.
  std::map<SmallVector<int64_t>, Values> known;
};

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_BYTEFUNCTION_H
