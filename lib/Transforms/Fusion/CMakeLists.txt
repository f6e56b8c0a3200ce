fp4_add_library(FP4Fusion
  CheckBounds.cpp
  CheckSizes.cpp
  ExpandFormats.cpp
  FuseEpilogues.cpp
  IndexRanges.cpp
  SinkReshapes.cpp
  SliceProducts.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRLinalgTransforms)
