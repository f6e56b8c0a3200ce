//===- Embed.h - Kernels inside the launching code --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_BACKEND_EMBED_H
#define FP4_LIB_BACKEND_EMBED_H

#include "Codegen.h"
#include "Runtime/ABI.h"
#include "Target/Chip.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace mlir::fp4 {

runtime::Platform getPlatform(Backend backend);

/// Defines in `host` the `runtime::Program` of the kernels `names`, with
/// `image` as their code.
llvm::GlobalVariable *embedImage(llvm::Module &host, const Chip &chip,
                                 ArrayRef<std::string> names, StringRef image);

/// The same with the PTX of `kernels`. As text a constant would take four times
/// its size, so `host` holds the large ones, for the runtime to copy once.
llvm::Expected<llvm::GlobalVariable *>
embedPTX(llvm::Module &host, const Chip &chip, ArrayRef<std::string> names,
         const llvm::Module &kernels, const Codegen &codegen);

/// The same for kernels that run on the host, which are linked into it.
llvm::Expected<llvm::GlobalVariable *>
embedHostKernels(llvm::Module &host, const Chip &chip,
                 ArrayRef<std::string> names,
                 std::unique_ptr<llvm::Module> kernels);

/// Defines the entry `name`, which calls the first of `versions` whose chip the
/// call's device runs. They become private.
void defineEntry(const Twine &name, ArrayRef<llvm::Function *> versions,
                 ArrayRef<const Chip *> chips);

/// A `runtime::HostKernel` that calls `kernel`. If `takesWorkgroup`, that is
/// its last argument.
llvm::Function *wrapKernel(llvm::Function &kernel, bool takesWorkgroup);

} // namespace mlir::fp4

#endif // FP4_LIB_BACKEND_EMBED_H
