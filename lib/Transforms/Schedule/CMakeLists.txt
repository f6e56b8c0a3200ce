fp4_add_library(FP4Schedule
  CostModel.cpp
  FewVectors.cpp
  Heuristics.cpp
  Problem.cpp
  Resources.cpp
  SelectSchedule.cpp
  Variants.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRPass)
