# The initial cache of the project's own builds: cmake -C cmake/Defaults.cmake
# With clang and one precompiled header, a clean build takes minutes on two cores.

find_program(CMAKE_C_COMPILER NAMES clang-22 cc)
find_program(CMAKE_CXX_COMPILER NAMES clang++-22 c++)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
# The time goes to upstream's code, so more would only slow the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG" CACHE STRING "")

find_program(FP4_LLD ld.lld-22)
if(FP4_LLD AND CMAKE_CXX_COMPILER MATCHES "clang")
  foreach(kind EXE MODULE SHARED)
    set(CMAKE_${kind}_LINKER_FLAGS -fuse-ld=lld CACHE STRING "")
  endforeach()
endif()

if(DEFINED ENV{MLIR_DIR})
  set(MLIR_DIR $ENV{MLIR_DIR} CACHE PATH "" FORCE)
endif()
