//===- Constants.h - The elements of constant tensors -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_UTILS_CONSTANTS_H
#define FP4_LIB_DIALECT_UTILS_CONSTANTS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Value.h"

namespace mlir::fp4 {

/// The elements of a constant, whether `dense` or `dense_resource`. Each takes
/// whole bytes, so FP4 has a byte an element.
class ConstantElements {
public:
  /// Fails for other values, and for a resource whose data was elided.
  static std::optional<ConstantElements> get(Value tensor);
  static std::optional<ConstantElements> get(Attribute attribute);

  ShapedType getType() const { return type; }
  size_t getElementBytes() const;
  bool isSplat() const { return bytes.size() == getElementBytes(); }
  /// One element for a splat, and else all of them in row-major order.
  ArrayRef<char> getBytes() const { return bytes; }
  /// The bits of the element at a row-major position.
  APInt operator[](int64_t position) const;

private:
  ConstantElements(ShapedType type, ArrayRef<char> bytes)
      : type(type), bytes(bytes) {}

  ShapedType type;
  ArrayRef<char> bytes;
};

} // namespace mlir::fp4

#endif // FP4_LIB_DIALECT_UTILS_CONSTANTS_H
