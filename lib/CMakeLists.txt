# The pipeline's own passes have flags, but no installed header.
include_directories(SYSTEM ${MLIR_INCLUDE_DIRS})
file(MAKE_DIRECTORY
  ${CMAKE_CURRENT_BINARY_DIR}/Dialect/Transforms ${CMAKE_CURRENT_BINARY_DIR}/Conversion)
set(LLVM_TARGET_DEFINITIONS Dialect/Transforms/Passes.td)
mlir_tablegen(Dialect/Transforms/Passes.h.inc -gen-pass-decls -name FP4Transforms)
set(LLVM_TARGET_DEFINITIONS Conversion/Passes.td)
mlir_tablegen(Conversion/Passes.h.inc -gen-pass-decls -name FP4Conversion)
add_public_tablegen_target(FP4GeneratedPasses)
fp4_add_page(transforms Dialect/Transforms/Passes.td -gen-pass-doc)
fp4_add_page(conversions Conversion/Passes.td -gen-pass-doc)

fp4_add_library(FP4Dialect
  Dialect/IR/Bytecode.cpp
  Dialect/IR/Canonicalize.cpp
  Dialect/IR/FP4Attrs.cpp
  Dialect/IR/FP4Dialect.cpp
  Dialect/IR/InternalOps.cpp
  Dialect/IR/MatvecTiling.cpp
  Dialect/IR/MatvecOp.cpp
  Dialect/IR/FormatOps.cpp
  Dialect/IR/StorageLayout.cpp
  UPSTREAM
  MLIRAffineDialect MLIRArithDialect MLIRBufferizationDialect MLIRLinalgDialect MLIRMemRefDialect
  MLIRTensorDialect MLIRTilingInterface MLIRTransformUtils)

# What a host needs to bring products in and to lower them itself. Like the dialect, it links no
# GPU dialect.
fp4_add_library(FP4Rewrites
  Dialect/Raise/Access.cpp
  Dialect/Raise/Contraction.cpp
  Dialect/Raise/Element.cpp
  Dialect/Raise/Nibble.cpp
  Dialect/Raise/Raise.cpp
  Dialect/Raise/Reshape.cpp
  Dialect/Raise/Term.cpp
  Dialect/Raise/Tosa.cpp
  Dialect/Transforms/BufferizableOpInterfaceImpl.cpp
  Dialect/Transforms/Decompose.cpp
  Dialect/Transforms/TensorUtils.cpp
  LINK FP4Dialect
  UPSTREAM MLIRPass MLIRTensorUtils MLIRTosaDialect)

fp4_add_library(FP4Target Target/Chip.cpp LINK FP4Dialect UPSTREAM MLIRIR)

fp4_add_library(FP4Transforms
  Dialect/Transforms/ArgumentViews.cpp
  Dialect/Transforms/Bufferize.cpp
  Dialect/Transforms/CheckOps.cpp
  Dialect/Transforms/CheckSizes.cpp
  Dialect/Transforms/Distribute.cpp
  Dialect/Transforms/DistributeVectors.cpp
  Dialect/Transforms/ExpandAtoms.cpp
  Dialect/Transforms/ExpandFormats.cpp
  Dialect/Transforms/ExpandMatrixAtoms.cpp
  Dialect/Transforms/FuseEpilogues.cpp
  Dialect/Transforms/GatherExperts.cpp
  Dialect/Transforms/Heuristics.cpp
  Dialect/Transforms/HostCalls.cpp
  Dialect/Transforms/IssueEarly.cpp
  Dialect/Transforms/LaneAccess.cpp
  Dialect/Transforms/OperandReads.cpp
  Dialect/Transforms/OutlineKernels.cpp
  Dialect/Transforms/OutlineProducts.cpp
  Dialect/Transforms/Pack.cpp
  Dialect/Transforms/Partition.cpp
  Dialect/Transforms/Prefetch.cpp
  Dialect/Transforms/QuantizeBlock.cpp
  Dialect/Transforms/SelectSchedule.cpp
  Dialect/Transforms/SharedMemory.cpp
  Dialect/Transforms/SharedTile.cpp
  Dialect/Transforms/SliceProducts.cpp
  Dialect/Transforms/SpecializeStrides.cpp
  Dialect/Transforms/SplitK.cpp
  Dialect/Transforms/StageVectors.cpp
  Dialect/Transforms/Tile.cpp
  Dialect/Transforms/TileElementwise.cpp
  Dialect/Transforms/Utils.cpp
  Dialect/Transforms/Variants.cpp
  Dialect/Transforms/Vectorize.cpp
  Dialect/Transforms/WorkgroupTiling.cpp
  Dialect/Transforms/Views.cpp
  LINK FP4Rewrites FP4Target
  UPSTREAM
  MLIRBufferizationTransforms MLIRControlFlowDialect MLIRFuncDialect MLIRGPUDialect
  MLIRGPUTransforms MLIRGPUUtils MLIRLinalgTransforms MLIRMemRefTransforms MLIRSCFTransforms
  MLIRTensorTransforms MLIRTransforms MLIRVectorDialect)

