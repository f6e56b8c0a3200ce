fp4_add_library(FP4DialectUtils
  BlockScale.cpp
  Constants.cpp
  FormatGathers.cpp
  TensorUtils.cpp
  LINK FP4Dialect
  UPSTREAM MLIRTensorUtils)
