fp4_add_library(FP4Schedule
  CPUDefaults.cpp
  CostModel.cpp
  FewVectors.cpp
  Heuristics.cpp
  Problem.cpp
  Resources.cpp
  RingModel.cpp
  SelectSchedule.cpp
  Variants.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRPass)
