fp4_add_library(FP4Fusion
  CheckSizes.cpp
  ExpandFormats.cpp
  FuseEpilogues.cpp
  SliceProducts.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRLinalgTransforms)
