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
#include "Transforms/Schedule/Passes.h"
#include "Transforms/Tiling/Passes.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::fp4;

void fp4::buildFusionPipeline(OpPassManager &pm, bool standalone) {
  pm.addPass(createRaisePass());
  pm.addPass(createPartitionPass({standalone}));
  OpPassManager &input = pm.nest<func::FuncOp>();
  input.addPass(createCheckSizesPass());
  input.addPass(createExpandFormatsPass());
  input.addPass(createFuseEpiloguesPass());
  input.addPass(createCheckOpsPass());
}

static void buildKernelPipeline(OpPassManager &pm,
                                const PipelineOptions &options) {
  buildFusionPipeline(pm, options.standalone);
  pm.addPass(createSelectSchedulePass({options.target, options.multiprocessors,
                                       options.explain, /*ranges=*/true}));
  OpPassManager &tensors = pm.nest<func::FuncOp>();
  tensors.addPass(createPrepareVectorsPass());
  tensors.addPass(createSplitKPass());
  tensors.addPass(createTileWorkgroupsPass());
  tensors.addPass(createGatherExpertsPass());
  tensors.addPass(createStageVectorsPass());
  tensors.addPass(createTileSubgroupsPass());
  tensors.addPass(createTileStepsPass());
  tensors.addPass(createVectorizePass());
  tensors.addPass(createPackPass());

  pm.addPass(createBufferizePass());
  pm.addNestedPass<func::FuncOp>(createTileElementwisePass());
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
  PassPipelineRegistration<PipelineOptions>(
      "fp4-pipeline", "Lower fp4 products to LLVM host code and kernels",
      buildPipeline);
  PassPipelineRegistration<PipelineOptions>(
      "fp4-kernel-pipeline",
      "The first half of --fp4-pipeline, up to a gpu.module of lane primitives",
      buildKernelPipeline);
  PassPipelineRegistration<PipelineOptions>("fp4-conversion-pipeline",
                                            "The second half of --fp4-pipeline",
                                            buildConversionPipeline);
}
