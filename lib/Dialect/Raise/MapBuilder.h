//===- MapBuilder.h - Generics over the loops of a reduction ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_MAPBUILDER_H
#define FP4_LIB_DIALECT_RAISE_MAPBUILDER_H

#include "LoopNest.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::fp4::raising {

/// Builds a parallel `linalg.generic`, and gives it an input for each value
/// that its body reads. As a builder, it inserts into that body.
class MapBuilder : public ImplicitLocOpBuilder {
public:
  /// Dimension `d` of the result runs along `dims[d]`, one of the `loops`,
  /// or has extent 1 where that is a constant.
  MapBuilder(Location loc, const LoopNest &loops, ArrayRef<AffineExpr> dims);

  /// The element of `tensor` at `indices`, which are in terms of the result's
  /// dimensions.
  Value read(Value tensor, ArrayRef<AffineExpr> indices);
  /// The same for any indices, and for a tensor that may be longer than they
  /// run.
  Value extract(Value tensor, ArrayRef<AffineExpr> indices, Value pick = {});
  /// Reads `element`, which is stored or a constant.
  Value emit(const Element &element);
  /// Repeats the ops that give an element which `LoopNest::isSame` takes.
  Value compute(const Element &start);
  /// The dimension of the result that runs along `loop`.
  AffineExpr getDim(unsigned loop) const { return dimOfLoop[loop]; }
  /// Extends or rounds a float to `type`.
  Value convert(Value value, Type type);

  /// Creates the generic with `b`. Each element of the result is `value`.
  Value finish(OpBuilder &b, Value value, ArrayRef<OpFoldResult> sizes);

private:
  Value getIndex(AffineExpr index, Value pick = {});

  const LoopNest &loops;
  unsigned rank;
  SmallVector<AffineExpr> dimOfLoop;
  Block body;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
};

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_MAPBUILDER_H
