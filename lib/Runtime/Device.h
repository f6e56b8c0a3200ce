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
#include <vector>

namespace mlir::fp4::runtime {

/// Sets this thread's `fp4_last_error`, and returns `status`.
fp4_status fail(fp4_status status, std::string message);

/// What a device keeps of a program between launches.
class LoadedProgram {
public:
  virtual ~LoadedProgram() = default;
};

/// Gives `program` its loaded form, unless another thread just has.
void publish(Program &program, std::unique_ptr<LoadedProgram> loaded);

/// Memory that a call was given, or allocated.
struct Allocation {
  fp4_buffer buffer;
  int64_t elementBytes;
  /// Among the call's buffers; -1 for a temporary.
  int64_t index;
  bool isWritable;
};

struct Launch {
  Program &program;
  int64_t kernel;
  int64_t workgroups;
  int64_t threads;
  /// Shared memory beyond what the kernel declares.
  int64_t sharedBytes;
  void **arguments;
  /// Whether the kernel may start before the one before it ends.
  bool overlapped;
  /// Recorded only for the simulator.
  const std::vector<Allocation> &allocations;
};

/// Every function is safe to call from several threads, and reports through
/// `fail`. Those with a stream only queue their work.
class Device {
public:
  virtual ~Device() = default;

  virtual std::string getName() const = 0;
  virtual std::string getDriver() const { return "none"; }
  /// Ten times the major version plus the minor one, on a GPU.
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

/// The CPU, whose memory the simulator shares.
class HostDevice : public Device {
public:
  std::string getName() const override;
  int getMultiprocessors() const override;
  fp4_status launch(const Launch &launch, void *stream) override;
  fp4_status allocate(size_t bytes, void *stream, void *&memory) override;
  void release(void *memory, void *stream) override;
  fp4_status copy(void *to, const void *from, size_t bytes) override;
  fp4_status measure(const Work &work, double &seconds) override;
};

fp4_status getCUDADevice(int index, Device *&device);
fp4_status getHIPDevice(int index, Device *&device);

/// The median of several `sample`s, after one that warms up.
fp4_status takeMedian(const std::function<fp4_status(double &)> &sample,
                      double &median);

} // namespace mlir::fp4::runtime

#endif // FP4_LIB_RUNTIME_DEVICE_H
