fp4_add_library(FP4Buffers
  Bufferize.cpp
  ForwardResults.cpp
  HostCalls.cpp
  InlinedPrologue.cpp
  Insertions.cpp
  JoinKernels.cpp
  Pack.cpp
  PrepareImage.cpp
  QuantizeBlock.cpp
  SortByExpert.cpp
  TileElementwise.cpp
  Views.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRBufferizationTransforms MLIRLinalgTransforms)
