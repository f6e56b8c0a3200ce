//===- Pipeline.cpp - From tensors to LLVM --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Pipelines/Pipeline.h"

#include "fp4/Conversion/Passes.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "fp4/Target/Chip.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::fp4;

/// From tensors to a `gpu.module` of lane primitives, the same for all targets.
static void addKernelPasses(OpPassManager &pm, const PipelineOptions &options) {
  pm.addPass(createInlinerPass({}, [](OpPassManager &) {}));
  pm.addPass(createSymbolDCEPass());
  OpPassManager &input = pm.nest<func::FuncOp>();
  input.addPass(createCheckSizesPass());
  input.addPass(createExpandFormatsPass());
  input.addPass(createFuseEpiloguesPass());
  input.addPass(createCheckOpsPass());

  if (const Chip *chip = lookupChip(options.target); chip && !chip->isHost())
    pm.addPass(createCopyForOneVectorPass());
  pm.addPass(createSelectSchedulePass(
      {options.target, options.multiprocessors, options.explain}));
  OpPassManager &tensors = pm.nest<func::FuncOp>();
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
  buffers.addPass(createDistributePass());
  buffers.addPass(createPrefetchPass());
  buffers.addPass(createExpandAtomsPass());
  pm.addPass(createOutlineKernelsPass());
}

static void addConversionPasses(OpPassManager &pm, Backend backend,
                                const PipelineOptions &options) {
  OpPassManager &primitives = pm.nest<gpu::GPUModuleOp>();
  primitives.addPass(createExpandMathPass());
  if (backend == Backend::CUDA)
    primitives.addPass(createConvertFP4ToNVVMPass());
  if (backend == Backend::HIP)
    primitives.addPass(createConvertFP4ToROCDLPass());
  if (backend == Backend::Host && options.x86VectorBits != 0)
    primitives.addPass(createConvertFP4ToX86Pass({options.x86VectorBits}));
  primitives.addPass(createConvertFP4ToLLVMPass());

  pm.addPass(memref::createFoldMemRefAliasOpsPass());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  // A CPU would call a library for bf16, or flush its subnormals.
  arith::ArithExpandOpsPassOptions expansions;
  expansions.includeBf16 = backend == Backend::Host;
  pm.addPass(arith::createArithExpandOpsPass(expansions));
  pm.addPass(createCSEPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertHostToLLVMPass());

  OpPassManager &kernels = pm.nest<gpu::GPUModuleOp>();
  kernels.addPass(createConvertVectorToLLVMPass());
  kernels.addPass(createConvertKernelsToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

void fp4::buildPipeline(OpPassManager &pm, const PipelineOptions &options) {
  addKernelPasses(pm, options);
  // Schedule selection reports a name that matches no chip.
  if (const Chip *chip = lookupChip(options.target))
    addConversionPasses(pm, chip->backend, options);
}

void fp4::registerPasses() {
  registerFP4TransformsPasses();
  registerFP4ConversionPasses();
  PassPipelineRegistration<PipelineOptions>(
      "fp4-pipeline", "Lower fp4 products to LLVM host code and kernels",
      buildPipeline);
  PassPipelineRegistration<PipelineOptions>(
      "fp4-kernel-pipeline",
      "The first half of --fp4-pipeline, up to a gpu.module of lane primitives",
      addKernelPasses);
  PassPipelineRegistration<PipelineOptions>(
      "fp4-conversion-pipeline", "The second half of --fp4-pipeline",
      [](OpPassManager &pm, const PipelineOptions &options) {
        if (const Chip *chip = lookupChip(options.target))
          addConversionPasses(pm, chip->backend, options);
        else
          pm.addPass(createSelectSchedulePass({options.target}));
      });
}
