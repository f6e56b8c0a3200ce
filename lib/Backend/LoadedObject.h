//===- LoadedObject.h - Compiled functions, in this process -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_BACKEND_LOADEDOBJECT_H
#define FP4_LIB_BACKEND_LOADEDOBJECT_H

#include "JIT.h"
#include "Runtime/Device.h"

namespace mlir::fp4 {

/// Launching code and its kernels, bound to the runtime.
class LoadedObject {
public:
  /// A `simulator` runs the kernels in place of those in `object`.
  static llvm::Expected<std::unique_ptr<LoadedObject>>
  load(llvm::StringRef object,
       std::unique_ptr<runtime::Device> simulator = nullptr);
  ~LoadedObject();

  llvm::Expected<fp4_entry> getEntry(llvm::StringRef function);

private:
  LoadedObject() = default;

  /// Null if the object is for another architecture.
  std::unique_ptr<JIT> code;
  runtime::Program *program = nullptr;
  std::unique_ptr<runtime::Device> simulator;
};

} // namespace mlir::fp4

#endif // FP4_LIB_BACKEND_LOADEDOBJECT_H
