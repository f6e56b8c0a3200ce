//===- Codegen.cpp - From LLVM IR to machine code -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;
using mlir::fp4::Chip;
using mlir::fp4::Codegen;

static void initializeBackends() {
  [[maybe_unused]] static bool done = [] {
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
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
  SubtargetFeatures features;
  for (const auto &[name, isPresent] : sys::getHostCPUFeatures())
    features.AddFeature(name, isPresent);
  return create(Triple(sys::getProcessTriple()), sys::getHostCPUName(),
                features.getString(), CodeGenOptLevel::Default);
}

Expected<Codegen> Codegen::forLauncher() {
  return create(Triple(sys::getProcessTriple()), "", "", CodeGenOptLevel::Less);
}

void Codegen::adopt(Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  for (Function &function : module)
    if (!function.isDeclaration() && !machine->getTargetCPU().empty()) {
      function.addFnAttr("target-cpu", machine->getTargetCPU());
      function.addFnAttr("target-features", machine->getTargetFeatureString());
    }
}

void Codegen::optimize(Module &module) const {
  // The schedule has already decided what is unrolled and vectorized.
  PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.LoopInterleaving = false;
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
  {
    legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr, type))
      return createStringError("the target cannot emit this kind of file");
    passes.run(*copy);
  }
  return std::string(buffer);
}

static ErrorOr<std::string> findPtxas() {
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (std::optional<std::string> root = sys::Process::GetEnv(variable))
      if (auto path = sys::findProgramByName("ptxas", {*root + "/bin"}))
        return path;
  if (auto path = sys::findProgramByName("ptxas"))
    return path;
  return sys::findProgramByName("ptxas", {"/usr/local/cuda/bin"});
}

Expected<std::string> mlir::fp4::assemblePTX(StringRef ptx, const Chip &chip) {
  ErrorOr<std::string> ptxas = findPtxas();
  if (!ptxas)
    return createStringError("a cubin needs ptxas, which is not in CUDA_HOME, "
                             "CUDA_PATH, PATH or /usr/local/cuda");
  std::array<SmallString<128>, 3> paths;
  std::array<FileRemover, 3> removers;
  for (auto [path, remover, suffix] :
       zip_equal(paths, removers, std::array{"ptx", "cubin", "log"})) {
    if (std::error_code error =
            sys::fs::createTemporaryFile("fp4", suffix, path))
      return createFileError("a temporary file", error);
    remover.setFile(path);
  }
  auto &[input, output, log] = paths;
  if (Error error = writeToOutput(input, [&](raw_ostream &os) {
        os << ptx;
        return Error::success();
      }))
    return error;

  int status = sys::ExecuteAndWait(
      *ptxas, {"ptxas", "--gpu-name", chip.name, input, "-o", output},
      std::nullopt, {StringRef(), log.str(), log.str()});
  auto result = MemoryBuffer::getFile(status == 0 ? output : log);
  if (!result)
    return createFileError("the output of ptxas", result.getError());
  if (status != 0)
    return createStringError(*ptxas + " failed: " + (*result)->getBuffer());
  return (*result)->getBuffer().str();
}
