fp4_add_library(FP4Compiler
  CompiledModule.cpp
  Isolation.cpp
  ObjectFile.cpp
  Screening.cpp
  Signature.cpp
  Source.cpp
  Target.cpp
  Updates.cpp
  LINK FP4Backend FP4Pipelines FP4Simulator)
