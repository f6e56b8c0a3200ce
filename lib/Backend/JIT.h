//===- JIT.h - An object file, in this process ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_BACKEND_JIT_H
#define FP4_LIB_BACKEND_JIT_H

#include "llvm/Support/Error.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::fp4 {

class JIT {
public:
  using Symbol = std::pair<llvm::StringRef, void *>;

  /// The object may refer to `symbols`, to `libraries` and to the C library.
  static llvm::Expected<std::unique_ptr<JIT>>
  load(llvm::StringRef object, llvm::ArrayRef<Symbol> symbols,
       llvm::ArrayRef<const char *> libraries = {});
  ~JIT();

  template <typename Pointer>
  llvm::Expected<Pointer> lookup(llvm::StringRef name) {
    llvm::Expected<void *> address = lookupAddress(name);
    if (!address)
      return address.takeError();
    return reinterpret_cast<Pointer>(*address);
  }

private:
  JIT();
  llvm::Expected<void *> lookupAddress(llvm::StringRef name);

  std::unique_ptr<llvm::orc::LLJIT> jit;
};

} // namespace mlir::fp4

#endif // FP4_LIB_BACKEND_JIT_H
