cmake_minimum_required(VERSION 3.22)
project(HostCompiler LANGUAGES C CXX)

# fp4's libraries link MLIR as this says. add_subdirectory would do as well as find_package.
set(MLIR_LINK_MLIR_DYLIB ON)
find_package(FP4 REQUIRED COMPONENTS Pipelines)

add_executable(toy-run toy-run.cpp)
target_link_libraries(toy-run PRIVATE FP4::Pipelines)

enable_testing()
foreach(program model bufferized)
  add_test(NAME ${program} COMMAND toy-run ${PROJECT_SOURCE_DIR}/${program}.mlir)
endforeach()
