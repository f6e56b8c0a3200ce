//===- GPUDevice.cpp - What CUDA and HIP have in common -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GPUDevice.h"

#include <dlfcn.h>

using namespace mlir::fp4::runtime;

//===----------------------------------------------------------------------===//
// GPUDriver
//===----------------------------------------------------------------------===//

void GPUDriver::open(std::initializer_list<const char *> files) {
  // A copy that the process already has, such as PyTorch's, owns its streams.
  for (int mode : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW})
    for (const char *file : files)
      if (!library)
        library = dlopen(file, mode);
  if (!library)
    error = std::string("the ") + name + " is missing: " + dlerror();
}

void *GPUDriver::findSymbol(const char *symbol) {
  void *address = library ? dlsym(library, symbol) : nullptr;
  if (!address && error.empty())
    error = std::string("the ") + name + " is too old: expected " + symbol +
            ", found none";
  return address;
}

void GPUDriver::start(const std::function<Device *(int)> &createDevice) {
  if (!error.empty())
    return;
  int count = 0, result = init(0);
  if (result == 0)
    result = getDeviceCount(&count);
  if (result != 0)
    error = std::string("the ") + name + " did not start: " + describe(result);
  for (int ordinal = 0, handle = 0;
       ordinal < count && getDevice(&handle, ordinal) == 0; ++ordinal)
    devices.push_back(createDevice(handle));
}

fp4_status GPUDriver::findDevice(int index, Device *&device) const {
  if (!error.empty())
    return fail(FP4_DEVICE_ERROR, error);
  if (index < 0 || static_cast<size_t>(index) >= devices.size())
    return fail(FP4_DEVICE_ERROR, "expected a device below " +
                                      std::to_string(devices.size()) +
                                      ", found " + std::to_string(index));
  device = devices[index];
  return FP4_SUCCESS;
}

std::string GPUDriver::describe(int result) const {
  const char *text = nullptr;
  getErrorString(result, &text);
  return std::string(text ? text : "unknown error") + " (error " +
         std::to_string(result) + ")";
}

fp4_status GPUDriver::check(int result, const std::string &action) const {
  if (result == 0)
    return FP4_SUCCESS;
  return fail(result == errorOutOfMemory ? FP4_OUT_OF_MEMORY : FP4_DEVICE_ERROR,
              "could not " + action + ": " + describe(result));
}

//===----------------------------------------------------------------------===//
// GPUDevice
//===----------------------------------------------------------------------===//

template <typename BodyFn>
fp4_status GPUDevice::onDevice(BodyFn body) {
  int current = -1;
  if (driver.getCurrentDevice(&current) == 0 && current == handle)
    return body();
  if (fp4_status status = driver.check(enter(), "use the device"))
    return status;
  fp4_status status = body();
  leave(current);
  return status;
}

int GPUDevice::getAttribute(int attribute) const {
  int value = 0;
  driver.getAttribute(&value, attribute, handle);
  return value;
}

std::string GPUDevice::getDriver() const {
  int version = 0;
  driver.getVersion(&version);
  return driver.name + std::string(", version ") + std::to_string(version);
}

std::string GPUDevice::getName() const {
  std::array<char, 256> name{};
  driver.getDeviceName(name.data(), name.size() - 1, handle);
  return name.data();
}

int GPUDevice::getComputeCapability() const {
  return 10 * getAttribute(driver.attributes.majorVersion) +
         getAttribute(driver.attributes.minorVersion);
}

int GPUDevice::getMultiprocessors() const {
  return getAttribute(driver.attributes.multiprocessors);
}

int GPUDevice::launchKernel(void *kernel, const Launch &launch, void *stream) {
  return driver.launch(kernel, launch.workgroups, 1, 1, launch.threads, 1, 1,
                       launch.sharedBytes, stream, launch.arguments, nullptr);
}

fp4_status GPUDevice::launch(const Launch &launch, void *stream) {
  if (int64_t limit = getMaxWorkgroups(launch.threads);
      launch.workgroups > limit)
    return fail(FP4_INVALID_ARGUMENT,
                "expected at most " + std::to_string(limit) +
                    " workgroups of " + std::to_string(launch.threads) +
                    " threads, found " + std::to_string(launch.workgroups) +
                    "; split the call");
  return onDevice([&] {
    void *kernel = nullptr;
    int result = findKernel(launch.program, launch.kernel, kernel);
    if (result == 0)
      result = launchKernel(kernel, launch, stream);
    if (result == 0)
      return FP4_SUCCESS;
    return driver.check(result, std::string("run a kernel for ") +
                                    launch.program.target + " on " + getName());
  });
}

fp4_status GPUDevice::allocate(size_t bytes, void *stream, void *&memory) {
  return onDevice([&] {
    int result = hasMemoryPools ? driver.allocate(&memory, bytes, stream)
                                : errorNotSupported;
    if (result != errorNotSupported)
      return driver.check(result, "allocate device memory");
    hasMemoryPools = false;
    return driver.check(driver.allocateNow(&memory, bytes),
                        "allocate device memory without a pool");
  });
}

void GPUDevice::release(void *memory, void *stream) {
  // A failure here follows an earlier one, whose message says more.
  onDevice([&] {
    if (hasMemoryPools) {
      driver.release(memory, stream);
    } else {
      driver.awaitStream(stream);
      driver.releaseNow(memory);
    }
    return FP4_SUCCESS;
  });
}

fp4_status GPUDevice::copy(void *to, const void *from, size_t bytes) {
  return onDevice([&] {
    if (fp4_status status =
            driver.check(driver.synchronize(), "finish the kernels"))
      return status;
    return driver.check(copyMemory(to, from, bytes), "copy memory");
  });
}

fp4_status GPUDevice::measure(const Work &work, double &seconds) {
  return onDevice([&] { return measureGraph(work, seconds); });
}

fp4_status GPUDevice::measureGraph(const Work &work, double &seconds) {
  Handle stream(driver.destroyStream), graph(driver.destroyGraph),
      replay(driver.destroyReplay);
  Handle start(driver.destroyEvent), end(driver.destroyEvent);
  int result = 0;
  auto ok = [&](int next) { return (result = next) == 0; };
  if (!(ok(driver.createStream(&stream.value, 0)) &&
        ok(driver.createEvent(&start.value, 0)) &&
        ok(driver.createEvent(&end.value, 0)) &&
        ok(driver.beginCapture(stream.value, captureThreadLocal))))
    return driver.check(result, "start a capture");
  fp4_status status = work(stream.value);
  if (!ok(driver.endCapture(stream.value, &graph.value)) || status ||
      !ok(driver.instantiate(&replay.value, graph.value, 0)))
    return status ? status : driver.check(result, "capture a graph");

  return takeMedian(
      [&](double &sample) {
        // The first replay keeps the device busy while the second is queued.
        float milliseconds = 0;
        bool timed =
            ok(driver.replay(replay.value, stream.value)) &&
            ok(driver.recordEvent(start.value, stream.value)) &&
            ok(driver.replay(replay.value, stream.value)) &&
            ok(driver.recordEvent(end.value, stream.value)) &&
            ok(driver.awaitEvent(end.value)) &&
            ok(driver.getElapsed(&milliseconds, start.value, end.value));
        sample = milliseconds / 1e3;
        return timed ? FP4_SUCCESS : driver.check(result, "replay a graph");
      },
      seconds);
}
