//===- Embed.cpp - Kernels inside the launching code ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Embed.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/Utils/Cloning.h"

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
                                     Constant *image, StringRef cpuFeatures,
                                     ArrayRef<Constant *> constants = {}) {
  IRBuilder<> b(host.getContext());
  runtime::Platform platform = mlir::fp4::getPlatform(chip.backend);
  Constant *fields = ConstantStruct::getAnon(
      {b.getInt64(static_cast<uint64_t>(platform)), addText(host, chip.name),
       image, b.getInt64(names.size()),
       addPointers(host, map_to_vector(names,
                                       [&](StringRef name) {
                                         return addText(host, name);
                                       })),
       ConstantPointerNull::get(b.getPtrTy()), addText(host, cpuFeatures),
       b.getInt64(constants.size()), addPointers(host, constants)});
  auto *program =
      new GlobalVariable(host, fields->getType(), /*isConstant=*/false,
                         GlobalValue::InternalLinkage, fields);
  if (GlobalVariable *declaration =
          host.getNamedGlobal(runtime::programSymbol)) {
    declaration->replaceAllUsesWith(program);
    declaration->eraseFromParent();
  }
  program->setName(runtime::programSymbol);

  // The launching code may have asked for a constant's layout, but not its
  // data.
  for (GlobalVariable &global : make_early_inc_range(host.globals())) {
    global.removeDeadConstantUsers();
    if (global.hasPrivateLinkage() && global.use_empty())
      global.eraseFromParent();
  }
  return program;
}

GlobalVariable *mlir::fp4::embedImage(llvm::Module &host, const Chip &chip,
                                      ArrayRef<std::string> names,
                                      StringRef image) {
  return defineProgram(host, chip, names, addText(host, image),
                       /*cpuFeatures=*/"");
}

Expected<GlobalVariable *> mlir::fp4::embedPTX(llvm::Module &host,
                                               const Chip &chip,
                                               ArrayRef<std::string> names,
                                               const llvm::Module &kernels,
                                               const Codegen &codegen) {
  constexpr uint64_t maxBytesAsText = 256;
  IRBuilder<> b(host.getContext());
  std::unique_ptr<Module> code = CloneModule(kernels);
  SmallVector<Constant *> constants;
  for (GlobalVariable &global : code->globals()) {
    uint64_t bytes =
        code->getDataLayout().getTypeAllocSize(global.getValueType());
    if (!global.isConstant() || !global.hasInitializer() ||
        bytes <= maxBytesAsText)
      continue;
    // No kernel's name starts like this.
    global.setName("constant_" + Twine(constants.size()));
    constants.push_back(addConstant(
        host,
        ConstantStruct::getAnon({addText(host, global.getName()),
                                 addConstant(host, global.getInitializer()),
                                 b.getInt64(bytes)})));
    global.setInitializer(Constant::getNullValue(global.getValueType()));
    global.setConstant(false);
    global.setExternallyInitialized(true);
    global.setLinkage(GlobalValue::ExternalLinkage);
  }
  Expected<std::string> ptx =
      codegen.emit(*code, CodeGenFileType::AssemblyFile);
  if (!ptx)
    return ptx.takeError();
  return defineProgram(host, chip, names, addText(host, *ptx),
                       /*cpuFeatures=*/"", constants);
}

void mlir::fp4::defineEntry(const Twine &name, ArrayRef<Function *> versions,
                            ArrayRef<const Chip *> chips) {
  if (versions.size() == 1)
    return versions.front()->setName(name);
  Module &host = *versions.front()->getParent();
  IRBuilder<> b(host.getContext());
  SmallVector<Constant *> candidates;
  for (auto [version, chip] : zip_equal(versions, chips)) {
    version->setLinkage(GlobalValue::InternalLinkage);
    candidates.push_back(addConstant(
        host,
        ConstantStruct::getAnon(
            {b.getInt64(static_cast<uint64_t>(getPlatform(chip->backend))),
             addText(host, chip->name),
             b.getInt64(10 * chip->version.major + chip->version.minor),
             b.getInt64(chip->has(Chip::ExactVersion)), version})));
  }
  Function *entry = Function::Create(versions.front()->getFunctionType(),
                                     GlobalValue::ExternalLinkage, name, host);
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", entry));
  FunctionCallee dispatch =
      host.getOrInsertFunction("fp4rt_dispatch", b.getInt32Ty(), b.getPtrTy(),
                               b.getInt64Ty(), b.getPtrTy(), b.getPtrTy());
  b.CreateRet(b.CreateCall(dispatch, {addPointers(host, candidates),
                                      b.getInt64(candidates.size()),
                                      entry->getArg(0), entry->getArg(1)}));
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
