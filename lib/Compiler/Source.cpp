//===- Source.cpp - Parsed IR and its diagnostics -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Source.h"

#include "Dialect/Raise/Raise.h"
#include "fp4/Pipelines/Pipeline.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"

using namespace mlir;
using namespace mlir::fp4;

Source::Source(const DialectRegistry &registry)
    : context(registry, MLIRContext::Threading::DISABLED) {
  context.printOpOnDiagnostic(false);
}

DialectRegistry Source::makeRegistry() {
  DialectRegistry registry;
  registerDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
  return registry;
}

llvm::Expected<std::unique_ptr<Source>> Source::parse(StringRef text,
                                                      StringRef name) {
  std::unique_ptr<Source> source(new Source(makeRegistry()));
  source->files.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(text, name), SMLoc());
  source->module = parseSourceFile<ModuleOp>(source->files, &source->context);
  if (!source->module)
    return source->takeError();
  return source;
}

void Source::raise(bool relaxed) { raising::raiseProducts(*module, relaxed); }

llvm::Error Source::takeError() {
  return llvm::createStringError(
      StringRef(std::exchange(diagnostics, {})).rtrim());
}
