//===- Device.h - Where kernels run -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_RUNTIME_DEVICE_H
#define FP4_LIB_RUNTIME_DEVICE_H

#include "ABI.h"

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace mlir::fp4::runtime {

/// Sets this thread's `fp4_last_error`, and returns `status`.
fp4_status fail(fp4_status status, std::string message);

/// What a device keeps of a program between launches.
class LoadedProgram {
public:
  virtual ~LoadedProgram() = default;
};

struct Launch {
  Program &program;
  int64_t kernel;
  int64_t workgroups;
  int64_t threads;
  void **arguments;
};

/// Every function is safe to call from several threads, and reports through
/// `fail`. Those with a stream only queue their work.
class Device {
public:
  virtual ~Device() = default;

  virtual std::string getName() const = 0;
  /// Ten times the major version plus the minor one, on NVIDIA.
  virtual int getComputeCapability() const { return 0; }
  virtual int getMultiprocessors() const = 0;

  virtual fp4_status launch(const Launch &launch, void *stream) = 0;
  virtual fp4_status allocate(size_t bytes, void *stream, void *&memory) = 0;
  virtual void release(void *memory, void *stream) = 0;
  /// Copies from or to the host, after the work on the default stream.
  virtual fp4_status copy(void *to, const void *from, size_t bytes) = 0;

  using Work = std::function<fp4_status(void *stream)>;
  /// The median time of `work`, without the host's share where a device can
  /// replay it.
  virtual fp4_status measure(const Work &work, double &seconds) = 0;
};

/// Finds a device, which lives as long as the process.
fp4_status getDevice(Platform platform, int index, Device *&device);

Device &getHostDevice();
fp4_status getCUDADevice(int index, Device *&device);

/// The median of several `sample`s, after one that warms up.
fp4_status takeMedian(const std::function<fp4_status(double &)> &sample,
                      double &median);

} // namespace mlir::fp4::runtime

#endif // FP4_LIB_RUNTIME_DEVICE_H
