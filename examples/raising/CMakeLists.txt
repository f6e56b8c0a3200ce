cmake_minimum_required(VERSION 3.22)
project(Raising LANGUAGES C)

find_package(FP4 REQUIRED COMPONENTS Runtime)
add_custom_command(
  OUTPUT checkpoint.o checkpoint.h
  COMMAND FP4::fp4-compile ${PROJECT_SOURCE_DIR}/checkpoint.mlir --emit=object
  DEPENDS checkpoint.mlir)
add_executable(layer main.c checkpoint.o checkpoint.h)
target_include_directories(layer PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(layer PRIVATE FP4::Runtime)

enable_testing()
add_test(NAME layer COMMAND layer)