fp4_add_library(FP4Conversion
  Conversion/Common.cpp
  Conversion/DescribeLaunches.cpp
  Conversion/ExpandAddresses.cpp
  Conversion/ExpandMath.cpp
  Conversion/FP4ToLLVM.cpp
  Conversion/FP4ToNVVM.cpp
  Conversion/FP4ToROCDL.cpp
  Conversion/FP4ToX86.cpp
  Conversion/HostToLLVM.cpp
  Conversion/HostToStandard.cpp
  Conversion/KernelsToLLVM.cpp
  LINK FP4Target
  UPSTREAM
  MLIRAMDGPUToROCDL MLIRAffineToStandard MLIRArithToLLVM MLIRArithTransforms MLIRControlFlowToLLVM
  MLIRFuncToLLVM MLIRGPUToNVVMTransforms MLIRGPUToROCDLTransforms MLIRMathToLLVM MLIRMathTransforms
  MLIRMemRefToLLVM MLIRMemRefTransforms MLIRReconcileUnrealizedCasts MLIRSCFToControlFlow
  MLIRTransforms MLIRUBToLLVM MLIRVectorToLLVMPass)

fp4_add_library(FP4Pipelines
  Pipelines/Pipeline.cpp
  Pipelines/Registration.cpp
  LINK FP4Conversion FP4Transforms
  UPSTREAM
  MLIRArithValueBoundsOpInterfaceImpl MLIRControlFlowTransforms MLIRFuncInlinerExtension
  MLIRTensorInferTypeOpInterfaceImpl MLIRTensorTilingInterfaceImpl MLIRVectorTransforms)

# For hosts that use mlir-c.
fp4_add_library(FP4CAPIDialect CAPI/Dialect.cpp LINK FP4Rewrites UPSTREAM MLIRCAPIIR)
fp4_add_library(FP4CAPIPipelines CAPI/Pipelines.cpp
  LINK FP4CAPIDialect FP4Pipelines UPSTREAM MLIRCAPIIR)

# No LLVM here: programs that run compiled objects link this alone.
add_library(FP4Runtime STATIC
  Runtime/Call.cpp
  Runtime/CUDADevice.cpp
  Runtime/Device.cpp
  Runtime/GPUDevice.cpp
  Runtime/HIPDevice.cpp
  Runtime/HostDevice.cpp
  Runtime/ThreadPool.cpp)
target_include_directories(FP4Runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_options(FP4Runtime PRIVATE -Wall -Wextra -fno-exceptions)
target_link_libraries(FP4Runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(FP4Runtime INTERFACE "$<$<LINK_LANGUAGE:C>:stdc++;m>")
fp4_export(FP4Runtime Runtime)

fp4_add_library(FP4Compiler
  CAPI/Compiler.cpp
  Compiler/Assemble.cpp
  Compiler/Codegen.cpp
  Compiler/CompiledModule.cpp
  Compiler/Embed.cpp
  Compiler/Isolation.cpp
  Compiler/JIT.cpp
  Compiler/LoadedObject.cpp
  Compiler/Screening.cpp
  Compiler/Signature.cpp
  Compiler/Source.cpp
  Compiler/Target.cpp
  Simulator/AMDModels.cpp
  Simulator/Memory.cpp
  Simulator/NVIDIAModels.cpp
  Simulator/Simulator.cpp
  Simulator/Workgroup.cpp
  LINK FP4Pipelines FP4Runtime)

# Code objects are linked in-process, so that no ROCm is needed.
find_library(FP4_LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(FP4_LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
target_link_libraries(FP4Compiler PUBLIC ${FP4_LLD_ELF} ${FP4_LLD_COMMON})

fp4_add_library(FP4Tools
  Tools/Array.cpp
  Tools/CompileTool.cpp
  Tools/Execution.cpp
  Tools/Npy.cpp
  Tools/OptTool.cpp
  Tools/RandomInputs.cpp
  Tools/Reference.cpp
  Tools/ReferenceFormats.cpp
  Tools/ReferenceScalars.cpp
  Tools/RunTool.cpp
  Tools/Tools.cpp
  Tools/Tuning.cpp
  LINK FP4Compiler)

if(NOT SKBUILD)
  # The C API, on the installed MLIR. The wheel has a self-contained twin.
  fp4_add_c_library(FP4 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} FP4Upstream)

  # The host program brings MLIR.
  add_library(FP4Plugin MODULE Plugin/Plugin.cpp)
  target_link_libraries(FP4Plugin PRIVATE FP4Pipelines FP4Flags)
  set_target_properties(FP4Plugin PROPERTIES PREFIX "" FP4_BRINGS_MLIR ON)
  fp4_export(FP4Plugin Plugin)
endif()
