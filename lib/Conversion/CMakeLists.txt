fp4_add_library(FP4Conversion
  Common.cpp
  DescribeLaunches.cpp
  ExpandAddresses.cpp
  ExpandLibraryCalls.cpp
  ExpandMath.cpp
  FP4ToLLVM.cpp
  FP4ToNVVM.cpp
  FP4ToROCDL.cpp
  FP4ToX86.cpp
  HostToLLVM.cpp
  HostToStandard.cpp
  InlinePTX.cpp
  KernelsToLLVM.cpp
  LaunchesToCalls.cpp
  LoadsToROCDL.cpp
  MathFunctions.cpp
  RegisterTiles.cpp
  SoftFloat.cpp
  WMMAToROCDL.cpp
  WarpgroupsToNVVM.cpp
  PASSES
  LINK FP4Target
  HEADERS Runtime/ABI.h
  UPSTREAM MLIRAMDGPUToROCDL MLIRAffineToStandard MLIRArithToLLVM MLIRArithTransforms
  MLIRControlFlowToLLVM MLIRFuncToLLVM MLIRGPUToNVVMTransforms MLIRGPUToROCDLTransforms
  MLIRMathToLLVM MLIRMathTransforms MLIRMemRefToLLVM MLIRMemRefTransforms
  MLIRReconcileUnrealizedCasts MLIRSCFToControlFlow MLIRTransforms MLIRUBToLLVM MLIRVectorToLLVMPass)
