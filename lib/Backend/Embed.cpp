//===- Embed.cpp - Kernels inside the launching code ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Embed.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/Linker/Linker.h"

using namespace llvm;
using mlir::fp4::Chip;
namespace runtime = mlir::fp4::runtime;

runtime::Platform mlir::fp4::getPlatform(Backend backend) {
  return backend == Backend::CUDA  ? runtime::Platform::CUDA
         : backend == Backend::HIP ? runtime::Platform::HIP
                                   : runtime::Platform::Host;
}

static Constant *addConstant(Module &module, Constant *value) {
  auto *global =
      new GlobalVariable(module, value->getType(), /*isConstant=*/true,
                         GlobalValue::PrivateLinkage, value);
  // A code object is read in place, as an ELF file.
  global->setAlignment(Align(16));
  return global;
}

static Constant *addText(Module &module, StringRef text) {
  return addConstant(module,
                     ConstantDataArray::getString(module.getContext(), text));
}

static Constant *addPointers(Module &module, ArrayRef<Constant *> pointers) {
  auto *type = ArrayType::get(PointerType::getUnqual(module.getContext()),
                              pointers.size());
  return addConstant(module, ConstantArray::get(type, pointers));
}

static GlobalVariable *defineProgram(Module &host, const Chip &chip,
                                     ArrayRef<std::string> names,
                                     Constant *image, StringRef cpuFeatures) {
  IRBuilder<> b(host.getContext());
  runtime::Platform platform = mlir::fp4::getPlatform(chip.backend);
  Constant *fields = ConstantStruct::getAnon(
      {b.getInt64(static_cast<uint64_t>(platform)), addText(host, chip.name),
       image, b.getInt64(names.size()),
       addPointers(host, map_to_vector(names,
                                       [&](StringRef name) {
                                         return addText(host, name);
                                       })),
       ConstantPointerNull::get(b.getPtrTy()), addText(host, cpuFeatures)});
  auto *program =
      new GlobalVariable(host, fields->getType(), /*isConstant=*/false,
                         GlobalValue::InternalLinkage, fields);
  if (GlobalVariable *declaration =
          host.getNamedGlobal(runtime::programSymbol)) {
    declaration->replaceAllUsesWith(program);
    declaration->eraseFromParent();
  }
  program->setName(runtime::programSymbol);
  return program;
}

GlobalVariable *mlir::fp4::embedImage(llvm::Module &host, const Chip &chip,
                                      ArrayRef<std::string> names,
                                      StringRef image) {
  return defineProgram(host, chip, names, addText(host, image),
                       /*cpuFeatures=*/"");
}

Function *mlir::fp4::wrapKernel(Function &kernel, bool takesWorkgroup) {
  IRBuilder<> b(kernel.getContext());
  Function *wrapper = Function::Create(
      llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty()},
                              false),
      GlobalValue::InternalLinkage, kernel.getName() + ".unpack",
      kernel.getParent());
  wrapper->setAttributes(AttributeList::get(
      b.getContext(), kernel.getAttributes().getFnAttrs(), {}, {}));
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", wrapper));
  SmallVector<llvm::Value *> arguments;
  for (Argument &argument : drop_end(kernel.args(), takesWorkgroup)) {
    llvm::Value *slot = b.CreateConstGEP1_32(b.getPtrTy(), wrapper->getArg(0),
                                             argument.getArgNo());
    arguments.push_back(
        b.CreateLoad(argument.getType(), b.CreateLoad(b.getPtrTy(), slot)));
  }
  if (takesWorkgroup)
    arguments.push_back(wrapper->getArg(1));
  b.CreateCall(&kernel, arguments);
  b.CreateRetVoid();
  return wrapper;
}

Expected<GlobalVariable *>
mlir::fp4::embedHostKernels(llvm::Module &host, const Chip &chip,
                            ArrayRef<std::string> names,
                            std::unique_ptr<llvm::Module> kernels) {
  // A kernel may have an entry's name, but no entry's name has a dot.
  for (const std::string &name : names)
    kernels->getFunction(name)->setName(name + ".kernel");
  if (Linker::linkModules(host, std::move(kernels)))
    return createStringError("the kernels could not be linked");
  SmallVector<Constant *> wrappers;
  StringRef features;
  for (StringRef name : names) {
    Function *kernel = host.getFunction((name + ".kernel").str());
    kernel->setLinkage(GlobalValue::InternalLinkage);
    features = kernel->getFnAttribute("target-features").getValueAsString();
    wrappers.push_back(wrapKernel(*kernel, /*takesWorkgroup=*/true));
  }
  return defineProgram(host, chip, names, addPointers(host, wrappers),
                       features);
}
