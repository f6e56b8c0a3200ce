//===- cuda-runtime.c - What upstream's GPU lowering calls ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// MLIR has these functions in `libmlir_cuda_runtime`, if it was built with
// MLIR_ENABLE_CUDA_RUNNER. Debian's was not.
//
//===----------------------------------------------------------------------===//

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define require(call) check(call, #call)

static void check(CUresult result, const char *call) {
  const char *message = "unknown error";
  if (result == CUDA_SUCCESS)
    return;
  cuGetErrorString(result, &message);
  fprintf(stderr, "%s: %s\n", call, message);
  exit(1);
}

/// Modules are loaded before `main`, so this cannot wait for it.
static void start(void) {
  static CUcontext context;
  CUdevice device = 0;
  if (context)
    return;
  require(cuInit(0));
  require(cuDeviceGet(&device, 0));
  require(cuDevicePrimaryCtxRetain(&context, device));
  require(cuCtxSetCurrent(context));
}

void *allocateManaged(size_t bytes) {
  CUdeviceptr memory = 0;
  start();
  // Upstream's deallocation asks for empty arrays, which the driver refuses.
  require(
      cuMemAllocManaged(&memory, bytes > 0 ? bytes : 1, CU_MEM_ATTACH_GLOBAL));
  return (void *)memory;
}

void freeManaged(void *memory) { require(cuMemFree((CUdeviceptr)memory)); }

CUmodule mgpuModuleLoadJIT(const char *ptx, int level) {
  CUmodule module = NULL;
  start();
  require(cuModuleLoadData(&module, ptx));
  return module;
}

/// This runs at exit, when the driver may already have shut down.
void mgpuModuleUnload(CUmodule module) { cuModuleUnload(module); }

CUfunction mgpuModuleGetFunction(CUmodule module, const char *name) {
  CUfunction kernel = NULL;
  require(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

void mgpuLaunchKernel(CUfunction kernel, intptr_t gridX, intptr_t gridY,
                      intptr_t gridZ, intptr_t blockX, intptr_t blockY,
                      intptr_t blockZ, int32_t sharedBytes, CUstream stream,
                      void **arguments, void **extra, size_t count) {
  if (sharedBytes > 0)
    require(cuFuncSetAttribute(
        kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, sharedBytes));
  require(cuLaunchKernel(kernel, gridX, gridY, gridZ, blockX, blockY, blockZ,
                         sharedBytes, stream, arguments, extra));
}

CUstream mgpuStreamCreate(void) {
  CUstream stream = NULL;
  require(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

void mgpuStreamSynchronize(CUstream stream) {
  require(cuStreamSynchronize(stream));
}

void mgpuStreamDestroy(CUstream stream) { require(cuStreamDestroy(stream)); }

void *mgpuMemAlloc(uint64_t bytes, CUstream stream, bool isHostShared) {
  CUdeviceptr memory = 0;
  if (bytes > 0)
    require(cuMemAlloc(&memory, bytes));
  return (void *)memory;
}

void mgpuMemFree(void *memory, CUstream stream) {
  require(cuMemFree((CUdeviceptr)memory));
}
