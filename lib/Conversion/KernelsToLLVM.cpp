//===- KernelsToLLVM.cpp - Kernels as LLVM functions ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "Target/CPU.h"
#include "mlir/Conversion/AMDGPUToROCDL/AMDGPUToROCDL.h"
#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/AMDGPU/Utils/Chipset.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CONVERTKERNELSTOLLVMPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static LogicalResult convertToHostFunction(gpu::GPUFuncOp kernel) {
  std::optional<ArrayRef<int32_t>> threads = kernel.getKnownBlockSize();
  if (!threads || !llvm::all_of(*threads, [](int32_t n) { return n == 1; }))
    return kernel.emitOpError("expected a known block size of one thread");

  IRRewriter b(kernel);
  Location loc = kernel.getLoc();
  Block &entry = kernel.front();
  unsigned numArguments = kernel.getFunctionType().getNumInputs();
  b.setInsertionPointToStart(&entry);
  for (BlockArgument memory : entry.getArguments().drop_front(numArguments))
    b.replaceAllUsesWith(memory, memref::AllocaOp::create(
                                     b, loc, cast<MemRefType>(memory.getType()),
                                     b.getI64IntegerAttr(16)));
  entry.eraseArguments(numArguments, entry.getNumArguments() - numArguments);
  Value workgroup = entry.addArgument(b.getIndexType(), loc);
  Value zero = arith::ConstantIndexOp::create(b, loc, 0);

  kernel.walk([&](Operation *op) {
    b.setInsertionPoint(op);
    TypeSwitch<Operation *>(op)
        .Case([&](gpu::BlockIdOp id) {
          b.replaceOp(id, id.getDimension() == gpu::Dimension::x ? workgroup
                                                                 : zero);
        })
        .Case([&](gpu::ThreadIdOp id) { b.replaceOp(id, zero); })
        .Case([&](gpu::BarrierOp barrier) { b.eraseOp(barrier); })
        .Case([&](gpu::ReturnOp ret) {
          b.replaceOpWithNewOp<func::ReturnOp>(ret);
        });
  });

  b.setInsertionPoint(kernel);
  auto function =
      func::FuncOp::create(b, loc, kernel.getName(),
                           b.getFunctionType(entry.getArgumentTypes(), {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  function.getBody().takeBody(kernel.getBody());
  b.eraseOp(kernel);
  return success();
}

static int64_t countThreads(gpu::GPUFuncOp kernel) {
  int64_t threads = 1;
  for (int32_t size : kernel.getKnownBlockSize().value_or(ArrayRef<int32_t>()))
    threads *= std::max(size, 1);
  return threads;
}

/// Tells ptxas its register budget. Left to guess, it may spill for the sake
/// of more resident threads than the schedule counts on.
static void setOccupancy(gpu::GPUFuncOp kernel) {
  int64_t resident = getLaunchFacts(kernel).getResident();
  if (!resident)
    return;
  // Some chips hold no more than 16 workgroups.
  auto workgroups = static_cast<int32_t>(
      std::clamp<int64_t>(resident / countThreads(kernel), 1, 16));
  kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                  Builder(kernel).getI32IntegerAttr(workgroups));
}

/// Upstream's patterns, less those for arith and math, which call a library.
static void populateROCDLPatterns(LLVMTypeConverter &converter,
                                  RewritePatternSet &patterns,
                                  amdgpu::Chipset chipset) {
  RewritePatternSet all(patterns.getContext());
  populateGpuToROCDLConversionPatterns(converter, all, gpu::amd::Runtime::HIP,
                                       chipset);
  populateAMDGPUToROCDLConversionPatterns(converter, all, chipset);
  for (std::unique_ptr<RewritePattern> &pattern : all.getNativePatterns()) {
    std::optional<OperationName> root = pattern->getRootKind();
    if (!root ||
        !llvm::is_contained({"arith", "math"}, root->getDialectNamespace()))
      patterns.add(std::move(pattern));
  }
}

/// Lets the back end keep the registers that so few threads leave.
static void setFlatWorkgroupSize(gpu::GPUFuncOp kernel) {
  kernel->setAttr(
      ROCDL::ROCDLDialect::FlatWorkGroupSizeAttrHelper::getNameStr(),
      Builder(kernel).getStringAttr(Twine(countThreads(kernel)) + "," +
                                    Twine(countThreads(kernel))));
}

/// Keeps the back end to the registers that the chip table allows a thread.
static void limitRegisters(gpu::GPUFuncOp kernel, const Chip &chip) {
  Builder b(kernel);
  std::string limit = std::to_string(chip.limits.threadRegisters);
  kernel->setAttr("passthrough", b.getArrayAttr(b.getStrArrayAttr(
                                     {"amdgpu-num-vgpr", limit})));
}

static LogicalResult convertKernels(gpu::GPUModuleOp module, const Chip &chip) {
  LowerToLLVMOptions options(module.getContext());
  options.useBarePtrCallConv = true;
  LLVMTypeConverter converter(module.getContext(), options);
  RewritePatternSet patterns(module.getContext());
  auto kernels = llvm::to_vector(module.getOps<gpu::GPUFuncOp>());
  switch (chip.backend) {
  case Backend::Host:
    for (gpu::GPUFuncOp kernel : kernels)
      if (failed(convertToHostFunction(kernel)))
        return failure();
    populateGpuMemorySpaceAttributeConversions(
        converter, [](gpu::AddressSpace) { return 0U; });
    break;
  case Backend::CUDA:
    llvm::for_each(kernels, setOccupancy);
    configureGpuToNVVMTypeConverter(converter);
    // Below the patterns for arith and math, so that none calls libdevice.
    populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/0);
    break;
  case Backend::HIP:
    for (gpu::GPUFuncOp kernel : kernels) {
      setFlatWorkgroupSize(kernel);
      limitRegisters(kernel, chip);
    }
    amdgpu::populateCommonGPUTypeAndAttributeConversions(converter);
    populateROCDLPatterns(converter, patterns,
                          *amdgpu::Chipset::parse(chip.name));
    break;
  }
  // The target's own attributes have taken its place.
  for (auto kernel : module.getOps<gpu::GPUFuncOp>())
    kernel->removeAttr(FP4Dialect::LaunchAttrHelper::getNameStr());
  if (failed(convertToLLVM(
          llvm::to_vector(llvm::make_pointer_range(module.getOps())), converter,
          std::move(patterns))))
    return failure();
  // A host compiler's back end then selects what the target's name promised.
  if (std::optional<CPU> cpu = lookupNamedCPU(chip.name))
    for (auto function : module.getOps<LLVM::LLVMFuncOp>())
      function.setTargetCpu(cpu->name);
  // Upstream defines dynamic shared memory as an empty array of single bytes.
  for (auto global : module.getOps<LLVM::GlobalOp>())
    if (auto array = dyn_cast<LLVM::LLVMArrayType>(global.getType());
        array && array.getNumElements() == 0 && global.getAddrSpace() != 0) {
      global.setLinkage(LLVM::Linkage::External);
      global.setAlignment(16);
    }
  return success();
}

static OpPassManager buildUpstreamConversions() {
  OpPassManager pm;
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertVectorToLLVMPass());
  return pm;
}

namespace {
struct ConvertKernelsToLLVMPass
    : fp4::impl::ConvertKernelsToLLVMPassBase<ConvertKernelsToLLVMPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    buildUpstreamConversions().getDependentDialects(registry);
  }

  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    if (!isOwned(module))
      return;
    const Chip *chip = findChipOf(module);
    OpPassManager upstream = buildUpstreamConversions();
    if (!chip || failed(runPipeline(upstream, module)) ||
        failed(convertKernels(module, *chip)))
      return signalPassFailure();
    reconcileCasts(module);
  }
};
} // namespace
