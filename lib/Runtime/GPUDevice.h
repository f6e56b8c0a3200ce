//===- GPUDevice.h - What CUDA and HIP have in common -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_RUNTIME_GPUDEVICE_H
#define FP4_LIB_RUNTIME_GPUDEVICE_H

#include "Device.h"
#include "Drivers.h"

#include <initializer_list>

namespace mlir::fp4::runtime {

/// A loaded driver and its devices.
class GPUDriver : public GPUFunctions {
public:
  GPUDriver(const char *name, DeviceAttributes attributes)
      : name(name), attributes(attributes) {}

  fp4_status findDevice(int index, Device *&device) const;
  /// Success, or an error that says we could not do `action`.
  fp4_status check(int result, const std::string &action) const;

  const char *name;
  DeviceAttributes attributes;

protected:
  /// Opens one of `files`, or else sets the error.
  void open(std::initializer_list<const char *> files);

  template <typename Function>
  void find(Function &function, const char *symbol) {
    function = reinterpret_cast<Function>(findSymbol(symbol));
  }

  /// Unless something was missing, starts the driver and makes its devices.
  void start(const std::function<Device *(int handle)> &createDevice);

private:
  void *findSymbol(const char *symbol);
  std::string describe(int result) const;

  void *library = nullptr;
  /// Why the driver cannot be used; empty if it can.
  std::string error;
  std::vector<Device *> devices;
};

/// Owns one of a driver's objects.
struct Handle {
  explicit Handle(int (*destroy)(void *)) : destroy(destroy) {}
  Handle(const Handle &) = delete;
  Handle &operator=(const Handle &) = delete;
  ~Handle() {
    if (value)
      destroy(value);
  }

  int (*destroy)(void *);
  void *value = nullptr;
};

class GPUDevice : public Device {
public:
  GPUDevice(const GPUDriver &driver, int handle)
      : handle(handle), driver(driver) {}

  std::string getName() const override;
  std::string getDriver() const override;
  int getComputeCapability() const override;
  int getMultiprocessors() const override;
  fp4_status launch(const Launch &launch, void *stream) override;
  fp4_status allocate(size_t bytes, void *stream, void *&memory) override;
  void release(void *memory, void *stream) override;
  fp4_status copy(void *to, const void *from, size_t bytes) override;
  fp4_status measure(const Work &work, double &seconds) override;

protected:
  // These return the driver's error codes.

  /// Makes this device the thread's, in place of `previous`, and undoes that.
  virtual int enter() = 0;
  virtual void leave(int previous) = 0;
  /// Loads the program if need be.
  virtual int findKernel(Program &program, int64_t index, void *&kernel) = 0;
  virtual int launchKernel(void *kernel, const Launch &launch, void *stream);
  virtual int copyMemory(void *to, const void *from, size_t bytes) = 0;

  virtual int64_t getMaxWorkgroups(int64_t threads) const = 0;

  int getAttribute(int attribute) const;

  int handle;

private:
  template <typename BodyFn>
  fp4_status onDevice(BodyFn body);
  fp4_status measureGraph(const Work &work, double &seconds);

  const GPUDriver &driver;
  /// Some virtual GPUs cannot allocate in a stream's order.
  std::atomic<bool> hasMemoryPools = true;
};

} // namespace mlir::fp4::runtime

#endif // FP4_LIB_RUNTIME_GPUDEVICE_H
