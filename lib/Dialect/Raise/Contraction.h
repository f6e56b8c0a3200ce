//===- Contraction.h - A reduction as a block-scaled product ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_RAISE_CONTRACTION_H
#define FP4_LIB_DIALECT_RAISE_CONTRACTION_H

#include "MapBuilder.h"
#include "Reshape.h"

namespace mlir::fp4::raising {

/// A factor that varies along K, and how the loops run through it.
struct Operand {
  explicit operator bool() const { return factor != nullptr; }

  Factor *factor = nullptr;
  Access access = {};
  /// For a factor of a vector of floats: its index along K, where the matrix's
  /// is `d0`.
  AffineExpr column = {};
};

/// The matrix or the vector.
struct Side {
  /// Its loops, without K and the pick.
  SmallVector<unsigned> loops;
  /// Codes and their scales.
  Operand codes, scales;
  /// Or else the factors whose product is a vector of floats.
  SmallVector<Operand, 1> floats;
};

/// The term's factors are sorted into a matrix, a vector, their scales and the
/// rest. The loops that each varies with then say which are L, N and M.
class Contraction {
public:
  explicit Contraction(linalg::LinalgOp op) : op(op) {}

  /// Fails with the reason why the op is no product. It changes no IR.
  llvm::Error analyze(bool relaxed);
  /// What replaces the op's result, after `analyze` has succeeded.
  Value build(OpBuilder &b);

private:
  bool variesAlongK(const Factor &factor) const {
    return !loops.getUsed(factor.source, loops.summed).empty();
  }
  llvm::Error analyzePick();
  llvm::Error explainMissingScales(const Factor &codes) const;
  llvm::Error sortFactors();
  llvm::Error checkOnce(const Operand &operand) const;
  llvm::Error analyzeCodes(Side &side);
  llvm::Error analyzeScales(Side &side);
  llvm::Error analyzeFloats();
  llvm::Error checkPairs(const Operand &operand) const;
  llvm::Error checkExtents();
  bool prefersSwap() const;
  llvm::Error sortLoops();

  OpFoldResult getSize(OpBuilder &b, unsigned loop);
  Value buildOverLoops(OpBuilder &b, const Dimensions &dimensions,
                       OpFoldResult k,
                       function_ref<Value(MapBuilder &)> getElement);
  Value buildVector(OpBuilder &b, Value matrixOperand);
  Value buildExperts(OpBuilder &b);
  Value buildEpilogue(OpBuilder &b, Value sum, double gain);

  linalg::LinalgOp op;
  LoopNest loops;
  Term term;
  Samples samples;

  Side matrix, vector;
  /// Factors that do not vary along K.
  SmallVector<Factor *> others;
  /// The expert that a gather picks, if any, and the loops that it varies with.
  const Element *pick = nullptr;
  SmallVector<unsigned> pickLoops;
  Access output;
  Dimensions matrixDimensions, vectorDimensions, outputDimensions,
      expertDimensions;
};

} // namespace mlir::fp4::raising

#endif // FP4_LIB_DIALECT_RAISE_CONTRACTION_H
