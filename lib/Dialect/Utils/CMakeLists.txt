fp4_add_library(FP4DialectUtils
  TensorUtils.cpp
  LINK FP4Dialect
  UPSTREAM MLIRTensorUtils)
