//===- SharedMemory.cpp - Sizes in shared memory --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SharedMemory.h"

#include "Support/ElementBytes.h"
#include "Target/Chip.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fp4;

void fp4::padSums(MutableArrayRef<int64_t> shape) {
  if (shape.size() < 3 || shape.end()[-3] == 1)
    return;
  shape.back() |= 1;
  if (shape.end()[-2] % 8 == 0)
    shape.end()[-2] += 4;
}

int64_t fp4::padStagedRow(int64_t elements, int64_t elementBytes) {
  int64_t line = 16 / elementBytes;
  return (llvm::divideCeilSigned(elements, line) | 1) * line;
}

int64_t InputRows::getPieceBytes(const Chip &chip) const {
  // A piece must not span a row's end. Wider pieces than runs would ask more of
  // a dynamic row's length than loads into registers do, which only the bulk is
  // worth.
  int64_t elements = ShapedType::isStatic(length)
                         ? std::gcd(step & -step, length)
                     : isBulk ? std::max(run, 16 / elementBytes)
                              : run;
  int64_t bytes =
      std::min<int64_t>(std::gcd(elements, layoutRun) * elementBytes, 16);
  bool isPossible =
      chip.has(Chip::NarrowLoadToShared) ? bytes >= 4 : bytes == 16 && isBulk;
  return isPossible ? bytes : 0;
}

int64_t fp4::countRingVectors(int64_t vectors, int64_t extent) {
  return std::min(vectors, extent + extent % 2);
}

std::array<int64_t, 3> fp4::getRingShape(const Schedule &schedule,
                                         int64_t sharers, int64_t tileBytes,
                                         int64_t pieceBytes) {
  int64_t rounds = llvm::divideCeilSigned(
      tileBytes, pieceBytes * sharers * schedule.atom.getSubgroupSize());
  return {schedule.prefetch + 1, rounds * schedule.getThreads(), pieceBytes};
}

std::array<int64_t, 5> fp4::getImageStagesShape(const Schedule &schedule,
                                                int64_t pieces) {
  // Converted vectors wait in a ring. They fill one stage while the matrix unit
  // may still be reading the other.
  int64_t ahead = schedule.convertVectors
                      ? std::min<int64_t>(schedule.prefetch, 1)
                      : schedule.prefetch;
  return {ahead + 1, schedule.vectorSubgroups,
          schedule.stepK / PrepareVectorsOp::tileK, pieces,
          schedule.getSubgroupVectors() * PrepareVectorsOp::tileK};
}

std::array<int64_t, 3> fp4::getBarriersShape(const Schedule &schedule) {
  return {schedule.vectorSubgroups, schedule.prefetch + 1, 2};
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
