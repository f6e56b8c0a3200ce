//===- declarations.cpp - Our declarations against the vendors' -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Drivers.h"

#include <cstddef>
#include <type_traits>

using namespace mlir::fp4::runtime;

/// Whether a parameter is passed as ours is. A handle may be a 64-bit integer.
template <typename Ours, typename Theirs>
constexpr bool passesAlike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Pointee = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    if constexpr (!std::is_void_v<Pointee>)
      return passesAlike<Pointee,
                         std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  }
  return sizeof(Ours) == sizeof(Theirs) &&
         std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
}

template <typename... Ours>
struct Declaration {
  template <typename Result, typename... Theirs>
  static constexpr bool matches(Result (*)(Theirs...)) {
    return sizeof(Result) == sizeof(int) &&
           (passesAlike<Ours, Theirs>() && ...);
  }
};

#define FP4_CHECK(symbol, ...)                                                 \
  static_assert(Declaration<__VA_ARGS__>::matches(symbol), #symbol);

#ifdef FP4_CHECK_CUDA
#include <cuda.h>

// Newer headers redirect this name, whose symbol every driver still has.
#undef cuEventElapsedTime
#define cuEventElapsedTime cuEventElapsedTime_v2
#define FP4_CHECK_COMMON(name, cuda, hip, ...) FP4_CHECK(cuda, __VA_ARGS__)
FP4_GPU_FUNCTIONS(FP4_CHECK_COMMON)
FP4_CUDA_FUNCTIONS(FP4_CHECK)
static_assert(cudaAttributes.multiprocessors ==
              CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(cudaAttributes.majorVersion ==
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(cudaAttributes.minorVersion ==
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(errorOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(errorNotSupported == CUDA_ERROR_NOT_SUPPORTED);
static_assert(cudaStaticSharedBytes == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
static_assert(cudaSharedCarveout ==
              CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
static_assert(cudaMultiprocessorSharedBytes ==
              CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
static_assert(cudaThreadRegisters == CU_FUNC_ATTRIBUTE_NUM_REGS);
static_assert(cudaMultiprocessorRegisters ==
              CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
static_assert(cudaMaxDynamicSharedBytes ==
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(cudaPoolReleaseThreshold == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
static_assert(captureThreadLocal == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
static_assert(captureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(streamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(CUDALaunchAttribute::programmaticStreamSerialization ==
              CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(sizeof(CUDALaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(CUDALaunchAttribute, value) ==
              offsetof(CUlaunchAttribute, value));
static_assert(offsetof(CUDALaunchConfig, stream) ==
              offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(CUDALaunchConfig, numAttributes) ==
              offsetof(CUlaunchConfig, numAttrs));
#endif

#ifdef FP4_CHECK_HIP
#define __HIP_PLATFORM_AMD__
// Leaves out the templates that overload the C functions.
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>

// This one has overloads all the same.
#define hipMallocAsync                                                         \
  static_cast<hipError_t (*)(void **, size_t, hipStream_t)>(hipMallocAsync)
#define FP4_CHECK_COMMON(name, cuda, hip, ...) FP4_CHECK(hip, __VA_ARGS__)
FP4_GPU_FUNCTIONS(FP4_CHECK_COMMON)
FP4_HIP_FUNCTIONS(FP4_CHECK)
static_assert(hipAttributes.multiprocessors ==
              hipDeviceAttributeMultiprocessorCount);
static_assert(hipAttributes.majorVersion ==
              hipDeviceAttributeComputeCapabilityMajor);
static_assert(hipAttributes.minorVersion ==
              hipDeviceAttributeComputeCapabilityMinor);
static_assert(errorOutOfMemory == hipErrorOutOfMemory);
static_assert(captureThreadLocal == hipStreamCaptureModeThreadLocal);
static_assert(errorNotSupported == hipErrorNotSupported);
static_assert(hipCopyDefault == hipMemcpyDefault);
#endif
