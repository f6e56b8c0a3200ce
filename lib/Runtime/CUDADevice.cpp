//===- CUDADevice.cpp - An NVIDIA GPU as a device -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GPUDevice.h"

#include <map>
#include <mutex>
#include <set>

using namespace mlir::fp4;
using namespace mlir::fp4::runtime;

namespace {
struct CUDADriver : GPUDriver, CUDAFunctions {
  CUDADriver();
};

/// The driver loads a library into each context that launches from it.
struct CUDAProgram : LoadedProgram {
  explicit CUDAProgram(const CUDADriver &cuda)
      : library(cuda.cuLibraryUnload) {}

  Handle library;
  std::vector<void *> kernels;
  std::mutex mutex;
  /// The most workgroups that each kernel has had on each device.
  std::map<std::pair<void *, int>, int64_t> largestLaunches;
  /// The contexts that have the constants.
  std::set<unsigned long long> filled;
};

/// Works in the caller's context if that is on this device, and else in the
/// primary one, which the CUDA runtime uses too.
class CUDADevice : public GPUDevice {
public:
  CUDADevice(const CUDADriver &cuda, int handle)
      : GPUDevice(cuda, handle), cuda(cuda) {}

  fp4_status allocate(size_t bytes, void *stream, void *&memory) override {
    std::call_once(isPoolKept, [&] { keepPoolMapped(); });
    return GPUDevice::allocate(bytes, stream, memory);
  }

private:
  /// By default the pool unmaps its free memory at each synchronization, and
  /// the next call would wait for it to be mapped again.
  void keepPoolMapped() {
    // In any other mode, these calls would break a graph that is being
    // captured.
    int mode = captureRelaxed;
    cuda.cuThreadExchangeStreamCaptureMode(&mode);
    void *pool = nullptr;
    uint64_t kept = 0, wanted = uint64_t{256} << 20;
    if (cuda.cuDeviceGetDefaultMemPool(&pool, handle) == 0 &&
        cuda.cuMemPoolGetAttribute(pool, cudaPoolReleaseThreshold, &kept) ==
            0 &&
        kept < wanted)
      cuda.cuMemPoolSetAttribute(pool, cudaPoolReleaseThreshold, &wanted);
    cuda.cuThreadExchangeStreamCaptureMode(&mode);
  }

  int enter() override {
    std::scoped_lock lock(mutex);
    int result = primary ? 0 : cuda.cuDevicePrimaryCtxRetain(&primary, handle);
    return result ? result : cuda.cuCtxPushCurrent_v2(primary);
  }

  void leave(int) override {
    void *popped = nullptr;
    cuda.cuCtxPopCurrent_v2(&popped);
  }

  int findKernel(Program &program, int64_t index, void *&kernel) override {
    int result = program.loaded ? 0 : load(program);
    if (result == 0 && program.numConstants != 0)
      result = fillConstants(program);
    if (result == 0)
      kernel =
          static_cast<CUDAProgram *>(program.loaded.load())->kernels[index];
    return result;
  }

  int copyConstants(const Program &program, void *library) {
    Handle stream(cuda.destroyStream);
    int result = cuda.createStream(&stream.value, streamNonBlocking);
    for (int64_t index = 0; result == 0 && index < program.numConstants;
         ++index) {
      const DeviceConstant &constant = *program.constants[index];
      void *address = nullptr;
      result =
          cuda.cuLibraryGetGlobal(&address, nullptr, library, constant.name);
      if (result == 0)
        result = cuda.cuMemcpyAsync(address, constant.data, constant.bytes,
                                    stream.value);
    }
    return result ? result : cuda.awaitStream(stream.value);
  }

  /// Copies the constants once for each context. That happens now even if the
  /// caller is capturing a graph, which must not repeat it.
  int fillConstants(const Program &program) {
    auto &loaded = *static_cast<CUDAProgram *>(program.loaded.load());
    unsigned long long context = 0;
    if (int result = cuda.cuCtxGetId(nullptr, &context))
      return result;
    std::scoped_lock lock(loaded.mutex);
    if (loaded.filled.count(context))
      return 0;
    int mode = captureRelaxed;
    cuda.cuThreadExchangeStreamCaptureMode(&mode);
    int result = copyConstants(program, loaded.library.value);
    cuda.cuThreadExchangeStreamCaptureMode(&mode);
    if (result == 0)
      loaded.filled.insert(context);
    return result;
  }

