//===- Simulator.h - A GPU's kernels, on the CPU ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The simulator takes the LLVM IR that the GPU's back end would get, replaces
// each intrinsic and piece of inline assembly by a call to a model, checks each
// memory access, and runs every thread as a fiber.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_SIMULATOR_SIMULATOR_H
#define FP4_LIB_SIMULATOR_SIMULATOR_H

#include "Runtime/Device.h"
#include "Target/Chip.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace mlir::fp4 {

/// A device that runs the kernels `names` of `kernels`. It is an error if they
/// use an instruction that has no model, or that `chip` lacks.
llvm::Expected<std::unique_ptr<runtime::Device>>
createSimulator(const llvm::Module &kernels, const Chip &chip,
                ArrayRef<std::string> names);

} // namespace mlir::fp4

#endif // FP4_LIB_SIMULATOR_SIMULATOR_H
