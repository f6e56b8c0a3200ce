fp4_add_library(FP4Peepholes
  MergeConversions.cpp
  PASSES
  UPSTREAM MLIRLLVMDialect MLIRNVVMDialect MLIRPass)
