# For hosts that use mlir-c.
fp4_add_library(FP4CAPIDialect
  Dialect.cpp
  LINK FP4Rewrites
  UPSTREAM MLIRCAPIIR)

fp4_add_library(FP4CAPIPipelines
  Pipelines.cpp
  LINK FP4CAPIDialect FP4Pipelines
  UPSTREAM MLIRCAPIIR)

fp4_add_library(FP4CAPICompiler
  Compiler.cpp
  LINK FP4Compiler)
