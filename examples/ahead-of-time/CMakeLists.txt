cmake_minimum_required(VERSION 3.22)
project(AheadOfTime LANGUAGES C CXX)

set(FP4_TARGET cpu CACHE STRING "cpu or cpu:NAME, or NVIDIA chips such as sm_80,sm_90a")
set(FP4_SOURCE "" CACHE PATH "When cross-compiling: fp4's source, to build the runtime from")

# The runtime needs no MLIR.
if(FP4_SOURCE)
  set(FP4_RUNTIME_ONLY ON)
  add_subdirectory(${FP4_SOURCE} fp4)
  find_program(compiler fp4-compile REQUIRED)
else()
  find_package(FP4 REQUIRED COMPONENTS Runtime)
  set(compiler FP4::fp4-compile)
endif()

add_custom_command(
  OUTPUT linear.o linear.h
  COMMAND ${compiler} ${PROJECT_SOURCE_DIR}/linear.mlir --target=${FP4_TARGET} --emit=object
  DEPENDS linear.mlir)
add_executable(linear main.c linear.o linear.h)
target_include_directories(linear PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(linear PRIVATE FP4::Runtime)

if(FP4_TARGET MATCHES "sm_")
  find_package(CUDAToolkit REQUIRED)
  target_compile_definitions(linear PRIVATE USE_CUDA)
  target_link_libraries(linear PRIVATE CUDA::cudart)
endif()

enable_testing()
add_test(NAME linear COMMAND linear)
