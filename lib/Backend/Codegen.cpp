//===- Codegen.cpp - From LLVM IR to machine code -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen.h"

#include "HalfBits.h"
#include "Runtime/CPUFeatures.h"
#include "Target/CPU.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;
using mlir::fp4::Chip;
using mlir::fp4::Codegen;

void mlir::fp4::initializeBackends() {
  [[maybe_unused]] static bool done = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    return true;
  }();
}

Expected<Codegen> Codegen::create(const Triple &triple, StringRef cpu,
                                  StringRef features, CodeGenOptLevel level) {
  initializeBackends();
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  if (!target)
    return createStringError(error);
  TargetOptions options;
  options.MCOptions.AsmVerbose = true;
  Codegen codegen;
  codegen.machine.reset(target->createTargetMachine(
      triple, cpu, features, options, Reloc::PIC_, std::nullopt, level));
  return codegen;
}

Expected<Codegen> Codegen::forChip(const Chip &chip) {
  if (chip.backend == Backend::CUDA)
    // The oldest PTX that has our instructions suits the most drivers. LLVM
    // defaults to the oldest that has the chip.
    return create(Triple("nvptx64-nvidia-cuda"), chip.name,
                  chip.has(Chip::ConvertE2M1) ? "" : "+ptx81",
                  CodeGenOptLevel::Aggressive);
  if (chip.backend == Backend::HIP)
    return create(Triple("amdgcn-amd-amdhsa"), chip.name, "",
                  CodeGenOptLevel::Aggressive);
  Expected<CPU> cpu = getCPU(chip);
  if (!cpu)
    return cpu.takeError();
  return create(cpu->triple, cpu->name, cpu->getFeatureString(),
                CodeGenOptLevel::Default);
}

Expected<Codegen> Codegen::forSimulator() {
  Expected<CPU> cpu = getHostCPU();
  if (!cpu)
    return cpu.takeError();
  std::string features = cpu->getFeatureString();
  if (runtime::checkCPUFeatures("FP4_CPU=" + cpu->name, features))
    return createStringError(fp4_last_error());
  // These conversions to bf16 flush subnormals, which a GPU's do not.
  if (cpu->triple.isX86())
    features += ",-avx512f,-avxneconvert";
  return create(cpu->triple, "", features, CodeGenOptLevel::None);
}

Expected<Codegen> Codegen::forLauncher(const Chip &chip) {
  Triple triple = getTriple(chip);
  return create(triple, triple.isX86() ? "x86-64" : "generic", "",
                CodeGenOptLevel::Less);
}

Error Codegen::checkIntrinsics(const Module &module) const {
  for (const Function &function : module) {
    StringRef name = function.getName();
    if (!name.starts_with("llvm.x86.avx"))
      continue;
    StringRef feature =
        name.starts_with("llvm.x86.avx512.") ? "avx512f" : "avx2";
    if (!machine->getTargetTriple().isX86() ||
        !machine->getMCSubtargetInfo()->checkFeatures(("+" + feature).str()))
      return createStringError("expected IR that " + machine->getTargetCPU() +
                               " runs, found some that needs " + feature +
                               "; lower it with fewer x86-vector-bits");
  }
  return Error::success();
}

void Codegen::adopt(Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  // The oldest version that has these chips suits the most runtimes.
  if (machine->getTargetTriple().isAMDGCN())
    module.setModuleFlag(Module::Error, "amdhsa_code_object_version", 500);
  for (Function &function : module)
    if (!function.isDeclaration() && !machine->getTargetCPU().empty()) {
      function.addFnAttr("target-cpu", machine->getTargetCPU());
      function.addFnAttr("target-features", machine->getTargetFeatureString());
      // A kernel's panels could step over the guard page of a small stack.
      if (!machine->getTargetTriple().isGPU())
        function.addFnAttr("probe-stack", "inline-asm");
    }
}

void Codegen::optimize(Module &module) const {
  // The schedule has already decided what is unrolled and vectorized. Only a
  // CPU's one lane is left with loops over elements, such as an epilogue's.
  PipelineTuningOptions tuning;
  tuning.LoopVectorization = !machine->getTargetTriple().isGPU();
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = tuning.LoopUnrolling = false;
  PassBuilder builder(machine.get(), tuning);
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager sccs;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(sccs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, sccs, modules);
  builder.buildPerModuleDefaultPipeline(OptimizationLevel::O2)
      .run(module, modules);
}

Expected<std::string> Codegen::emit(const Module &module,
                                    CodeGenFileType type) const {
  SmallString<0> buffer;
  raw_svector_ostream stream(buffer);
  std::unique_ptr<Module> copy = CloneModule(module);
  if (machine->getTargetTriple().isX86())
    llvm::for_each(*copy, moveHalvesAsIntegers);
  {
    legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr, type))
      return createStringError("the target cannot emit this kind of file");
    passes.run(*copy);
  }
  return std::string(buffer);
}
