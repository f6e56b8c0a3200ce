//===- CUDADriver.h - The CUDA driver, loaded at run time -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Declared here so that building needs no toolkit. Handles are `void *`, and
// each function returns a `CUresult`, which is 0 on success.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_RUNTIME_CUDADRIVER_H
#define FP4_LIB_RUNTIME_CUDADRIVER_H

#include <cstddef>
#include <string>

// X(name, symbol's suffix, parameters...)
#define FP4_CUDA_FUNCTIONS(X)                                                  \
  X(cuInit, "", unsigned)                                                      \
  X(cuGetErrorString, "", int, const char **)                                  \
  X(cuDeviceGetCount, "", int *)                                               \
  X(cuDeviceGet, "", int *, int)                                               \
  X(cuDeviceGetName, "", char *, int, int)                                     \
  X(cuDeviceGetAttribute, "", int *, int, int)                                 \
  X(cuDevicePrimaryCtxRetain, "", void **, int)                                \
  X(cuCtxGetDevice, "", int *)                                                 \
  X(cuCtxPushCurrent, "_v2", void *)                                           \
  X(cuCtxPopCurrent, "_v2", void **)                                           \
  X(cuCtxSynchronize, "")                                                      \
  X(cuLibraryLoadData, "", void **, const void *, int *, void **, unsigned,    \
    int *, void **, unsigned)                                                  \
  X(cuLibraryGetKernel, "", void **, void *, const char *)                     \
  X(cuLibraryUnload, "", void *)                                               \
  X(cuLaunchKernel, "", void *, unsigned, unsigned, unsigned, unsigned,        \
    unsigned, unsigned, unsigned, void *, void **, void **)                    \
  X(cuMemAllocAsync, "", void **, size_t, void *)                              \
  X(cuMemFreeAsync, "", void *, void *)                                        \
  X(cuMemcpy, "", void *, const void *, size_t)                                \
  X(cuStreamCreate, "", void **, unsigned)                                     \
  X(cuStreamDestroy, "_v2", void *)                                            \
  X(cuStreamBeginCapture, "_v2", void *, int)                                  \
  X(cuStreamEndCapture, "", void *, void **)                                   \
  X(cuGraphInstantiateWithFlags, "", void **, void *, unsigned long long)      \
  X(cuGraphLaunch, "", void *, void *)                                         \
  X(cuGraphDestroy, "", void *)                                                \
  X(cuGraphExecDestroy, "", void *)                                            \
  X(cuEventCreate, "", void **, unsigned)                                      \
  X(cuEventDestroy, "_v2", void *)                                             \
  X(cuEventRecord, "", void *, void *)                                         \
  X(cuEventSynchronize, "", void *)                                            \
  X(cuEventElapsedTime, "", float *, void *, void *)

namespace mlir::fp4::runtime {

struct CUDADriver {
  static constexpr int errorOutOfMemory = 2;
  static constexpr int attributeMultiprocessors = 16;
  static constexpr int attributeMajorVersion = 75;
  static constexpr int attributeMinorVersion = 76;
  static constexpr int captureThreadLocal = 1;

  /// The driver, loaded and initialized on first use.
  static const CUDADriver &get();

  /// Why the driver cannot be used; empty if it can.
  std::string error;

#define FP4_DECLARE(name, suffix, ...) int (*name)(__VA_ARGS__) = nullptr;
  FP4_CUDA_FUNCTIONS(FP4_DECLARE)
#undef FP4_DECLARE

  std::string describe(int result) const;
};

} // namespace mlir::fp4::runtime

#endif // FP4_LIB_RUNTIME_CUDADRIVER_H
