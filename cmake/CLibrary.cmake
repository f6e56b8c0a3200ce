# Chooses the library of the C API that hosts get, as FP4::Compiler.

set(has_archives OFF)
if(EXISTS ${LLVM_LIBRARY_DIR}/libMLIRIR.a AND EXISTS ${LLVM_LIBRARY_DIR}/libLLVMCore.a)
  set(has_archives ON)
endif()
option(FP4_SELF_CONTAINED
  "Give hosts a C API with a private copy of LLVM, which no other copy can disturb" ${has_archives})
if(FP4_SELF_CONTAINED)
  set(FP4_C_LIBRARY FP4SelfContained)
  if(PROJECT_IS_TOP_LEVEL)
    set_target_properties(FP4SelfContained PROPERTIES EXCLUDE_FROM_ALL OFF)
  endif()
else()
  set(FP4_C_LIBRARY FP4)
endif()
target_include_directories(${FP4_C_LIBRARY} INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
fp4_export(${FP4_C_LIBRARY} Compiler)
