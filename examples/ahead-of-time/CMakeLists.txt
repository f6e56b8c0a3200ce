cmake_minimum_required(VERSION 3.22)
project(AheadOfTime LANGUAGES C)

# The runtime needs no MLIR.
find_package(FP4 REQUIRED COMPONENTS Runtime)
set(FP4_TARGET cpu CACHE STRING "cpu, or an NVIDIA chip such as sm_90")

add_custom_command(
  OUTPUT linear.o linear.h
  COMMAND FP4::fp4-compile ${PROJECT_SOURCE_DIR}/linear.mlir --target=${FP4_TARGET} --emit=object
  DEPENDS linear.mlir)
add_executable(linear main.c linear.o linear.h)
target_include_directories(linear PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(linear PRIVATE FP4::Runtime)

if(FP4_TARGET MATCHES "^sm_")
  find_package(CUDAToolkit REQUIRED)
  target_compile_definitions(linear PRIVATE USE_CUDA)
  target_link_libraries(linear PRIVATE CUDA::cudart)
endif()

enable_testing()
add_test(NAME linear COMMAND linear)
