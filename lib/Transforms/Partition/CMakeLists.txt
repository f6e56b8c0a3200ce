fp4_add_library(FP4Partition
  Arithmetic.cpp
  CheckOps.cpp
  ExpandReductions.cpp
  OutlineProducts.cpp
  Partition.cpp
  PASSES
  LINK FP4Raise FP4TransformUtils
  UPSTREAM MLIRTransforms)
