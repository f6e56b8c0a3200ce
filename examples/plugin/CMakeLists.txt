cmake_minimum_required(VERSION 3.22)
project(Plugin LANGUAGES C CXX)

find_package(FP4 REQUIRED COMPONENTS Plugin)
set(opt mlir-opt --load-dialect-plugin=$<TARGET_FILE:FP4::Plugin>
  --load-pass-plugin=$<TARGET_FILE:FP4::Plugin>)

# A plugin's passes have no flags of their own, so they go in a pipeline.
string(JOIN "," passes
  "transform-preload-library{transform-library-paths=${PROJECT_SOURCE_DIR}/tile-and-fuse.mlir}"
  transform-interpreter cse)
string(JOIN "," lowering
  fp4-decompose canonicalize "one-shot-bufferize{bufferize-function-boundaries}"
  scf-forall-to-for convert-linalg-to-loops "arith-expand{include-f4e2m1 include-f8e8m0}"
  expand-strided-metadata lower-affine convert-scf-to-cf convert-to-llvm
  reconcile-unrealized-casts)
add_custom_command(
  OUTPUT tiled.mlir lowered.mlir kernels.mlir
  COMMAND ${opt} ${PROJECT_SOURCE_DIR}/layer.mlir -o tiled.mlir
    "--pass-pipeline=builtin.module(${passes})"
  COMMAND ${opt} tiled.mlir -o lowered.mlir "--pass-pipeline=builtin.module(${lowering})"
  COMMAND ${opt} ${PROJECT_SOURCE_DIR}/layer.mlir -o kernels.mlir
    "--pass-pipeline=builtin.module(fp4-pipeline{target=sm_90})"
  DEPENDS layer.mlir tile-and-fuse.mlir
  VERBATIM)
add_custom_target(lower ALL DEPENDS tiled.mlir lowered.mlir kernels.mlir)

enable_testing()
add_test(NAME fused COMMAND FileCheck ${PROJECT_SOURCE_DIR}/tile-and-fuse.mlir
  --input-file=tiled.mlir)
add_test(NAME sums COMMAND mlir-runner lowered.mlir --entry-point-result=f32)
set_tests_properties(sums PROPERTIES PASS_REGULAR_EXPRESSION "^9\\.280000e\\+02")
add_test(NAME kernels COMMAND grep -q nvvm.kernel kernels.mlir)
