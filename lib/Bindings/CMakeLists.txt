# PythonEntry.cpp is the source of the shared libraries; see fp4_add_c_library.
fp4_add_library(FP4Bindings
  Neighbours.cpp
  Tuning.cpp
  LINK FP4Tools)
