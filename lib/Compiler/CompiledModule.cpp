//===- CompiledModule.cpp - One source, compiled for one chip -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CompiledModule.h"

#include "Backend/Assemble.h"
#include "Backend/Embed.h"
#include "Conversion/Passes.h"
#include "Runtime/Device.h"
#include "Source.h"
#include "Target/CPU.h"
#include "Transforms/Peepholes/Passes.h"
#include "fp4/Dialect/IR/FP4.h"
#include "fp4/Pipelines/Pipeline.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::CodeGenFileType;
using llvm::Error;
using llvm::Expected;

CompiledModule::CompiledModule(const Chip &chip, Codegen codegen)
    : chip(chip), codegen(std::move(codegen)) {}

static LogicalResult runPipeline(ModuleOp module, const Chip &chip,
                                 unsigned multiprocessors, bool relaxed) {
  for (Operation &op : module.getOps())
    if (!isa<func::FuncOp>(op))
      return op.emitOpError(
          "cannot be compiled: expected only 'func.func' in a module");
  PassManager passes(module.getContext());
  PipelineOptions options;
  options.target = chip.name.str();
  options.multiprocessors = multiprocessors;
  if (chip.isHost()) {
    Expected<CPU> cpu = getCPU(chip);
    if (!cpu)
      return emitError(module.getLoc(), toString(cpu.takeError()));
    options.x86VectorBits = cpu->getX86VectorBits();
  }
  options.standalone = true;
  options.relaxed = relaxed;
  buildPipeline(passes, options);
  return passes.run(module);
}

static LogicalResult readSignatures(ModuleOp module, const Chip &chip,
                                    std::deque<Signature> &signatures) {
  const Chip *lowered = findChipOf(module);
  if (!lowered)
    return failure();
  if (lowered != &chip)
    return emitError(module.getLoc(), "expected IR lowered for ")
           << chip.name << ", found " << lowered->name;
  if (auto types = module->getAttrOfType<DictionaryAttr>(
          FP4Dialect::SignaturesAttrHelper::getNameStr()))
    for (NamedAttribute entry : types)
      if (auto type = dyn_cast<TypeAttr>(entry.getValue());
          type && isa<FunctionType>(type.getValue()))
        signatures.emplace_back(entry.getName(),
                                cast<FunctionType>(type.getValue()));
  if (signatures.empty())
    return emitError(module.getLoc(), "expected a public function, found none");
  return success();
}

Expected<std::unique_ptr<CompiledModule>>
CompiledModule::compile(Source &source, const Chip &chip,
                        unsigned multiprocessors, bool relaxed) {
  Expected<Codegen> codegen = Codegen::forChip(chip);
  if (!codegen)
    return codegen.takeError();
  std::unique_ptr<CompiledModule> compiled(
      new CompiledModule(chip, std::move(*codegen)));

  ModuleOp module = source.getModule();
  compiled->updates = findUpdates(module);
  compiled->wasLoweredElsewhere = !module.getOps<gpu::GPUModuleOp>().empty();
  if ((!compiled->wasLoweredElsewhere &&
       failed(runPipeline(module, chip, multiprocessors, relaxed))) ||
      failed(readSignatures(module, chip, compiled->signatures)))
    return source.takeError();

  PassManager peepholes(module.getContext());
  peepholes.addPass(createMergeConversionsPass());
  if (chip.has(Chip::ConvertE2M1) && failed(peepholes.run(module)))
    return source.takeError();

  if (auto abi = dyn_cast_or_null<StringAttr>(
          module->removeAttr(FP4Dialect::AbiAttrHelper::getNameStr())))
    compiled->artifacts[FP4_ARTIFACT_ABI] = abi.str();

  OwningOpRef<gpu::GPUModuleOp> kernels =
      *module.getOps<gpu::GPUModuleOp>().begin();
  kernels->getOperation()->remove();
  for (auto kernel : kernels->getOps<LLVM::LLVMFuncOp>())
    if (kernel->hasAttr(gpu::GPUDialect::getKernelFuncAttrName()))
      compiled->kernelNames.emplace_back(kernel.getName());
  // LLVM's default layout aligns i64 to 4 bytes, which splits a GPU's accesses.
  (*kernels)->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                      StringAttr::get(module.getContext(), "e-i64:64"));
  compiled->kernels =
      translateModuleToLLVMIR(*kernels, compiled->context, "kernels");
  compiled->host = translateModuleToLLVMIR(module, compiled->context, "host");
  if (!compiled->kernels || !compiled->host)
    return source.takeError();
  if (Error error = compiled->codegen.checkIntrinsics(*compiled->kernels))
    return error;
  compiled->codegen.adopt(*compiled->kernels);
  compiled->codegen.optimize(*compiled->kernels);
  return compiled;
}

