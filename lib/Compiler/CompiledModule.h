//===- CompiledModule.h - One source, compiled for one chip -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_COMPILEDMODULE_H
#define FP4_LIB_COMPILER_COMPILEDMODULE_H

#include "Backend/Codegen.h"
#include "Backend/LoadedObject.h"
#include "Signature.h"
#include "Simulator/Simulator.h"
#include "Updates.h"
#include "llvm/IR/LLVMContext.h"

#include <map>
#include <mutex>

namespace mlir::fp4 {

class Source;

class CompiledModule {
public:
  /// `multiprocessors` may be 0, for the chip's usual number.
  static llvm::Expected<std::unique_ptr<CompiledModule>>
  compile(Source &source, const Chip &chip, unsigned multiprocessors,
          bool relaxed);

  const Chip &getChip() const { return chip; }
  const std::deque<Signature> &getSignatures() const { return signatures; }
  const Updates &getUpdates() const { return updates; }

  /// The result lives as long as this module.
  llvm::Expected<StringRef> getArtifact(fp4_artifact artifact);
  llvm::Expected<fp4_entry> getEntry(StringRef function, bool simulate);
  /// What `LoadedObject::load` takes, in any process with this same library.
  llvm::Expected<std::string> buildLoadableObject();

  /// The entries and their kernels, for `launcher` to emit. It lives in this
  /// module's context.
  llvm::Expected<std::unique_ptr<llvm::Module>>
  buildHostModule(const Codegen &launcher);

private:
  CompiledModule(const Chip &chip, Codegen codegen);

  llvm::Expected<std::string> build(fp4_artifact artifact);
  /// Objects differ in what stands for the kernels, and in who may see them.
  enum class ObjectKind : uint8_t { Linked, Loaded, Simulated };
  llvm::Error checkEmittable() const;
  llvm::Expected<std::unique_ptr<llvm::Module>>
  embedKernels(const Codegen &launcher, ObjectKind kind);
  llvm::Expected<std::string> buildObject(ObjectKind kind);

  llvm::Expected<std::unique_ptr<LoadedObject>> load(bool simulate);

  const Chip &chip;
  Codegen codegen;
  std::deque<Signature> signatures;
  Updates updates;
  std::vector<std::string> kernelNames;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> host, kernels;

  std::recursive_mutex mutex;
  std::map<fp4_artifact, std::string> artifacts;
  std::unique_ptr<LoadedObject> real, simulated;
  /// Nothing has checked that the back end can select these kernels.
  bool wasLoweredElsewhere = false;
};

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_COMPILEDMODULE_H
