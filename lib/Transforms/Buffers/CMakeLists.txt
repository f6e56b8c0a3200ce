fp4_add_library(FP4Buffers
  Bufferize.cpp
  ForwardSlices.cpp
  HostCalls.cpp
  Pack.cpp
  PrepareImage.cpp
  QuantizeBlock.cpp
  SortByExpert.cpp
  TileElementwise.cpp
  Views.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRBufferizationTransforms MLIRLinalgTransforms)
