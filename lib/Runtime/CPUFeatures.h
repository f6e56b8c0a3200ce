//===- CPUFeatures.h - Whether this CPU runs a program ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_RUNTIME_CPUFEATURES_H
#define FP4_LIB_RUNTIME_CPUFEATURES_H

#include "fp4-c/Runtime.h"

#include <string_view>

namespace mlir::fp4::runtime {

/// Fails if this machine lacks instructions that code for `target` may hold.
/// `features` is in LLVM's form, as in "+avx2,-avx512f".
fp4_status checkCPUFeatures(std::string_view target, std::string_view features);

} // namespace mlir::fp4::runtime

#endif // FP4_LIB_RUNTIME_CPUFEATURES_H
