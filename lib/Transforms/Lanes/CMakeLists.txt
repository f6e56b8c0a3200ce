fp4_add_library(FP4Lanes
  Distribute.cpp
  DistributeVectors.cpp
  IssueEarly.cpp
  JoinLaunches.cpp
  LaneAccess.cpp
  LaneEpilogue.cpp
  OperandReads.cpp
  OutlineKernels.cpp
  Panels.cpp
  Prefetch.cpp
  SharedTile.cpp
  SpecializeStrides.cpp
  StageSteps.cpp
  StepLoads.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRAffineUtils MLIRGPUTransforms MLIRGPUUtils MLIRSCFTransforms)
