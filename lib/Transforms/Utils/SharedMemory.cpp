//===- SharedMemory.cpp - Sizes in shared memory --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SharedMemory.h"

#include "Support/ElementBytes.h"
#include "Target/Chip.h"

using namespace mlir;
using namespace mlir::fp4;

void fp4::padSums(MutableArrayRef<int64_t> shape) {
  if (shape.size() < 3 || shape.end()[-3] == 1)
    return;
  shape.back() |= 1;
  if (shape.end()[-2] % 8 == 0)
    shape.end()[-2] += 4;
}

int64_t fp4::getSharedBytes(Value memory) {
  auto type = cast<MemRefType>(memory.getType());
  return llvm::divideCeilSigned(type.getNumElements() * getElementBytes(type),
                                16) *
         16;
}

LogicalResult fp4::verifySharedMemory(gpu::LaunchOp launch) {
  const Chip *chip = findChipOf(launch);
  if (!chip)
    return failure();
  int64_t bytes = 0;
  for (BlockArgument memory : launch.getWorkgroupAttributions())
    bytes += getSharedBytes(memory);
  if (bytes <= chip->getMaxSharedBytes())
    return success();
  return emitError(launch.getLoc(), "the schedule is impossible on ")
         << chip->name << ": expected at most " << chip->getMaxSharedBytes()
         << " bytes of shared memory for sums, staged vectors and prefetched "
            "steps, found "
         << bytes;
}

bool fp4::isSharedMemory(Value buffer) {
  return gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
      cast<MemRefType>(buffer.getType()));
}
