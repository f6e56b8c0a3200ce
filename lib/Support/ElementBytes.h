//===- ElementBytes.h - The size of an element ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_SUPPORT_ELEMENTBYTES_H
#define FP4_LIB_SUPPORT_ELEMENTBYTES_H

#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp4 {

/// Bytes of one element of `type`, at least 1.
inline int64_t getElementBytes(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? 8 : (element.getIntOrFloatBitWidth() + 7) / 8;
}

} // namespace mlir::fp4

#endif // FP4_LIB_SUPPORT_ELEMENTBYTES_H
