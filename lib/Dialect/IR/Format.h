//===- Format.h - The formats of operands -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_IR_FORMAT_H
#define FP4_LIB_DIALECT_IR_FORMAT_H

#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4 {

/// A matrix has one of the first two, and a vector any.
enum class Format : uint8_t { NVFP4, MXFP4, F16, BF16, F32 };

struct FormatInfo {
  StringRef name;
  int64_t elementBits;
  /// Elements that share a scale of one byte, or 0 without scales.
  int64_t blockSize;

  bool isScaled() const { return blockSize != 0; }
};

inline FormatInfo describe(Format format) {
  switch (format) {
  case Format::NVFP4:
    return {"NVFP4", 4, 16};
  case Format::MXFP4:
    return {"MXFP4", 4, 32};
  case Format::F16:
    return {"f16", 16, 0};
  case Format::BF16:
    return {"bf16", 16, 0};
  case Format::F32:
    return {"f32", 32, 0};
  }
  llvm_unreachable("unknown format");
}

/// The format of a product's matrix and of its vector.
struct Formats {
  /// Reads them off a product or a contraction, whose types have been verified.
  template <typename OpT>
  static Formats of(OpT op) {
    Format matrix =
        isa<Float8E4M3FNType>(getElementTypeOrSelf(op.getMatrixScales()))
            ? Format::NVFP4
            : Format::MXFP4;
    Type vector = getElementTypeOrSelf(op.getVector());
    return {matrix, vector.isF16()    ? Format::F16
                    : vector.isBF16() ? Format::BF16
                    : vector.isF32()  ? Format::F32
                                      : matrix};
  }

  bool hasScaledVector() const { return describe(vector).isScaled(); }
  /// MXFP4's scales need the range of bf16, so a matrix unit takes an f16
  /// vector as two bf16 pieces.
  int64_t getVectorPieces() const {
    return matrix == Format::MXFP4 && vector == Format::F16 ? 2 : 1;
  }
  /// The elements of the vectors' image. A code times its scale is exact in
  /// bf16.
  FloatType getImageType(Builder &b) const {
    return vector == Format::F16 && getVectorPieces() == 1 ? b.getF16Type()
                                                           : b.getBF16Type();
  }

  Format matrix, vector;
};

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_IR_FORMAT_H
