fp4_add_library(FP4Target
  Chip.cpp
  LINK FP4Dialect
  UPSTREAM MLIRIR)
