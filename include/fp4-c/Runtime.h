//===- Runtime.h - Calling compiled functions ---------------------*- C -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// What a program needs to call a compiled function. The library behind this
// header holds no LLVM, and loads a GPU's driver when it is first needed.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_C_RUNTIME_H
#define FP4_C_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FP4_MAX_RANK 6

typedef enum fp4_status {
  FP4_SUCCESS = 0,
  /// A buffer has the wrong shape, strides or address.
  FP4_INVALID_ARGUMENT = 1,
  /// The IR is invalid, or cannot be compiled for the target.
  FP4_COMPILE_ERROR = 2,
  /// The driver or the device is missing, or the driver failed.
  FP4_DEVICE_ERROR = 3,
  FP4_OUT_OF_MEMORY = 4,
} fp4_status;

/// An argument or a result.
///
/// A tensor is in the target's memory. Its sizes and strides count elements, or
/// bytes for FP4, and its last stride is 1. A scalar has rank 0 and is in host
/// memory. A result must not overlap a matrix, a vector, their scales, or what
/// a prologue computes the vector from. One that is an argument with slices
/// inserted may be that argument's buffer, and is then updated in place.
typedef struct fp4_buffer {
  void *data;
  int64_t rank;
  int64_t sizes[FP4_MAX_RANK];
  int64_t strides[FP4_MAX_RANK];
} fp4_buffer;

/// Flags of `fp4_call_options`.
enum {
  /// Run nothing: check the arguments, and set each result's rank and sizes.
  FP4_QUERY_RESULTS = 1,
};

/// All zeros, like a null pointer, means the default stream of device 0.
typedef struct fp4_call_options {
  /// A `CUstream` or `hipStream_t`. Kernels are queued on it, and the call does
  /// not wait.
  void *stream;
  int32_t device;
  uint32_t flags;
} fp4_call_options;

/// A compiled function. `buffers` holds the arguments, then the results.
typedef fp4_status (*fp4_entry)(fp4_buffer *buffers,
                                const fp4_call_options *options);

/// What went wrong in this thread's last failed call. Valid until the next one.
const char *fp4_last_error(void);

#ifdef __cplusplus
}
#endif

#endif // FP4_C_RUNTIME_H
