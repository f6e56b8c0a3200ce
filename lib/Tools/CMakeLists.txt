fp4_add_library(FP4Tools
  CompileTool.cpp
  Execution.cpp
  Npy.cpp
  OptTool.cpp
  RunTool.cpp
  SelfTest.cpp
  Tools.cpp
  LINK FP4CAPICompiler FP4Reference)
