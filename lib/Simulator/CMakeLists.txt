fp4_add_library(FP4Simulator
  AMDModels.cpp
  HopperModels.cpp
  Memory.cpp
  NVIDIAModels.cpp
  Simulator.cpp
  WMMAModels.cpp
  Workgroup.cpp
  LINK FP4Backend)
