# What a host needs to bring products in and to lower them itself. Like the dialect, it links no GPU
# dialect.
fp4_add_library(FP4Rewrites
  BufferizableOpInterfaceImpl.cpp
  Decompose.cpp
  LINK FP4Raise
  UPSTREAM MLIRPass)
