//===- Signature.h - A function as its callers see it -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_SIGNATURE_H
#define FP4_LIB_COMPILER_SIGNATURE_H

#include "fp4-c/Compiler.h"
#include "mlir/IR/BuiltinTypes.h"

#include <deque>

namespace mlir::fp4 {

/// Owns an `fp4_function`, and so stays in place.
class Signature {
public:
  Signature(StringRef name, FunctionType function);
  Signature(const Signature &) = delete;
  Signature &operator=(const Signature &) = delete;

  const fp4_function &get() const { return description; }

private:
  std::deque<std::string> texts;
  SmallVector<fp4_type> types;
  fp4_function description{};
};

/// `type` as in the IR.
std::string toString(const fp4_type &type);

/// A C header that declares the entries of `signatures`.
std::string writeHeader(const std::deque<Signature> &signatures,
                        StringRef target, StringRef prefix = "");

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_SIGNATURE_H
