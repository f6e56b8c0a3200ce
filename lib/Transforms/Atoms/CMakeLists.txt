fp4_add_library(FP4Atoms
  ConvertVectors.cpp
  DecodedTiles.cpp
  Decoder.cpp
  Dots.cpp
  ExpandAtoms.cpp
  FloatPairs.cpp
  ScaledTiles.cpp
  SharedTiles.cpp
  SumTiles.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRMathDialect)
