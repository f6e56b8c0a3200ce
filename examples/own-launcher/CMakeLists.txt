cmake_minimum_required(VERSION 3.22)
project(OwnLauncher LANGUAGES C)

# Only the compiler is used: launch.py links nothing of fp4's.
find_package(FP4 REQUIRED COMPONENTS Compiler)
find_package(Python3 REQUIRED)
set(FP4_TARGET cpu CACHE STRING "cpu, or an NVIDIA chip such as sm_90")

set(compile FP4::fp4-compile ${PROJECT_SOURCE_DIR}/layers.mlir --target=${FP4_TARGET})
add_custom_command(
  OUTPUT layers.json layers.bin
  COMMAND ${compile} --emit=abi -o layers.json
  COMMAND ${compile} --emit=binary -o layers.bin
  DEPENDS layers.mlir)

if(FP4_TARGET STREQUAL cpu)
  set_source_files_properties(layers.bin PROPERTIES EXTERNAL_OBJECT ON)
  add_library(layers MODULE layers.bin)
  set_target_properties(layers PROPERTIES LINKER_LANGUAGE C)
  set(image $<TARGET_FILE:layers>)
else()
  add_custom_target(layers ALL DEPENDS layers.bin)
  set(image layers.bin)
endif()

enable_testing()
add_test(NAME launch
  COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/launch.py layers.json ${image})
