fp4_add_library(FP4Fusion
  CheckBounds.cpp
  CheckSizes.cpp
  ExpandFormats.cpp
  FuseEpilogues.cpp
  FusePrologues.cpp
  IndexRanges.cpp
  PairRows.cpp
  SinkReshapes.cpp
  SliceProducts.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRLinalgTransforms)
