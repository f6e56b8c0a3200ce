//===- ObjectFile.h - One object for several targets ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_OBJECTFILE_H
#define FP4_LIB_COMPILER_OBJECTFILE_H

#include "CompiledModule.h"

namespace mlir::fp4 {

struct ObjectFile {
  std::string code, header;
};

/// Links `modules`, which are one source compiled for several GPUs, or for one
/// target of any kind. Each call takes the newest that its device runs. The
/// launching code is for the CPU `host`, and `prefix` starts each entry's
/// symbol.
llvm::Expected<ObjectFile> linkObjectFile(ArrayRef<CompiledModule *> modules,
                                          const Chip &host, StringRef prefix);

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_OBJECTFILE_H
