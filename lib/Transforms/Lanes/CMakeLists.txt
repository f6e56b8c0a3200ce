fp4_add_library(FP4Lanes
  Distribute.cpp
  DistributeVectors.cpp
  IssueEarly.cpp
  LaneAccess.cpp
  OperandReads.cpp
  OutlineKernels.cpp
  Prefetch.cpp
  SharedTile.cpp
  SpecializeStrides.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRGPUTransforms MLIRGPUUtils MLIRSCFTransforms)
