cmake_minimum_required(VERSION 3.22)
project(UpstreamHost LANGUAGES C CXX)

find_package(FP4 REQUIRED)
set(FP4_TARGET cpu CACHE STRING "cpu, or an NVIDIA chip such as sm_90")

if(FP4_TARGET MATCHES "^sm_")
  set(to_llvm --gpu-module-to-binary=format=isa --gpu-to-llvm)
else()
  set(to_llvm --convert-to-llvm)
endif()
add_custom_command(
  OUTPUT model.o
  COMMAND FP4::fp4-opt ${PROJECT_SOURCE_DIR}/model.mlir -o lowered.mlir
    "--fp4-pipeline=target=${FP4_TARGET} runtime=false" --fp4-launches-to-calls
    --convert-elementwise-to-linalg
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops \
function-boundary-type-conversion=identity-layout-map"
    --buffer-deallocation-pipeline --convert-bufferization-to-memref --convert-linalg-to-loops
    --expand-strided-metadata --lower-affine --gpu-async-region --convert-scf-to-cf
    --finalize-memref-to-llvm=use-generic-functions ${to_llvm} --reconcile-unrealized-casts
  COMMAND mlir-translate lowered.mlir --mlir-to-llvmir -o model.ll
  COMMAND llc model.ll --filetype=obj --relocation-model=pic -o model.o
  DEPENDS model.mlir
  VERBATIM)
add_executable(model main.c model.o)
target_link_libraries(model PRIVATE m)

if(FP4_TARGET MATCHES "^sm_")
  find_package(CUDAToolkit REQUIRED)
  target_sources(model PRIVATE cuda-runtime.c)
  target_compile_definitions(model PRIVATE USE_CUDA)
  target_link_libraries(model PRIVATE CUDA::cuda_driver)
endif()

enable_testing()
add_test(NAME model COMMAND model)
