fp4_add_library(FP4Backend
  Assemble.cpp
  Codegen.cpp
  Embed.cpp
  HalfBits.cpp
  JIT.cpp
  LoadedObject.cpp
  LINK FP4Conversion FP4Runtime FP4Target)

# Code objects are linked in-process, so that no ROCm is needed.
find_library(FP4_LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(FP4_LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
target_link_libraries(FP4Backend PUBLIC ${FP4_LLD_ELF} ${FP4_LLD_COMMON})
