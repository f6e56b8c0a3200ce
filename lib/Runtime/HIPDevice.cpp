//===- HIPDevice.cpp - An AMD GPU as a device -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GPUDevice.h"

#include <map>
#include <mutex>

using namespace mlir::fp4;
using namespace mlir::fp4::runtime;

namespace {
struct HIPDriver : GPUDriver, HIPFunctions {
  HIPDriver();
};

/// A module belongs to one device.
struct HIPProgram : LoadedProgram {
  std::mutex mutex;
  std::map<int, Handle> modules;
  std::map<std::pair<int, int64_t>, void *> kernels;
};

class HIPDevice : public GPUDevice {
public:
  HIPDevice(const HIPDriver &hip, int handle)
      : GPUDevice(hip, handle), hip(hip) {}

private:
  int enter() override { return hip.hipSetDevice(handle); }
  void leave(int previous) override { hip.hipSetDevice(previous); }

  int findKernel(Program &program, int64_t index, void *&kernel) override {
    if (!program.loaded)
      publish(program, std::make_unique<HIPProgram>());
    auto &loaded = *static_cast<HIPProgram *>(program.loaded.load());
    std::scoped_lock lock(loaded.mutex);
    void *&module = loaded.modules.try_emplace(handle, hip.hipModuleUnload)
                        .first->second.value;
    void *&known = loaded.kernels[{handle, index}];
    int result = module ? 0 : hip.hipModuleLoadData(&module, program.image);
    if (result == 0 && !known)
      result =
          hip.hipModuleGetFunction(&known, module, program.kernelNames[index]);
    kernel = known;
    return result;
  }

  int copyMemory(void *to, const void *from, size_t bytes) override {
    return hip.hipMemcpy(to, from, bytes, hipCopyDefault);
  }

  /// A dispatch counts its threads in 32 bits.
  int64_t getMaxWorkgroups(int64_t threads) const override {
    return UINT32_MAX / threads;
  }

  const HIPDriver &hip;
};
} // namespace

HIPDriver::HIPDriver() : GPUDriver("HIP runtime", hipAttributes) {
  open({"libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so",
        "libamdhip64.so"});
#define FP4_FIND_COMMON(name, cuda, hip, ...) find(name, #hip);
#define FP4_FIND(name, ...) find(name, #name);
  FP4_GPU_FUNCTIONS(FP4_FIND_COMMON)
  FP4_HIP_FUNCTIONS(FP4_FIND)
  start([&](int handle) { return new HIPDevice(*this, handle); });
}

fp4_status runtime::getHIPDevice(int index, Device *&device) {
  static const auto *driver = new HIPDriver;
  return driver->findDevice(index, device);
}
