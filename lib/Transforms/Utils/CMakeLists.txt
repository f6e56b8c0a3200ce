fp4_add_library(FP4TransformUtils
  Accesses.cpp
  ArgumentViews.cpp
  CallerBuffers.cpp
  Elements.cpp
  Pieces.cpp
  Prologues.cpp
  SharedMemory.cpp
  Utils.cpp
  LINK FP4DialectUtils FP4Target
  UPSTREAM MLIRAffineUtils MLIRControlFlowDialect MLIRFuncDialect MLIRGPUDialect MLIRMemRefTransforms MLIRPass
  MLIRSCFDialect MLIRTensorTransforms MLIRTransforms MLIRVectorDialect)
