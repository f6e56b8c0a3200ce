fp4_add_library(FP4Partition
  Arithmetic.cpp
  CheckOps.cpp
  OutlineProducts.cpp
  Partition.cpp
  PASSES
  LINK FP4Raise FP4TransformUtils
  UPSTREAM MLIRTransforms)
