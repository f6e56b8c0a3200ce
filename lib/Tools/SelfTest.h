//===- SelfTest.h - Checks each atom on a device ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TOOLS_SELFTEST_H
#define FP4_LIB_TOOLS_SELFTEST_H

#include "Compiler/Target.h"
#include "Runtime/Device.h"
#include "llvm/Support/Error.h"

namespace mlir::fp4 {

struct SelfTestOptions {
  /// As `fp4_compile` takes it, and what that resolves to.
  const char *targetName;
  Target target;
  bool simulate;
};

/// Compares each atom of the target, and its default schedules, with the
/// reference. Prints a table in Markdown, and fails if any case does.
llvm::Error runSelfTest(const SelfTestOptions &options,
                        runtime::Device &device);

} // namespace mlir::fp4

#endif // FP4_LIB_TOOLS_SELFTEST_H
