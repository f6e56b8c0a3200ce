//===- JIT.cpp - An object file, in this process --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "JIT.h"

#include "Codegen.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace llvm;
using mlir::fp4::JIT;

JIT::JIT() = default;
JIT::~JIT() = default;

Expected<std::unique_ptr<JIT>> JIT::load(StringRef object,
                                         ArrayRef<Symbol> symbols,
                                         ArrayRef<const char *> libraries) {
  initializeBackends();
  std::unique_ptr<JIT> loaded(new JIT);
  if (Error error = orc::LLJITBuilder()
                        .setPlatformSetUp(orc::setUpInactivePlatform)
                        .create()
                        .moveInto(loaded->jit))
    return error;
  orc::LLJIT &jit = *loaded->jit;
  orc::SymbolMap definitions;
  for (auto [name, address] : symbols)
    definitions[jit.mangleAndIntern(name)] = {
        orc::ExecutorAddr::fromPtr(address), JITSymbolFlags::Exported};
  if (Error error = jit.getMainJITDylib().define(
          orc::absoluteSymbols(std::move(definitions))))
    return error;
  for (const char *name : libraries) {
    Expected<orc::JITDylib &> library = jit.loadPlatformDynamicLibrary(name);
    if (!library)
      return library.takeError();
    jit.getMainJITDylib().addToLinkOrder(*library);
  }
  if (Error error = jit.addObjectFile(MemoryBuffer::getMemBufferCopy(object)))
    return error;
  return loaded;
}

Expected<void *> JIT::lookupAddress(StringRef name) {
  Expected<orc::ExecutorAddr> address = jit->lookup(name);
  if (!address)
    return address.takeError();
  return address->toPtr<void *>();
}
