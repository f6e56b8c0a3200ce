fp4_add_library(FP4Raise
  Access.cpp
  Contraction.cpp
  Element.cpp
  Nibble.cpp
  Raise.cpp
  Reshape.cpp
  Term.cpp
  Tosa.cpp
  LINK FP4DialectUtils
  UPSTREAM MLIRPass MLIRTosaDialect)
