//===- Device.cpp - Where kernels run -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Device.h"

#include "ForkGuard.h"

#include <algorithm>
#include <array>

using namespace mlir::fp4;

static thread_local std::string lastError;

const char *fp4_last_error() { return lastError.c_str(); }

fp4_status runtime::fail(fp4_status status, std::string message) {
  lastError = std::move(message);
  return status;
}

void runtime::publish(Program &program, std::unique_ptr<LoadedProgram> loaded) {
  LoadedProgram *none = nullptr, *ours = loaded.release();
  if (!program.loaded.compare_exchange_strong(none, ours))
    delete ours;
}

fp4_status runtime::getDevice(Platform platform, int index, Device *&device) {
  ForkGuard guard;
  if (platform == Platform::CUDA)
    return getCUDADevice(index, device);
  if (platform == Platform::HIP)
    return getHIPDevice(index, device);
  static auto *host = new HostDevice;
  device = host;
  return FP4_SUCCESS;
}

fp4_status
runtime::takeMedian(const std::function<fp4_status(double &)> &sample,
                    double &median) {
  if (fp4_status status = sample(median))
    return status;
  std::array<double, 7> samples{};
  for (double &value : samples)
    if (fp4_status status = sample(value))
      return status;
  std::sort(samples.begin(), samples.end());
  median = samples[samples.size() / 2];
  return FP4_SUCCESS;
}
