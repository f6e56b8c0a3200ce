//===- Isolation.h - Work that may crash ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_ISOLATION_H
#define FP4_LIB_COMPILER_ISOLATION_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>
#include <string>

namespace mlir::fp4 {

/// Runs `work` in a copy of this process, with bounds on its time and memory
/// that grow with `inputBytes`. Gives nothing if the copy did not finish.
std::optional<std::string> runIsolated(size_t inputBytes,
                                       llvm::function_ref<std::string()> work);

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_ISOLATION_H
