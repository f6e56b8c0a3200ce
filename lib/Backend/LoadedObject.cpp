//===- LoadedObject.cpp - Compiled functions, in this process -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoadedObject.h"

#include "Conversion/Passes.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir::fp4;
using namespace mlir::fp4::runtime;
using llvm::Error;
using llvm::Expected;

static llvm::Triple::ArchType getHostArchitecture() {
  return llvm::Triple(llvm::sys::getProcessTriple()).getArch();
}

/// Stands in for every entry of an object that this machine cannot link.
static fp4_status refuseForeignCode(fp4_buffer *, const fp4_call_options *) {
  return fail(FP4_DEVICE_ERROR,
              "expected a target for this machine's architecture, " +
                  llvm::Triple::getArchTypeName(getHostArchitecture()).str() +
                  ", found one for another; use 'cpu', or emit an object");
}

LoadedObject::~LoadedObject() {
  if (program)
    delete program->loaded.load();
}

Expected<std::unique_ptr<LoadedObject>>
LoadedObject::load(llvm::StringRef object, std::unique_ptr<Device> simulator) {
  std::unique_ptr<LoadedObject> loaded(new LoadedObject);
  auto file = llvm::object::ObjectFile::createObjectFile({object, "object"});
  if (!file)
    return file.takeError();
  if ((*file)->getArch() != getHostArchitecture())
    return loaded;
#define FP4_SYMBOL(name) JIT::Symbol(#name, reinterpret_cast<void *>(name))
  if (Error error =
          JIT::load(object,
                    {FP4_SYMBOL(fp4rt_allocate), FP4_SYMBOL(fp4rt_begin),
                     FP4_SYMBOL(fp4rt_bind), FP4_SYMBOL(fp4rt_check),
                     FP4_SYMBOL(fp4rt_end), FP4_SYMBOL(fp4rt_launch),
                     FP4_SYMBOL(fp4rt_result_size)})
              .moveInto(loaded->code))
    return error;
#undef FP4_SYMBOL
  if (Error error = loaded->code->lookup<Program *>(programSymbol)
                        .moveInto(loaded->program))
    return error;
  if (simulator) {
    loaded->program->platform = Platform::Simulator;
    loaded->program->image = simulator.get();
    loaded->simulator = std::move(simulator);
  }
  return loaded;
}

Expected<fp4_entry> LoadedObject::getEntry(llvm::StringRef function) {
  if (!code)
    return &refuseForeignCode;
  return code->lookup<fp4_entry>(getEntrySymbol(function));
}
