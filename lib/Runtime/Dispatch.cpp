//===- Dispatch.cpp - Choose among the targets of an object ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Device.h"

using namespace mlir::fp4::runtime;

fp4_status
mlir::fp4::runtime::fp4rt_dispatch(const Candidate *const *candidates,
                                   int64_t count, fp4_buffer *buffers,
                                   const fp4_call_options *options) {
  // Every target gives the same sizes, and needs no device for that.
  if (options && (options->flags & FP4_QUERY_RESULTS))
    return candidates[0]->entry(buffers, options);

  auto findDevice = [&](int64_t index) {
    Device *device = nullptr;
    return getDevice(candidates[index]->platform, options ? options->device : 0,
                     device)
               ? nullptr
               : device;
  };
  for (int64_t index = 0; index < count; ++index) {
    const Candidate &candidate = *candidates[index];
    Device *device = findDevice(index);
    int capability = device ? device->getComputeCapability() : 0;
    if (candidate.isExact ? capability == candidate.capability
                          : capability >= candidate.capability)
      return candidate.entry(buffers, options);
  }

  std::string targets, found;
  for (int64_t index = 0; index < count; ++index) {
    targets += (index ? ", " : "") + std::string(candidates[index]->target);
    if (index > 0 &&
        candidates[index]->platform == candidates[index - 1]->platform)
      continue;
    Device *device = findDevice(index);
    found +=
        (index ? "; " : "") +
        (device ? device->getName() : std::string("that ") + fp4_last_error());
  }
  return fail(FP4_DEVICE_ERROR, "expected a GPU that runs one of " + targets +
                                    "; found " + found);
}
