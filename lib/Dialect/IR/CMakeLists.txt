fp4_add_library(FP4Dialect
  Bytecode.cpp
  Canonicalize.cpp
  FP4Attrs.cpp
  FP4Dialect.cpp
  FP4FormatOps.cpp
  FP4KernelOps.cpp
  FP4TensorOps.cpp
  MatvecTiling.cpp
  StorageLayout.cpp
  UPSTREAM MLIRAffineDialect MLIRArithDialect MLIRBufferizationDialect MLIRLinalgDialect
  MLIRMemRefDialect MLIRTensorDialect MLIRTilingInterface MLIRTransformUtils)
