//===- LoadedObject.cpp - Compiled functions, in this process -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoadedObject.h"

#include "Conversion/Passes.h"

using namespace mlir::fp4;
using namespace mlir::fp4::runtime;
using llvm::Error;
using llvm::Expected;

LoadedObject::~LoadedObject() {
  if (program)
    delete program->loaded.load();
}

Expected<std::unique_ptr<LoadedObject>>
LoadedObject::load(llvm::StringRef object, std::unique_ptr<Device> simulator) {
  std::unique_ptr<LoadedObject> loaded(new LoadedObject);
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
  return code->lookup<fp4_entry>(getEntrySymbol(function));
}
