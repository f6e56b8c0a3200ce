//===- Simulator.cpp - A GPU's kernels, on the CPU ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator.h"

#include "Backend/Codegen.h"
#include "Backend/Embed.h"
#include "Backend/JIT.h"
#include "Runtime/ForkGuard.h"
#include "Workgroup.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Cloning.h"

#include <deque>
#include <mutex>

using namespace llvm;
using namespace mlir::fp4::simulator;
using mlir::fp4::Chip;
namespace fp4 = mlir::fp4;
namespace runtime = mlir::fp4::runtime;

static constexpr unsigned sharedAddressSpace = 3;

namespace {
class Simulator : public runtime::HostDevice {
public:
  explicit Simulator(const Chip &chip) : chip(chip) {}

  Error load(Module &module, ArrayRef<std::string> names);

  fp4_status launch(const runtime::Launch &launch, void *) override {
    runtime::ForkGuard guard;
    // Shared memory is the module's globals, so one workgroup runs at a time.
    std::scoped_lock lock(mutex);
    if (dynamicShared)
      globals[*dynamicShared].bytes =
          std::min(launch.sharedBytes, chip.getMaxSharedBytes());
    Memory memory(launch.allocations, globals);
    Workgroup workgroup(memory, launch.threads, chip.getSubgroupSize());
    for (int64_t index : seq(launch.workgroups))
      if (!workgroup.run(kernels[launch.kernel], launch.arguments, index))
        return runtime::fail(FP4_DEVICE_ERROR,
                             (Twine("simulated kernel ") +
                              launch.program.kernelNames[launch.kernel] +
                              ", workgroup " + Twine(index) + ", " +
                              workgroup.getFault())
                                 .str());
    return FP4_SUCCESS;
  }

private:
  Error instrument(Function &function);
  void callModel(CallInst &call, Model model, Value *slots);

  const Chip &chip;
  std::mutex mutex;
  /// One for each call, whose address tells the calls apart.
  std::deque<Model> sites;
  std::unique_ptr<fp4::JIT> code;
  std::vector<runtime::HostKernel> kernels;
  std::vector<Global> globals;
  /// Which of them a launch sizes.
  std::optional<size_t> dynamicShared;
};
} // namespace

/// The name of what `call` needs a model for, or "" if the host can run it.
static StringRef getModelName(CallInst &call) {
  if (auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand()))
    return assembly->getAsmString();
  Function *callee = call.getCalledFunction();
  if (!callee)
    return "an indirect call";
  bool isPortable = callee->isIntrinsic() && !callee->isTargetIntrinsic() &&
                    callee->getIntrinsicID() != Intrinsic::not_intrinsic;
  return isPortable || !callee->isDeclaration() ? "" : callee->getName();
}

void Simulator::callModel(CallInst &call, Model model, Value *slots) {
  IRBuilder<> b(&call);
  auto getSlot = [&](size_t index) {
    return b.CreateConstGEP1_64(b.getInt8Ty(), slots, index * sizeof(Slot));
  };
  for (auto [index, argument] : enumerate(call.args())) {
    Value *value = argument;
    b.CreateStore(value->getType()->isIntegerTy(1)
                      ? b.CreateZExt(value, b.getInt8Ty())
                      : value,
                  getSlot(index + resultSlots));
  }
  FunctionCallee dispatch = call.getModule()->getOrInsertFunction(
      "fp4sim_call", b.getVoidTy(), b.getInt64Ty(), b.getPtrTy(),
      b.getInt64Ty());
  b.CreateCall(dispatch, {b.getInt64(reinterpret_cast<uintptr_t>(
                              &sites.emplace_back(std::move(model)))),
                          slots, b.getInt64(call.arg_size())});
  if (!call.getType()->isVoidTy())
    call.replaceAllUsesWith(b.CreateLoad(call.getType(), slots));
  call.eraseFromParent();
}

static void checkAccess(Instruction &access, Value *pointer, Type *type,
                        Align alignment) {
  IRBuilder<> b(&access);
  Module &module = *access.getModule();
  Type *i64 = b.getInt64Ty();
  b.CreateCall(module.getOrInsertFunction("fp4sim_access", b.getVoidTy(), i64,
                                          i64, i64, i64),
               {b.CreatePtrToInt(pointer, i64),
                b.getInt64(module.getDataLayout().getTypeStoreSize(type)),
                b.getInt64(alignment.value()),
                b.getInt64(access.isAtomic()           ? Access::Atomic
                           : access.mayWriteToMemory() ? Access::Write
                                                       : Access::Read)});
}