  /// Shared memory comes out of the L1 cache, where scales wait for their
  /// steps. The driver would carve out enough for all the workgroups that could
  /// be resident, even if the launch has far fewer. An overlapped kernel needs
  /// that room for the next one.
  int limitCarveout(void *kernel, const Launch &launch) {
    int bytes = 0, registers = 0;
    for (auto [value, attribute] : {std::pair(&bytes, cudaStaticSharedBytes),
                                    std::pair(&registers, cudaThreadRegisters)})
      if (int result =
              cuda.cuKernelGetAttribute(value, attribute, kernel, handle))
        return result;
    constexpr int64_t driverBytes = 1024;
    int64_t load = (launch.workgroups - 1) / getMultiprocessors() + 1,
            needed = load * (bytes + launch.sharedBytes + driverBytes),
            percent = (100 * needed - 1) /
                          getAttribute(cudaMultiprocessorSharedBytes) +
                      1;
    bool isOneWave =
        percent < 100 && load * launch.threads * registers <=
                             getAttribute(cudaMultiprocessorRegisters);
    constexpr int driversChoice = -1;
    return cuda.cuKernelSetAttribute(
        cudaSharedCarveout,
        isOneWave ? static_cast<int>(percent) : driversChoice, kernel, handle);
  }

  /// Sets the kernel's attributes for its largest launch so far.
  int configure(void *kernel, const Launch &launch) {
    auto &program = *static_cast<CUDAProgram *>(launch.program.loaded.load());
    std::scoped_lock lock(program.mutex);
    int64_t &largest = program.largestLaunches[{kernel, handle}];
    if (launch.workgroups <= largest)
      return 0;
    int result = launch.overlapped ? 0 : limitCarveout(kernel, launch);
    // The driver refuses a launch above 48 KiB unless it was told beforehand.
    if (result == 0 && launch.sharedBytes != 0 && largest == 0)
      result = cuda.cuKernelSetAttribute(cudaMaxDynamicSharedBytes,
                                         static_cast<int>(launch.sharedBytes),
                                         kernel, handle);
    if (result == 0)
      largest = launch.workgroups;
    return result;
  }

  int launchKernel(void *kernel, const Launch &launch, void *stream) override {
    if (int result = configure(kernel, launch))
      return result;
    if (!launch.overlapped)
      return GPUDevice::launchKernel(kernel, launch, stream);
    CUDALaunchAttribute overlap{
        CUDALaunchAttribute::programmaticStreamSerialization, {1}};
    CUDALaunchConfig config{{static_cast<unsigned>(launch.workgroups), 1, 1},
                            {static_cast<unsigned>(launch.threads), 1, 1},
                            static_cast<unsigned>(launch.sharedBytes),
                            stream,
                            &overlap,
                            1};
    return cuda.cuLaunchKernelEx(&config, kernel, launch.arguments, nullptr);
  }

  int copyMemory(void *to, const void *from, size_t bytes) override {
    return cuda.cuMemcpy(to, from, bytes);
  }

  int64_t getMaxWorkgroups(int64_t) const override { return INT32_MAX; }

  int load(Program &program) {
    // Other threads go on launching, or load other programs.
    auto loaded = std::make_unique<CUDAProgram>(cuda);
    if (int result =
            cuda.cuLibraryLoadData(&loaded->library.value, program.image,
                                   nullptr, nullptr, 0, nullptr, nullptr, 0))
      return result;
    for (int64_t index = 0; index < program.numKernels; ++index)
      if (int result = cuda.cuLibraryGetKernel(&loaded->kernels.emplace_back(),
                                               loaded->library.value,
                                               program.kernelNames[index]))
        return result;
    publish(program, std::move(loaded));
    return 0;
  }

  const CUDADriver &cuda;
  std::mutex mutex;
  std::once_flag isPoolKept;
  void *primary = nullptr;
};
} // namespace

CUDADriver::CUDADriver() : GPUDriver("NVIDIA driver", cudaAttributes) {
  open({"libcuda.so.1"});
#define FP4_FIND_COMMON(name, cuda, hip, ...) find(name, #cuda);
#define FP4_FIND(name, ...) find(name, #name);
  FP4_GPU_FUNCTIONS(FP4_FIND_COMMON)
  FP4_CUDA_FUNCTIONS(FP4_FIND)
  start([&](int handle) { return new CUDADevice(*this, handle); });
}

fp4_status runtime::getCUDADevice(int index, Device *&device) {
  static const auto *driver = new CUDADriver;
  return driver->findDevice(index, device);
}
