fp4_add_library(FP4Raise
  Access.cpp
  BuildProduct.cpp
  ByteFunction.cpp
  Contraction.cpp
  Element.cpp
  Evaluate.cpp
  LoopNest.cpp
  MapBuilder.cpp
  NearMiss.cpp
  Raise.cpp
  Reshape.cpp
  Term.cpp
  Tosa.cpp
  LINK FP4DialectUtils
  UPSTREAM MLIRPass MLIRTosaDialect)
