//===- Pipeline.cpp - From tensors to LLVM --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Pipelines/Pipeline.h"

#include "Conversion/Passes.h"
#include "Stages.h"
#include "Target/CPU.h"
#include "Transforms/Atoms/Passes.h"
#include "Transforms/Buffers/Passes.h"
#include "Transforms/Fusion/Passes.h"
#include "Transforms/Lanes/Passes.h"
#include "Transforms/Partition/Passes.h"
#include "Transforms/Peepholes/Passes.h"
#include "Transforms/Schedule/Passes.h"
#include "Transforms/Tiling/Passes.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::fp4;

void fp4::buildFusionPipeline(OpPassManager &pm, bool standalone, bool relaxed,
                              bool strict) {
  pm.addPass(createPartitionPass({standalone, relaxed, strict}));
  OpPassManager &input = pm.nest<func::FuncOp>();
  input.addPass(createCheckSizesPass());
  input.addPass(createExpandFormatsPass());
  input.addPass(createFuseEpiloguesPass());
  input.addPass(createCheckOpsPass());
  input.addPass(createFuseProloguesPass());
}

static void buildKernelPipeline(OpPassManager &pm,
                                const PipelineOptions &options) {
  buildFusionPipeline(pm, options.standalone, options.relaxed, options.strict);
  pm.addPass(createSelectSchedulePass({options.target, options.multiprocessors,
                                       options.explain, /*ranges=*/true}));
  OpPassManager &tensors = pm.nest<func::FuncOp>();
  tensors.addPass(createGroupExpertsPass());
  tensors.addPass(createPrepareVectorsPass());
  tensors.addPass(createSplitKPass());
  tensors.addPass(createTileWorkgroupsPass());
  tensors.addPass(createGatherExpertsPass());
  tensors.addPass(createStageVectorsPass());
  tensors.addPass(createTileSubgroupsPass());
  tensors.addPass(createTileStepsPass());
  tensors.addPass(createVectorizePass());
  tensors.addPass(createExpandReductionsPass());
  tensors.addPass(createPackPass());

  pm.addPass(createBufferizePass());
  pm.addNestedPass<func::FuncOp>(createTileElementwisePass());
  pm.addNestedPass<func::FuncOp>(createJoinKernelsPass());
  pm.addPass(createDispatchVariantsPass());
  OpPassManager &buffers = pm.nest<func::FuncOp>();
  buffers.addPass(createSpecializeStridesPass());
  buffers.addPass(createStageStepsPass());
  buffers.addPass(createDistributePass());
  buffers.addPass(createPrefetchPass());
  buffers.addPass(createExpandAtomsPass());
  pm.addPass(createOutlineKernelsPass());
}

static void buildConversionPipeline(OpPassManager &pm,
                                    const PipelineOptions &options) {
  const Chip *chip = lookupChip(options.target);
  // Schedule selection reports a name that matches no chip.
  if (!chip)
    return pm.addPass(createSelectSchedulePass({options.target}));
  Backend backend = chip->backend;
  pm.addPass(createExpandMathPass());
  OpPassManager &primitives = pm.nest<gpu::GPUModuleOp>();
  if (backend == Backend::CUDA)
    primitives.addPass(createConvertFP4ToNVVMPass());
  if (backend == Backend::HIP)
    primitives.addPass(createConvertFP4ToROCDLPass());
  unsigned x86VectorBits = backend == Backend::Host ? options.x86VectorBits : 0;
  if (std::optional<CPU> cpu = lookupNamedCPU(chip->name);
      cpu && x86VectorBits == 0)
    x86VectorBits = cpu->getX86VectorBits();
  if (x86VectorBits != 0)
    primitives.addPass(createConvertFP4ToX86Pass({x86VectorBits}));
  primitives.addPass(createConvertFP4ToLLVMPass());

  bool isBaseline = x86VectorBits == 0 && getTriple(*chip).isX86();
  pm.addPass(createExpandLibraryCallsPass({isBaseline}));
  pm.addPass(createExpandAddressesPass());
  if (options.standalone)
    pm.addPass(createDescribeLaunchesPass());
  pm.addPass(createConvertHostToStandardPass({/*entries=*/!options.runtime}));
  pm.addPass(createConvertHostToLLVMPass());
  pm.addNestedPass<gpu::GPUModuleOp>(createConvertKernelsToLLVMPass());
}

void fp4::buildPipeline(OpPassManager &pm, const PipelineOptions &options) {
  buildKernelPipeline(pm, options);
  buildConversionPipeline(pm, options);
}

namespace {
struct RefuseOption : PassWrapper<RefuseOption, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RefuseOption)

  explicit RefuseOption(StringRef name) : name(name) {}
  void runOnOperation() override {
    emitError(getOperation()->getLoc(), "expected the option '")
        << name << "' once, found it repeated";
    signalPassFailure();
  }

  std::string name;
};
} // namespace

/// Upstream lets the last of a repeated option win. A builder cannot fail, so
/// the error comes from a pass.
static void registerPipeline(StringRef name, StringRef description,
                             void (*build)(OpPassManager &,
                                           const PipelineOptions &)) {
  PassPipelineRegistration<PipelineOptions>(
      name, description,
      [=](OpPassManager &pm, const PipelineOptions &options) {
        for (const llvm::cl::Option *option :
             std::initializer_list<const llvm::cl::Option *>{
                 &options.target, &options.multiprocessors,
                 &options.x86VectorBits, &options.explain, &options.relaxed,
                 &options.strict, &options.runtime, &options.standalone})
          if (option->getNumOccurrences() > 1)
            pm.addPass(std::make_unique<RefuseOption>(option->ArgStr));
        build(pm, options);
      });
}

void fp4::registerPasses() {
  registerFP4RewritesPasses();
  registerFP4PartitionPasses();
  registerFP4FusionPasses();
  registerFP4SchedulePasses();
  registerFP4TilingPasses();
  registerFP4BuffersPasses();
  registerFP4LanesPasses();
  registerFP4AtomsPasses();
  registerFP4ConversionPasses();
  registerFP4PeepholesPasses();
  registerPipeline("fp4-pipeline",
                   "Lower fp4 products to LLVM host code and kernels",
                   buildPipeline);
  registerPipeline(
      "fp4-kernel-pipeline",
      "The first half of --fp4-pipeline, up to a gpu.module of lane primitives",
      buildKernelPipeline);
  registerPipeline("fp4-conversion-pipeline",
                   "The second half of --fp4-pipeline",
                   buildConversionPipeline);
}
