//===- HostDevice.cpp - The CPU as a device -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CPUFeatures.h"
#include "Device.h"
#include "ThreadPool.h"

#include <chrono>
#include <cstdlib>
#include <cstring>

using namespace mlir::fp4::runtime;

std::string HostDevice::getName() const {
  int count = getNumThreads();
  return "the CPU, with " + std::to_string(count) +
         (count == 1 ? " thread" : " threads");
}

int HostDevice::getMultiprocessors() const { return getNumThreads(); }

fp4_status HostDevice::launch(const Launch &launch, void *) {
  Program &program = launch.program;
  if (!program.loaded) {
    if (fp4_status status =
            checkCPUFeatures(program.target, program.cpuFeatures))
      return status;
    publish(program, std::make_unique<LoadedProgram>());
  }
  HostKernel kernel =
      static_cast<const HostKernel *>(program.image)[launch.kernel];
  parallelFor(launch.workgroups,
              [&](int64_t workgroup) { kernel(launch.arguments, workgroup); });
  return FP4_SUCCESS;
}

fp4_status HostDevice::allocate(size_t bytes, void *, void *&memory) {
  if (posix_memalign(&memory, 64, bytes) == 0)
    return FP4_SUCCESS;
  return fail(FP4_OUT_OF_MEMORY,
              "could not allocate " + std::to_string(bytes) + " bytes");
}

void HostDevice::release(void *memory, void *) { std::free(memory); }

fp4_status HostDevice::copy(void *to, const void *from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return FP4_SUCCESS;
}

fp4_status HostDevice::measure(const Work &work, double &seconds) {
  return takeMedian(
      [&](double &sample) {
        auto start = std::chrono::steady_clock::now();
        fp4_status status = work(nullptr);
        std::chrono::duration<double> elapsed =
            std::chrono::steady_clock::now() - start;
        sample = elapsed.count();
        return status;
      },
      seconds);
}