Expected<std::unique_ptr<llvm::Module>>
CompiledModule::embedKernels(const Codegen &launcher, ObjectKind kind) {
  std::unique_ptr<llvm::Module> module = llvm::CloneModule(*host);
  launcher.adopt(*module);

  auto embed = [&]() -> Expected<llvm::GlobalVariable *> {
    if (chip.isHost())
      return embedHostKernels(*module, chip, kernelNames,
                              llvm::CloneModule(*kernels));
    if (kind == ObjectKind::Simulated)
      return embedImage(*module, chip, kernelNames, "");
    if (chip.backend == Backend::CUDA)
      return embedPTX(*module, chip, kernelNames, *kernels, codegen);
    Expected<StringRef> image = getArtifact(FP4_ARTIFACT_BINARY);
    if (!image)
      return image.takeError();
    return embedImage(*module, chip, kernelNames, *image);
  };
  Expected<llvm::GlobalVariable *> embedded = embed();
  if (!embedded)
    return embedded.takeError();
  if (kind != ObjectKind::Linked)
    (*embedded)->setLinkage(llvm::GlobalValue::ExternalLinkage);
  return module;
}

Expected<std::string> CompiledModule::buildObject(ObjectKind kind) {
  Expected<Codegen> launcher = Codegen::forLauncher(chip);
  if (!launcher)
    return launcher.takeError();
  Expected<std::unique_ptr<llvm::Module>> module =
      embedKernels(*launcher, kind);
  if (!module)
    return module.takeError();
  return (chip.isHost() ? codegen : *launcher)
      .emit(**module, CodeGenFileType::ObjectFile);
}

Expected<std::unique_ptr<llvm::Module>>
CompiledModule::buildHostModule(const Codegen &launcher) {
  std::scoped_lock lock(mutex);
  if (Error error = checkEmittable())
    return error;
  return embedKernels(launcher, ObjectKind::Linked);
}

Error CompiledModule::checkEmittable() const {
  if (wasLoweredElsewhere)
    return llvm::createStringError(
        "expected functions on tensors, found lowered IR, which can be run "
        "but not emitted");
  return Error::success();
}

Expected<std::string> CompiledModule::build(fp4_artifact artifact) {
  if (Error error = checkEmittable())
    return error;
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
    if (chip.backend == Backend::HIP) {
      Expected<std::string> object =
          codegen.emit(*kernels, CodeGenFileType::ObjectFile);
      return object ? linkCodeObject(*object) : object.takeError();
    }
    Expected<StringRef> ptx = getArtifact(FP4_ARTIFACT_ASSEMBLY);
    return ptx ? assemblePTX(*ptx, chip) : ptx.takeError();
  }
  case FP4_ARTIFACT_OBJECT:
    return buildObject(ObjectKind::Linked);
  case FP4_ARTIFACT_HEADER:
    return writeHeader(signatures, chip.name);
  case FP4_ARTIFACT_ABI: // The pipeline has written it.
    break;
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

Expected<std::string> CompiledModule::buildLoadableObject() {
  std::scoped_lock lock(mutex);
  return buildObject(ObjectKind::Loaded);
}

Expected<std::unique_ptr<LoadedObject>> CompiledModule::load(bool simulate) {
  std::unique_ptr<runtime::Device> simulator;
  if (simulate)
    if (Error error =
            createSimulator(*kernels, chip, kernelNames).moveInto(simulator))
      return error;
  Expected<std::string> object =
      buildObject(simulate ? ObjectKind::Simulated : ObjectKind::Loaded);
  if (!object)
    return object.takeError();
  return LoadedObject::load(*object, std::move(simulator));
}

Expected<fp4_entry> CompiledModule::getEntry(StringRef function,
                                             bool simulate) {
  if (llvm::none_of(signatures, [&](const Signature &signature) {
        return signature.get().name == function;
      }))
    return llvm::createStringError("expected a public function, found '" +
                                   function + "'");
  std::scoped_lock lock(mutex);
  // The CPU needs no simulation.
  simulate &= !chip.isHost();
  std::unique_ptr<LoadedObject> &loaded = simulate ? simulated : real;
  if (!loaded)
    if (Error error = load(simulate).moveInto(loaded))
      return error;
  return loaded->getEntry(function);
}
