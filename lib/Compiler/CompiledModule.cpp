//===- CompiledModule.cpp - One source, compiled for one chip -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CompiledModule.h"

#include "Embed.h"
#include "Runtime/Device.h"
#include "Source.h"
#include "fp4/Conversion/Passes.h"
#include "fp4/Pipelines/Pipeline.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::CodeGenFileType;
using llvm::Error;
using llvm::Expected;

CompiledModule::CompiledModule(const Chip &chip, Codegen codegen)
    : chip(chip), codegen(std::move(codegen)) {}

CompiledModule::~CompiledModule() {
  if (program)
    delete program->loaded.load();
}

Expected<std::unique_ptr<CompiledModule>>
CompiledModule::compile(Source &source, const Chip &chip,
                        unsigned multiprocessors) {
  Expected<Codegen> codegen = Codegen::forChip(chip);
  if (!codegen)
    return codegen.takeError();
  std::unique_ptr<CompiledModule> compiled(
      new CompiledModule(chip, std::move(*codegen)));

  ModuleOp module = source.getModule();
  for (Operation &op : module.getOps()) {
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function) {
      op.emitOpError(
          "cannot be compiled: expected only 'func.func' in a module");
      return source.takeError();
    }
    if (function.isPublic())
      compiled->signatures.emplace_back(function);
  }
  if (compiled->signatures.empty()) {
    emitError(module.getLoc(), "expected a public function, found none");
    return source.takeError();
  }

  PassManager passes(source.getContext());
  PipelineOptions options;
  options.target = chip.name.str();
  options.multiprocessors = multiprocessors;
  buildPipeline(passes, options);
  if (failed(passes.run(module)))
    return source.takeError();

  OwningOpRef<gpu::GPUModuleOp> kernels =
      *module.getOps<gpu::GPUModuleOp>().begin();
  kernels->getOperation()->remove();
  for (auto kernel : kernels->getOps<LLVM::LLVMFuncOp>())
    if (kernel->hasAttr(gpu::GPUDialect::getKernelFuncAttrName()))
      compiled->kernelNames.emplace_back(kernel.getName());
  compiled->kernels =
      translateModuleToLLVMIR(*kernels, compiled->context, "kernels");
  compiled->host = translateModuleToLLVMIR(module, compiled->context, "host");
  if (!compiled->kernels || !compiled->host)
    return source.takeError();
  compiled->codegen.adopt(*compiled->kernels);
  compiled->codegen.optimize(*compiled->kernels);
  return compiled;
}

Expected<std::string> CompiledModule::buildObject(bool exportsProgram) {
  Expected<Codegen> launcher = Codegen::forLauncher();
  if (!launcher)
    return launcher.takeError();
  std::unique_ptr<llvm::Module> module = llvm::CloneModule(*host);
  launcher->adopt(*module);

  auto embed = [&]() -> Expected<llvm::GlobalVariable *> {
    if (chip.isHost())
      return embedHostKernels(*module, chip, kernelNames,
                              llvm::CloneModule(*kernels));
    Expected<StringRef> image = getArtifact(FP4_ARTIFACT_ASSEMBLY);
    if (!image)
      return image.takeError();
    return embedImage(*module, chip, kernelNames, *image);
  };
  Expected<llvm::GlobalVariable *> embedded = embed();
  if (!embedded)
    return embedded.takeError();
  if (exportsProgram)
    (*embedded)->setLinkage(llvm::GlobalValue::ExternalLinkage);
  return (chip.isHost() ? codegen : *launcher)
      .emit(*module, CodeGenFileType::ObjectFile);
}

Expected<std::string> CompiledModule::build(fp4_artifact artifact) {
  switch (artifact) {
  case FP4_ARTIFACT_LLVM: {
    std::string text;
    llvm::raw_string_ostream(text) << *kernels;
    return text;
  }
  case FP4_ARTIFACT_ASSEMBLY:
    return codegen.emit(*kernels, CodeGenFileType::AssemblyFile);
  case FP4_ARTIFACT_BINARY: {
    if (chip.isHost())
      return codegen.emit(*kernels, CodeGenFileType::ObjectFile);
    Expected<StringRef> ptx = getArtifact(FP4_ARTIFACT_ASSEMBLY);
    return ptx ? assemblePTX(*ptx, chip) : ptx.takeError();
  }
  case FP4_ARTIFACT_OBJECT:
    return buildObject(/*exportsProgram=*/false);
  case FP4_ARTIFACT_HEADER:
    return writeHeader(signatures, chip.name);
  }
  return llvm::createStringError("expected an fp4_artifact, found %d",
                                 artifact);
}

Expected<StringRef> CompiledModule::getArtifact(fp4_artifact artifact) {
  std::scoped_lock lock(mutex);
  if (auto known = artifacts.find(artifact); known != artifacts.end())
    return known->second;
  Expected<std::string> built = build(artifact);
  if (!built)
    return built.takeError();
  return artifacts[artifact] = std::move(*built);
}

Error CompiledModule::loadIntoProcess() {
  Expected<std::string> object = buildObject(/*exportsProgram=*/true);
  if (!object)
    return object.takeError();
  auto created = llvm::orc::LLJITBuilder()
                     .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                     .create();
  if (!created)
    return created.takeError();
  std::unique_ptr<llvm::orc::LLJIT> loader = std::move(*created);

  llvm::orc::SymbolMap symbols;
  auto define = [&](StringRef name, auto *function) {
    symbols[loader->mangleAndIntern(name)] = {
        llvm::orc::ExecutorAddr::fromPtr(function),
        llvm::JITSymbolFlags::Exported};
  };
  define("fp4rt_allocate", runtime::fp4rt_allocate);
  define("fp4rt_begin", runtime::fp4rt_begin);
  define("fp4rt_bind", runtime::fp4rt_bind);
  define("fp4rt_check", runtime::fp4rt_check);
  define("fp4rt_end", runtime::fp4rt_end);
  define("fp4rt_launch", runtime::fp4rt_launch);
  define("fp4rt_result_size", runtime::fp4rt_result_size);
  if (Error error = loader->getMainJITDylib().define(
          llvm::orc::absoluteSymbols(std::move(symbols))))
    return error;
  if (Error error =
          loader->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(*object)))
    return error;
  auto address = loader->lookup(runtime::programSymbol);
  if (!address)
    return address.takeError();
  program = address->toPtr<runtime::Program *>();
  jit = std::move(loader);
  return Error::success();
}

Expected<fp4_entry> CompiledModule::getEntry(StringRef function) {
  if (llvm::none_of(signatures, [&](const Signature &signature) {
        return signature.get().name == function;
      }))
    return llvm::createStringError("expected a public function, found '" +
                                   function + "'");
  std::scoped_lock lock(mutex);
  if (!jit)
    if (Error error = loadIntoProcess())
      return error;
  auto address = jit->lookup(getEntrySymbol(function));
  if (!address)
    return address.takeError();
  return address->toPtr<fp4_entry>();
}
