//===- CUDADevice.cpp - An NVIDIA GPU as a device -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CUDADriver.h"
#include "Device.h"

#include <array>
#include <limits>
#include <mutex>
#include <vector>

using namespace mlir::fp4;
using namespace mlir::fp4::runtime;

static const CUDADriver &cu() { return CUDADriver::get(); }

static fp4_status check(int result, const char *action) {
  if (result == 0)
    return FP4_SUCCESS;
  return fail(result == CUDADriver::errorOutOfMemory ? FP4_OUT_OF_MEMORY
                                                     : FP4_DEVICE_ERROR,
              std::string("could not ") + action + ": " +
                  cu().describe(result));
}

namespace {
/// Owns one of the driver's objects.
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

/// The driver loads a library into each context that launches from it.
struct CUDAProgram : LoadedProgram {
  Handle library{cu().cuLibraryUnload};
  std::vector<void *> kernels;
};

class CUDADevice : public Device {
public:
  explicit CUDADevice(int handle) : handle(handle) {}

  std::string getName() const override {
    std::array<char, 256> name{};
    cu().cuDeviceGetName(name.data(), name.size() - 1, handle);
    return name.data();
  }
  int getComputeCapability() const override {
    return 10 * getAttribute(CUDADriver::attributeMajorVersion) +
           getAttribute(CUDADriver::attributeMinorVersion);
  }
  int getMultiprocessors() const override {
    return getAttribute(CUDADriver::attributeMultiprocessors);
  }

  fp4_status launch(const Launch &launch, void *stream) override {
    if (launch.workgroups > std::numeric_limits<int32_t>::max())
      return fail(FP4_INVALID_ARGUMENT,
                  "expected fewer than 2^31 workgroups, found " +
                      std::to_string(launch.workgroups));
    return inContext([&] {
      int result = launch.program.loaded ? 0 : load(launch.program);
      if (result == 0)
        result = cu().cuLaunchKernel(
            static_cast<CUDAProgram *>(launch.program.loaded.load())
                ->kernels[launch.kernel],
            launch.workgroups, 1, 1, launch.threads, 1, 1, 0, stream,
            launch.arguments, nullptr);
      if (result == 0)
        return FP4_SUCCESS;
      return check(result, (std::string("run a kernel for ") +
                            launch.program.target + " on " + getName())
                               .c_str());
    });
  }

  fp4_status allocate(size_t bytes, void *stream, void *&memory) override {
    return inContext([&] {
      return check(cu().cuMemAllocAsync(&memory, bytes, stream),
                   "allocate device memory");
    });
  }

  void release(void *memory, void *stream) override {
    // A failure here follows an earlier one, whose message says more.
    inContext([&] {
      cu().cuMemFreeAsync(memory, stream);
      return FP4_SUCCESS;
    });
  }

  fp4_status copy(void *to, const void *from, size_t bytes) override {
    return inContext([&] {
      if (fp4_status status =
              check(cu().cuCtxSynchronize(), "finish the kernels"))
        return status;
      return check(cu().cuMemcpy(to, from, bytes), "copy memory");
    });
  }

  fp4_status measure(const Work &work, double &seconds) override {
    return inContext([&] { return measureGraph(work, seconds); });
  }

private:
  int getAttribute(int attribute) const {
    int value = 0;
    cu().cuDeviceGetAttribute(&value, attribute, handle);
    return value;
  }

  /// Runs `body` in the caller's context if that is on this device, and else
  /// in the primary one, which the CUDA runtime uses too.
  template <typename BodyFn>
  fp4_status inContext(BodyFn body) {
    if (int current = -1;
        cu().cuCtxGetDevice(&current) == 0 && current == handle)
      return body();
    std::unique_lock lock(mutex);
    int result = primary ? 0 : cu().cuDevicePrimaryCtxRetain(&primary, handle);
    lock.unlock();
    if (fp4_status status = check(
            result ? result : cu().cuCtxPushCurrent(primary), "use the device"))
      return status;
    fp4_status status = body();
    void *popped = nullptr;
    cu().cuCtxPopCurrent(&popped);
    return status;
  }

  static int load(Program &program) {
    static std::mutex loading;
    std::scoped_lock lock(loading);
    if (program.loaded)
      return 0;
    auto loaded = std::make_unique<CUDAProgram>();
    if (int result =
            cu().cuLibraryLoadData(&loaded->library.value, program.image,
                                   nullptr, nullptr, 0, nullptr, nullptr, 0))
      return result;
    for (int64_t index = 0; index < program.numKernels; ++index)
      if (int result = cu().cuLibraryGetKernel(&loaded->kernels.emplace_back(),
                                               loaded->library.value,
                                               program.kernelNames[index]))
        return result;
    program.loaded = loaded.release();
    return 0;
  }

  static fp4_status measureGraph(const Work &work, double &seconds) {
    Handle stream(cu().cuStreamDestroy), graph(cu().cuGraphDestroy);
    Handle replay(cu().cuGraphExecDestroy);
    Handle start(cu().cuEventDestroy), end(cu().cuEventDestroy);
    int result = 0;
    auto ok = [&](int next) { return (result = next) == 0; };
    if (!(ok(cu().cuStreamCreate(&stream.value, 0)) &&
          ok(cu().cuEventCreate(&start.value, 0)) &&
          ok(cu().cuEventCreate(&end.value, 0)) &&
          ok(cu().cuStreamBeginCapture(stream.value,
                                       CUDADriver::captureThreadLocal))))
      return check(result, "start a capture");
    fp4_status status = work(stream.value);
    if (!ok(cu().cuStreamEndCapture(stream.value, &graph.value)) || status ||
        !ok(cu().cuGraphInstantiateWithFlags(&replay.value, graph.value, 0)))
      return status ? status : check(result, "capture a graph");

    return takeMedian(
        [&](double &sample) {
          // The first replay keeps the device busy while the second is queued.
          float milliseconds = 0;
          bool timed = ok(cu().cuGraphLaunch(replay.value, stream.value)) &&
                       ok(cu().cuEventRecord(start.value, stream.value)) &&
                       ok(cu().cuGraphLaunch(replay.value, stream.value)) &&
                       ok(cu().cuEventRecord(end.value, stream.value)) &&
                       ok(cu().cuEventSynchronize(end.value)) &&
                       ok(cu().cuEventElapsedTime(&milliseconds, start.value,
                                                  end.value));
          sample = milliseconds / 1e3;
          return timed ? FP4_SUCCESS : check(result, "replay a graph");
        },
        seconds);
  }

  int handle;
  std::mutex mutex;
  void *primary = nullptr;
};
} // namespace

fp4_status runtime::getCUDADevice(int index, Device *&device) {
  if (!cu().error.empty())
    return fail(FP4_DEVICE_ERROR, cu().error);
  static const auto *devices = [] {
    auto *found = new std::vector<Device *>;
    int count = 0, handle = 0;
    cu().cuDeviceGetCount(&count);
    for (int ordinal = 0;
         ordinal < count && cu().cuDeviceGet(&handle, ordinal) == 0; ++ordinal)
      found->push_back(new CUDADevice(handle));
    return found;
  }();
  if (index < 0 || static_cast<size_t>(index) >= devices->size())
    return fail(FP4_DEVICE_ERROR, "expected a CUDA device below " +
                                      std::to_string(devices->size()) +
                                      ", found " + std::to_string(index));
  device = (*devices)[index];
  return FP4_SUCCESS;
}
