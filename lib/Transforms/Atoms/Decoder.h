//===- Decoder.h - FP4 codes to scaled 16-bit floats ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A code times its scale has at most 6 significant bits, so it is exact in
// bf16, and in f16 for NVFP4. A matrix unit multiplies those and adds in f32.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_ATOMS_DECODER_H
#define FP4_LIB_TRANSFORMS_ATOMS_DECODER_H

#include "Dialect/IR/Format.h"
#include "Support/BitBuilder.h"
#include "Target/Chip.h"

namespace mlir::fp4 {

/// The eight elements of a word, as four pairs.
using Pairs = std::array<Value, 4>;

/// Decoding leaves each code times 2^-bias. This says how that factor is
/// undone.
struct Scaling {
  /// The scaled elements stay too small by 2^shrink, and the sums are
  /// multiplied by that at the end.
  int shrink;
  /// Whether the rest of the factor is folded into the block's scale. That
  /// saves a multiplication for each pair, but a large scale may overflow.
  bool isFused;
  /// Whether the codes' signs are flipped, which the sums make up for too.
  bool negates = false;
};

class Decoder {
public:
  Decoder(BitBuilder &b, Formats formats, const Chip &chip);

  /// What the elements are decoded to.
  FloatType getType() const { return type; }
  /// Right for any scale, of a matrix or a vector.
  Scaling getGeneralScaling() const { return general; }
  /// The cheapest that is right for any scale of the matrix.
  Scaling getMatrixScaling() const;
  /// A cheaper one for MXFP4, and the highest code of a scale that it allows.
  std::pair<Scaling, int> getScalingForSmallScales() const;

  /// Word `word` of a chunk of codes, times its scale.
  Pairs decode(Value codes, Value scales, ArrayRef<int64_t> chunk, int64_t word,
               Scaling scaling);
  /// Pieces that add up to a word of a vector. The `scaling` is for FP4.
  SmallVector<Pairs, 2> decodeVector(Value vector, Value maybeScales,
                                     ArrayRef<int64_t> chunk, int64_t word,
                                     Scaling scaling);

  /// The fragment of the matrix for `half` of a word of each of a lane's
  /// `rows`.
  Value getFragment(ArrayRef<Pairs> rows, int64_t half);

private:
  /// Eight 16-bit elements from `first` on, paired as `decode` pairs codes.
  Pairs split(Value elements, int64_t first);
  Value getFactor(Value scales, int64_t word, int growth);
  Value placeBits(Value word, int64_t pair);
  Pairs decodeCodes(Value word);
  Pairs convertScaled(Value word, Value scale, bool isFirst);
  Pairs scaleInF32(Value word, Value scale);

  BitBuilder &b;
  const Chip &chip;
  bool isE4M3;
  int64_t vectorPieces;
  FloatType type;
  VectorType pairType;
  /// What the chip converts codes to, which keeps their order; or null.
  FloatType converted;
  /// The exponent that `decodeCodes` leaves to be made up for.
  int bias;
  Scaling general;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_ATOMS_DECODER_H
