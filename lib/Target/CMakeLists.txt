fp4_add_library(FP4Target
  CPU.cpp
  Chip.cpp
  LINK FP4Dialect
  UPSTREAM MLIRIR)
