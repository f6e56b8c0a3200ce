fp4_add_library(FP4Atoms
  ExpandAtoms.cpp
  ExpandMatrixAtoms.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRMathDialect)
