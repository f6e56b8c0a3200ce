//===- Compiler.cpp - The C API -------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4-c/Compiler.h"

#include "Compiler/CompiledModule.h"
#include "Compiler/Screening.h"
#include "Compiler/Source.h"
#include "Compiler/Target.h"
#include "Internal.h"
#include "Runtime/Device.h"
#include "Runtime/ForkGuard.h"

using namespace mlir;
using namespace mlir::fp4;

static CompiledModule *unwrap(fp4_module *module) {
  return reinterpret_cast<CompiledModule *>(module);
}

static const CompiledModule *unwrap(const fp4_module *module) {
  return reinterpret_cast<const CompiledModule *>(module);
}

static fp4_status fail(llvm::Error error) {
  return runtime::fail(FP4_COMPILE_ERROR, llvm::toString(std::move(error)));
}

fp4_status fp4::compileScreened(StringRef text, StringRef name,
                                const char *target, fp4_module **module,
                                bool relaxed) {
  runtime::ForkGuard guard;
  Target found;
  if (fp4_status status = findTarget(target, found))
    return status;
  auto parsed = Source::parse(text, name);
  if (!parsed)
    return fail(parsed.takeError());
  auto compiled = CompiledModule::compile(**parsed, *found.chip,
                                          found.multiprocessors, relaxed);
  if (!compiled)
    return fail(compiled.takeError());
  *module = reinterpret_cast<fp4_module *>(compiled->release());
  return FP4_SUCCESS;
}

fp4_status fp4_compile(const char *source, size_t size, const char *name,
                       const char *target, fp4_module **module) {
  if (!module || (!source && size != 0))
    return runtime::fail(FP4_INVALID_ARGUMENT,
                         "expected a source and a module, found null");
  *module = nullptr;
  name = name ? name : "<source>";
  llvm::Expected<std::string> text = screenInHelper({source, size}, name);
  return text ? compileScreened(*text, name, target, module)
              : fail(text.takeError());
}

void fp4_module_destroy(fp4_module *module) {
  runtime::ForkGuard guard;
  delete unwrap(module);
}

const char *fp4_module_target(const fp4_module *module) {
  return unwrap(module)->getChip().name.data();
}

const fp4_function *fp4_module_function(const fp4_module *module,
                                        size_t index) {
  const std::deque<Signature> &signatures = unwrap(module)->getSignatures();
  return index < signatures.size() ? &signatures[index].get() : nullptr;
}

static fp4_status getEntry(fp4_module *module, const char *name, bool simulate,
                           fp4_entry *entry) {
  runtime::ForkGuard guard;
  llvm::Expected<fp4_entry> found = unwrap(module)->getEntry(name, simulate);
  if (!found)
    return fail(found.takeError());
  *entry = *found;
  return FP4_SUCCESS;
}

fp4_status fp4_module_entry(fp4_module *module, const char *name,
                            fp4_entry *entry) {
  return getEntry(module, name, /*simulate=*/false, entry);
}

fp4_status fp4_module_simulated_entry(fp4_module *module, const char *name,
                                      fp4_entry *entry) {
  return getEntry(module, name, /*simulate=*/true, entry);
}

fp4_status fp4_module_emit(fp4_module *module, fp4_artifact artifact,
                           const char **data, size_t *size) {
  runtime::ForkGuard guard;
  llvm::Expected<StringRef> bytes = unwrap(module)->getArtifact(artifact);
  if (!bytes)
    return fail(bytes.takeError());
  *data = bytes->data();
  *size = bytes->size();
  return FP4_SUCCESS;
}
