//===- Internal.h - The C API's private entry -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CAPI_INTERNAL_H
#define FP4_LIB_CAPI_INTERNAL_H

#include "fp4-c/Compiler.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::fp4 {

/// `fp4_compile`, for text that we generated or have screened.
fp4_status compileScreened(llvm::StringRef text, llvm::StringRef name,
                           const char *target, fp4_module **module,
                           bool relaxed = false);

} // namespace mlir::fp4

#endif // FP4_LIB_CAPI_INTERNAL_H
