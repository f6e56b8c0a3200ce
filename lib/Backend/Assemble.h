//===- Assemble.h - The last step to a GPU's binary -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_BACKEND_ASSEMBLE_H
#define FP4_LIB_BACKEND_ASSEMBLE_H

#include "Target/Chip.h"
#include "llvm/Support/Error.h"

namespace mlir::fp4 {

/// Runs the `ptxas` of `CUDA_HOME`, `CUDA_PATH`, `PATH` or /usr/local/cuda.
llvm::Expected<std::string> assemblePTX(StringRef ptx, const Chip &chip);

/// Links an AMD object into a code object, in this process.
llvm::Expected<std::string> linkCodeObject(StringRef object);

} // namespace mlir::fp4

#endif // FP4_LIB_BACKEND_ASSEMBLE_H
