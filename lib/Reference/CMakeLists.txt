# The reference must stay independent of the compiler, so it links no pass.
fp4_add_library(FP4Reference
  Array.cpp
  RandomInputs.cpp
  Reference.cpp
  ReferenceFormats.cpp
  ReferenceLoops.cpp
  ReferenceScalars.cpp
  LINK FP4Dialect FP4Runtime)
