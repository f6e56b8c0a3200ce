//===- ABI.h - What generated code calls ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An entry calls `fp4rt_begin`, then any of the others, then `fp4rt_end`. Once
// a call has failed, or if it only queries its results, nothing is allocated or
// launched.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_RUNTIME_ABI_H
#define FP4_LIB_RUNTIME_ABI_H

#include "fp4-c/Runtime.h"

#include <array>
#include <atomic>
#include <cstdint>

namespace mlir::fp4::runtime {

class Call;
class LoadedProgram;

enum class Platform : int64_t {
  Host,
  CUDA,
  HIP,
  Simulator
}; // NOLINT(performance-enum-size)

/// A kernel for the host. `arguments` points to each argument's value.
using HostKernel = void (*)(void **arguments, int64_t workgroup);

/// A variable of the PTX, and what it holds.
struct DeviceConstant {
  const char *name;
  const void *data;
  int64_t bytes;
};

/// The kernels of one module. The compiler defines it, under `programSymbol`.
struct Program {
  Platform platform;
  const char *target;
  /// PTX, a code object, an array of `HostKernel`, or the simulator's `Device`.
  const void *image;
  int64_t numKernels;
  const char *const *kernelNames;
  /// Set by the first launch.
  std::atomic<LoadedProgram *> loaded;
  /// LLVM's features of the CPU that the host's kernels need.
  const char *cpuFeatures;
  int64_t numConstants;
  const DeviceConstant *const *constants;
};

/// One target's version of an entry, in an object that has several.
struct Candidate {
  Platform platform;
  const char *target;
  /// It needs this compute capability or, unless it is exact, any later one.
  int64_t capability;
  int64_t isExact;
  fp4_entry entry;
};

inline constexpr const char *programSymbol = "fp4_program";

enum class Role : int64_t {
  Tensor,
  Scalar,
  Result
}; // NOLINT(performance-enum-size)

/// What a function expects of one buffer.
struct BufferSpec {
  Role role;
  int64_t elementBytes;
  int64_t rank;
  /// -1 where any size will do.
  std::array<int64_t, FP4_MAX_RANK> sizes;
};

extern "C" {
Call *fp4rt_begin(Program *program, const fp4_call_options *options);
/// Checks a buffer and returns its data; a scalar's can always be read.
const void *fp4rt_bind(Call *call, fp4_buffer *buffer, int64_t index,
                       const BufferSpec *spec);
void fp4rt_check(Call *call, const char *what, int64_t expected, int64_t found);
void fp4rt_result_size(Call *call, fp4_buffer *buffer, int64_t index,
                       int64_t dim, int64_t size);
/// Device memory that lasts until the call's kernels have run.
void *fp4rt_allocate(Call *call, int64_t elements, int64_t elementBytes);
void fp4rt_launch(Call *call, int64_t kernel, int64_t workgroups,
                  int64_t threads, int64_t sharedBytes, void **arguments,
                  int64_t overlapped);
fp4_status fp4rt_end(Call *call);

/// Calls the first of `candidates` that the device of `options` runs.
fp4_status fp4rt_dispatch(const Candidate *const *candidates, int64_t count,
                          fp4_buffer *buffers, const fp4_call_options *options);
}

} // namespace mlir::fp4::runtime

#endif // FP4_LIB_RUNTIME_ABI_H
