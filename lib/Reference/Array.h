//===- Array.h - A tensor in host memory ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_REFERENCE_ARRAY_H
#define FP4_LIB_REFERENCE_ARRAY_H

#include "fp4-c/Compiler.h"
#include "mlir/IR/Types.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::fp4 {

/// How the elements of one MLIR type are stored and named in `.npy` files.
struct ElementFormat {
  /// Null for a type that tools cannot pass.
  static const ElementFormat *find(StringRef name);

  bool isFP4() const { return bits == 4; }
  int64_t getStorageBytes() const { return (bits + 7) / 8; }

  StringLiteral name;
  /// NumPy's kind and size, such as "f4", and its name.
  StringLiteral code, numpyName;
  int64_t bits;
};

/// Contiguous elements; FP4 is packed, and its last extent counts bytes.
struct Array {
  const ElementFormat *format = nullptr;
  SmallVector<int64_t> shape;
  std::vector<char> bytes;

  /// Zeros, or an error if they would not fit in memory.
  static llvm::Expected<Array> create(const ElementFormat &format,
                                      ArrayRef<int64_t> shape);

  SmallVector<int64_t> getLogicalShape() const;
  /// The bits of the element at `index`, counting FP4 elements singly.
  uint64_t getBits(int64_t index) const;
  fp4_buffer asBuffer(void *data) const;
};

/// Reads a `.npy` file, of any version and order, that must hold `type`.
llvm::Expected<Array> readNpy(StringRef path, const fp4_type &type);
llvm::Error writeNpy(StringRef path, const Array &array);

/// A shape as NumPy prints it, with `?` for a negative extent.
std::string formatShape(ArrayRef<int64_t> shape);

} // namespace mlir::fp4

#endif // FP4_LIB_REFERENCE_ARRAY_H
