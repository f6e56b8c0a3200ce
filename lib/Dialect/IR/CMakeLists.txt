fp4_add_library(FP4Dialect
  AtomTable.cpp
  Bytecode.cpp
  Canonicalize.cpp
  Contractions.cpp
  FP4Attrs.cpp
  FP4Dialect.cpp
  FP4ExpertOps.cpp
  FP4FormatOps.cpp
  FP4HostOps.cpp
  FP4KernelOps.cpp
  FP4TensorOps.cpp
  MatvecTiling.cpp
  MemoryOps.cpp
  Schedule.cpp
  StorageLayout.cpp
  UPSTREAM MLIRAffineDialect MLIRArithDialect MLIRBufferizationDialect MLIRLinalgDialect
  MLIRMemRefDialect MLIRTensorDialect MLIRTilingInterface MLIRTransformUtils)
