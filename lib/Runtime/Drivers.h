//===- Drivers.h - The vendors' drivers, loaded at run time -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Declared here so that building needs no toolkit. Handles are `void *`, and
// each function returns an error code, which is 0 on success.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_RUNTIME_DRIVERS_H
#define FP4_LIB_RUNTIME_DRIVERS_H

#include <array>
#include <cstddef>

// X(name, CUDA's symbol, HIP's symbol, parameters...)
#define FP4_GPU_FUNCTIONS(X)                                                   \
  X(init, cuInit, hipInit, unsigned)                                           \
  X(getErrorString, cuGetErrorString, hipDrvGetErrorString, int,               \
    const char **)                                                             \
  X(getVersion, cuDriverGetVersion, hipDriverGetVersion, int *)                \
  X(getDeviceCount, cuDeviceGetCount, hipGetDeviceCount, int *)                \
  X(getDevice, cuDeviceGet, hipDeviceGet, int *, int)                          \
  X(getDeviceName, cuDeviceGetName, hipDeviceGetName, char *, int, int)        \
  X(getAttribute, cuDeviceGetAttribute, hipDeviceGetAttribute, int *, int,     \
    int)                                                                       \
  X(getCurrentDevice, cuCtxGetDevice, hipGetDevice, int *)                     \
  X(synchronize, cuCtxSynchronize, hipDeviceSynchronize, )                     \
  X(launch, cuLaunchKernel, hipModuleLaunchKernel, void *, unsigned, unsigned, \
    unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **,         \
    void **)                                                                   \
  X(allocate, cuMemAllocAsync, hipMallocAsync, void **, size_t, void *)        \
  X(release, cuMemFreeAsync, hipFreeAsync, void *, void *)                     \
  X(allocateNow, cuMemAlloc_v2, hipMalloc, void **, size_t)                    \
  X(releaseNow, cuMemFree_v2, hipFree, void *)                                 \
  X(awaitStream, cuStreamSynchronize, hipStreamSynchronize, void *)            \
  X(createStream, cuStreamCreate, hipStreamCreateWithFlags, void **, unsigned) \
  X(destroyStream, cuStreamDestroy_v2, hipStreamDestroy, void *)               \
  X(beginCapture, cuStreamBeginCapture_v2, hipStreamBeginCapture, void *, int) \
  X(endCapture, cuStreamEndCapture, hipStreamEndCapture, void *, void **)      \
  X(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags,    \
    void **, void *, unsigned long long)                                       \
  X(replay, cuGraphLaunch, hipGraphLaunch, void *, void *)                     \
  X(destroyGraph, cuGraphDestroy, hipGraphDestroy, void *)                     \
  X(destroyReplay, cuGraphExecDestroy, hipGraphExecDestroy, void *)            \
  X(createEvent, cuEventCreate, hipEventCreateWithFlags, void **, unsigned)    \
  X(destroyEvent, cuEventDestroy_v2, hipEventDestroy, void *)                  \
  X(recordEvent, cuEventRecord, hipEventRecord, void *, void *)                \
  X(awaitEvent, cuEventSynchronize, hipEventSynchronize, void *)               \
  X(getElapsed, cuEventElapsedTime, hipEventElapsedTime, float *, void *,      \
    void *)

// X(symbol, parameters...)
#define FP4_CUDA_FUNCTIONS(X)                                                  \
  X(cuDevicePrimaryCtxRetain, void **, int)                                    \
  X(cuCtxPushCurrent_v2, void *)                                               \
  X(cuCtxPopCurrent_v2, void **)                                               \
  X(cuLibraryLoadData, void **, const void *, int *, void **, unsigned, int *, \
    void **, unsigned)                                                         \
  X(cuLibraryGetKernel, void **, void *, const char *)                         \
  X(cuLibraryGetGlobal, void **, size_t *, void *, const char *)               \
  X(cuCtxGetId, void *, unsigned long long *)                                  \
  X(cuThreadExchangeStreamCaptureMode, int *)                                  \
  X(cuMemcpyAsync, void *, const void *, size_t, void *)                       \
  X(cuLibraryUnload, void *)                                                   \
  X(cuKernelGetAttribute, int *, int, void *, int)                             \
  X(cuKernelSetAttribute, int, int, void *, int)                               \
  X(cuLaunchKernelEx, const CUDALaunchConfig *, void *, void **, void **)      \
  X(cuDeviceGetDefaultMemPool, void **, int)                                   \
  X(cuMemPoolGetAttribute, void *, int, void *)                                \
  X(cuMemPoolSetAttribute, void *, int, void *)                                \
  X(cuMemcpy, void *, const void *, size_t)

#define FP4_HIP_FUNCTIONS(X)                                                   \
  X(hipSetDevice, int)                                                         \
  X(hipModuleLoadData, void **, const void *)                                  \
  X(hipModuleGetFunction, void **, void *, const char *)                       \
  X(hipModuleUnload, void *)                                                   \
  X(hipMemcpy, void *, const void *, size_t, int)

namespace mlir::fp4::runtime {

struct CUDALaunchAttribute {
  static constexpr int programmaticStreamSerialization = 6;

  int id;
  alignas(8) std::array<int, 16> value;
};

struct CUDALaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  void *stream;
  CUDALaunchAttribute *attributes;
  unsigned numAttributes;
};

/// A driver's numbers for the attributes of a device.
struct DeviceAttributes {
  int multiprocessors, majorVersion, minorVersion;
};

inline constexpr int cudaStaticSharedBytes = 1;
inline constexpr int cudaThreadRegisters = 4;
inline constexpr int cudaMaxDynamicSharedBytes = 8;
inline constexpr int cudaSharedCarveout = 9;
inline constexpr int cudaMultiprocessorSharedBytes = 81;
inline constexpr int cudaMultiprocessorRegisters = 82;
inline constexpr int cudaPoolReleaseThreshold = 4;
inline constexpr DeviceAttributes cudaAttributes = {16, 75, 76};
inline constexpr DeviceAttributes hipAttributes = {63, 23, 61};
inline constexpr int hipCopyDefault = 4;
// The same in both drivers.
inline constexpr int errorOutOfMemory = 2;
inline constexpr int errorNotSupported = 801;
inline constexpr int captureThreadLocal = 1;
inline constexpr int captureRelaxed = 2;
inline constexpr unsigned streamNonBlocking = 1;

#define FP4_DECLARE(name, ...) int (*name)(__VA_ARGS__) = nullptr;
#define FP4_DECLARE_COMMON(name, cuda, hip, ...) FP4_DECLARE(name, __VA_ARGS__)
struct GPUFunctions {
  FP4_GPU_FUNCTIONS(FP4_DECLARE_COMMON)
};
struct CUDAFunctions {
  FP4_CUDA_FUNCTIONS(FP4_DECLARE)
};
struct HIPFunctions {
  FP4_HIP_FUNCTIONS(FP4_DECLARE)
};
#undef FP4_DECLARE_COMMON
#undef FP4_DECLARE

} // namespace mlir::fp4::runtime

#endif // FP4_LIB_RUNTIME_DRIVERS_H