Error Simulator::instrument(Function &function) {
  function.setCallingConv(CallingConv::C);
  function.setAttributes({});
  SmallVector<Instruction *> original(
      make_pointer_range(instructions(function)));
  size_t maxOperands = 0;
  for (Instruction *instruction : original)
    if (auto *call = dyn_cast<CallInst>(instruction)) {
      maxOperands = std::max<size_t>(maxOperands, call->arg_size());
      if (const char *fault = checkWgmmaRegisters(*call))
        return createStringError(fault);
    }
  IRBuilder<> b(&*function.getEntryBlock().getFirstInsertionPt());
  AllocaInst *slots = b.CreateAlloca(
      b.getInt8Ty(), b.getInt64((resultSlots + maxOperands) * sizeof(Slot)));
  slots->setAlignment(Align(alignof(Slot)));

  for (Instruction *instruction : original) {
    if (auto *call = dyn_cast<CallInst>(instruction)) {
      StringRef name = getModelName(*call);
      // Empty assembly only steers the GPU's back end. Its result is its
      // operand.
      if (name.empty() && call->isInlineAsm() && call->arg_size() == 1) {
        if (!call->use_empty())
          call->replaceAllUsesWith(call->getArgOperand(0));
        call->eraseFromParent();
      }
      if (name.empty())
        continue;
      int version = 10 * chip.version.major + chip.version.minor;
      std::optional<Model> model = chip.backend == fp4::Backend::CUDA
                                       ? findNVIDIAModel(name, version)
                                       : findAMDModel(name, version);
      if (!model)
        return createStringError("the simulator knows no such instruction on " +
                                 chip.name + ": " + name);
      callModel(*call, std::move(*model), slots);
    } else if (isa<LoadInst, StoreInst>(instruction)) {
      // LLVM may have moved such a load out of its condition.
      if (!isSafeToSpeculativelyExecute(instruction))
        checkAccess(*instruction, getLoadStorePointerOperand(instruction),
                    getLoadStoreType(instruction),
                    getLoadStoreAlignment(instruction));
      // Without this, x86's FastISel folds the load of a scalar into a blend,
      // which reads 16 bytes.
      if (auto *load = dyn_cast<LoadInst>(instruction))
        load->setVolatile(true);
    } else if (auto *atomic = dyn_cast<AtomicRMWInst>(instruction)) {
      checkAccess(*atomic, atomic->getPointerOperand(), atomic->getType(),
                  atomic->getAlign());
    }
  }
  return Error::success();
}

/// The host's back end calls this, and older C runtimes lack it.
static void defineRoundingToBF16(Module &module) {
  IRBuilder<> b(module.getContext());
  Function *function = Function::Create(
      FunctionType::get(b.getBFloatTy(), {b.getFloatTy()}, false),
      GlobalValue::ExternalLinkage, "__truncsfbf2", module);
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", function));
  Value *value = function->getArg(0),
        *bits = b.CreateBitCast(value, b.getInt32Ty());
  // Just under half a unit, and the rest of it if the kept part is odd.
  Value *bias =
      b.CreateAdd(b.CreateAnd(b.CreateLShr(bits, 16), 1), b.getInt32(0x7FFF));
  Value *rounded =
      b.CreateSelect(b.CreateFCmpUNO(value, value), b.getInt32(0x7FFF),
                     b.CreateLShr(b.CreateAdd(bits, bias), 16));
  b.CreateRet(
      b.CreateBitCast(b.CreateTrunc(rounded, b.getInt16Ty()), b.getBFloatTy()));
}

// Without F16C the host's back end calls these, which only a C compiler links.
static float extendHalf(_Float16 value) { return value; }
template <typename T>
static _Float16 truncateToHalf(T value) {
  return static_cast<_Float16>(value);
}

Error Simulator::load(Module &module, ArrayRef<std::string> names) {
  Expected<fp4::Codegen> codegen = fp4::Codegen::forSimulator();
  if (!codegen)
    return codegen.takeError();
  codegen->adopt(module);
  for (Function *function : to_vector(make_pointer_range(module)))
    if (!function->isDeclaration())
      if (Error error = instrument(*function))
        return error;
  defineRoundingToBF16(module);

  auto expose = [](GlobalValue &value, const Twine &name) {
    value.setName("fp4sim_" + name);
    value.setLinkage(GlobalValue::ExternalLinkage);
    value.setVisibility(GlobalValue::DefaultVisibility);
    return value.getName();
  };
  SmallVector<StringRef> entries;
  for (StringRef name : names)
    entries.push_back(expose(
        *fp4::wrapKernel(*module.getFunction(name), /*takesWorkgroup=*/false),
        "kernel"));
  for (auto [index, variable] : enumerate(module.globals())) {
    if (variable.isDeclaration() &&
        variable.getAddressSpace() == sharedAddressSpace) {
      dynamicShared = index;
      variable.replaceInitializer(Constant::getNullValue(ArrayType::get(
          Type::getInt8Ty(module.getContext()), chip.getMaxSharedBytes())));
    }
    expose(variable, "global");
  }

  Expected<std::string> object =
      codegen->emit(module, CodeGenFileType::ObjectFile);
  if (!object)
    return object.takeError();
  if (Error error =
          fp4::JIT::load(
              *object,
              {{"__extendhfsf2", reinterpret_cast<void *>(extendHalf)},
               {"__truncsfhf2",
                reinterpret_cast<void *>(truncateToHalf<float>)},
               {"__truncdfhf2",
                reinterpret_cast<void *>(truncateToHalf<double>)},
               {"fp4sim_call", reinterpret_cast<void *>(Workgroup::callModel)},
               {"fp4sim_access",
                reinterpret_cast<void *>(Workgroup::checkAccess)}},
              // An old CPU calls it for a GPU's fused multiply-adds.
              {"libm.so.6"})
              .moveInto(code))
    return error;
  for (StringRef entry : entries)
    if (Error error = code->lookup<runtime::HostKernel>(entry).moveInto(
            kernels.emplace_back()))
      return error;
  for (GlobalVariable &variable : module.globals()) {
    Expected<uintptr_t> address = code->lookup<uintptr_t>(variable.getName());
    if (!address)
      return address.takeError();
    globals.push_back(
        {*address,
         module.getDataLayout().getTypeAllocSize(variable.getValueType()),
         variable.getAddressSpace() == sharedAddressSpace});
  }
  return Error::success();
}

Expected<std::unique_ptr<runtime::Device>>
fp4::createSimulator(const llvm::Module &kernels, const Chip &chip,
                     ArrayRef<std::string> names) {
  auto simulator = std::make_unique<Simulator>(chip);
  if (Error error = simulator->load(*CloneModule(kernels), names))
    return error;
  return simulator;
}
