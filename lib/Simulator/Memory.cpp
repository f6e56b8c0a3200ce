//===- Memory.cpp - What a kernel may touch -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Memory.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir::fp4;
using namespace mlir::fp4::simulator;

/// Whether `bytes` from `offset` lie in one row, at some index of the
/// dimensions from `dim` on. Strides may be of any sign and order, and rows may
/// overlap.
static bool isInRow(const runtime::Allocation &allocation, int64_t dim,
                    int64_t offset, int64_t bytes) {
  const fp4_buffer &buffer = allocation.buffer;
  int64_t last = buffer.rank - 1,
          row = (last < 0 ? 1 : buffer.sizes[last]) * allocation.elementBytes;
  if (dim >= last)
    return offset >= 0 && offset + bytes <= row;
  // Blocks of K that are shorter than the access, and adjacent, form one row.
  if (bytes > row && buffer.strides[last - 1] == buffer.sizes[last]) {
    runtime::Allocation merged = allocation;
    merged.buffer.sizes[last - 1] *= buffer.sizes[last];
    --merged.buffer.rank;
    return isInRow(merged, dim, offset, bytes);
  }
  // The reach of the dimensions inside this one.
  int64_t low = 0, high = row;
  for (int64_t inner = dim + 1; inner < last; ++inner)
    (buffer.strides[inner] < 0 ? low : high) += (buffer.sizes[inner] - 1) *
                                                buffer.strides[inner] *
                                                allocation.elementBytes;
  int64_t stride = buffer.strides[dim] * allocation.elementBytes, first = 0,
          end = std::min<int64_t>(buffer.sizes[dim], 1);
  if (stride != 0) {
    auto [from, to] =
        std::minmax({(offset - high) / stride, (offset - low) / stride});
    first = std::max<int64_t>(from, 0);
    end = std::min(to + 1, buffer.sizes[dim]);
  }
  for (int64_t index = first; index < end; ++index)
    if (isInRow(allocation, dim + 1, offset - index * stride, bytes))
      return true;
  return false;
}

static int64_t getOffset(const runtime::Allocation &allocation,
                         const Access &access) {
  return static_cast<int64_t>(
      access.address - reinterpret_cast<uintptr_t>(allocation.buffer.data));
}

static std::string describe(const Access &access) {
  return llvm::formatv("{0} of {1} bytes", access.isWrite() ? "write" : "read",
                       access.bytes);
}

std::string Memory::check(const Access &access) {
  if (access.address % access.alignment != 0)
    return llvm::formatv("misaligned {0}: expected an address that is a "
                         "multiple of {1}, found a remainder of {2}",
                         describe(access), access.alignment,
                         access.address % access.alignment);
  for (const runtime::Allocation &allocation : allocations)
    if ((allocation.isWritable || !access.isWrite()) &&
        isInRow(allocation, 0, getOffset(allocation, access),
                static_cast<int64_t>(access.bytes)))
      return {};
  for (auto [index, global] : llvm::enumerate(globals))
    if (access.address >= global.address &&
        access.address + access.bytes <= global.address + global.bytes &&
        (global.isShared || !access.isWrite()))
      return global.isShared ? checkShared(access, index) : "";
  return describeStray(access);
}

std::string Memory::describeStray(const Access &access) const {
  std::string text = "out-of-bounds " + describe(access);
  const auto *nearest =
      llvm::min_element(allocations, [&](const auto &lhs, const auto &rhs) {
        // As an unsigned number, the distance to a later buffer is huge.
        return static_cast<uint64_t>(getOffset(lhs, access)) <
               static_cast<uint64_t>(getOffset(rhs, access));
      });
  if (nearest == allocations.end())
    return text;
  return llvm::formatv(
      "{0}, {1} bytes from the start of {2}", text, getOffset(*nearest, access),
      nearest->index < 0 ? "a temporary"
                         : "buffer " + std::to_string(nearest->index));
}

bool Memory::precedes(const Touch &touch, const Access &access) const {
  // A workgroup's barrier does not wait for the copy engine.
  return touch.time <
             (touch.thread == Touch::copyEngine ? workgroupStart : barrier) ||
         touch.thread == access.thread ||
         (touch.subgroup == access.subgroup &&
          touch.time < subgroupBarriers.lookup(access.subgroup)) ||
         touch.time < clocks[access.thread].lookup(touch.subgroup);
}

void Memory::startWorkgroup(size_t threads) {
  workgroupStart = barrier = ++now;
  clocks.assign(threads, Clock());
  asyncReads.clear();
}

Clock Memory::getClock(int thread, int subgroup) const {
  Clock clock = clocks[thread];
  merge(clock, {{subgroup, subgroupBarriers.lookup(subgroup)}});
  return clock;
}

std::string Memory::startAsyncRead(const Access &access, size_t &ticket) {
  ticket = tickets++;
  asyncReads[ticket] = {access.address, access.bytes, access.subgroup};
  for (auto [index, global] : llvm::enumerate(globals)) {
    if (!global.isShared || access.address < global.address ||
        access.address + access.bytes > global.address + global.bytes)
      continue;
    history[index].resize(global.bytes);
    for (const SharedByte &byte :
         llvm::ArrayRef(history[index])
             .slice(access.address - global.address, access.bytes)) {
      if (byte.write.time < workgroupStart || !precedes(byte.write, access))
        return "the matrix unit reads shared memory that no awaited copy or "
               "store has written; a wait may be missing";
      if (byte.write.thread != Touch::copyEngine &&
          byte.write.time >= storeFences.lookup(byte.write.thread))
        return "the matrix unit reads a store that has no fence.proxy.async "
               "after it";
    }
    return {};
  }
  return describeStray(access);
}

std::string Memory::writeAsync(const Access &access, int source,
                               Clock &landed) {
  llvm::SaveAndRestore writer(asyncWriter, std::optional(source));
  std::string error = check(access);
  landed[source] = ++now;
  return error;
}

uintptr_t Memory::findShared(uintptr_t low, uintptr_t mask) const {
  for (const Global &global : globals)
    if (uintptr_t offset = (low - global.address) & mask;
        global.isShared && offset < global.bytes)
      return global.address + offset;
  return 0;
}

std::string Memory::checkShared(const Access &access, size_t index) {
  history[index].resize(globals[index].bytes);
  auto race = [&](const char *other) -> std::string {
    return llvm::formatv("race in shared memory: a {0} and another thread's "
                         "{1} have no barrier between them",
                         describe(access), other);
  };
  if (access.isWrite())
    for (auto next = asyncReads.begin(); next != asyncReads.end();) {
      auto entry = next++;
      const AsyncRead &read = entry->second;
      if (read.address >= access.address + access.bytes ||
          access.address >= read.address + read.bytes)
        continue;
      if (!precedes({read.end, Touch::several, read.subgroup}, access))
        return "race in shared memory: a " + describe(access) +
               " may overtake a read by the matrix unit; a wait may be missing";
      asyncReads.erase(entry);
    }
  for (SharedByte &byte :
       llvm::MutableArrayRef(history[index])
           .slice(access.address - globals[index].address, access.bytes)) {
    Touch touch{now, access.thread, access.subgroup};
    bool isAtomic = access.kind == Access::Atomic;
    if (isAtomic && byte.isAtomic && byte.write.time >= barrier) {
      byte.write = {now, Touch::several, Touch::several};
      continue;
    }
    if (!precedes(byte.write, access))
      return race("write");
    if (access.isWrite()) {
      if (!precedes(byte.read, access))
        return race("read");
      byte.write =
          asyncWriter ? Touch{now, Touch::copyEngine, *asyncWriter} : touch;
      byte.isClaimed = access.kind == Access::Claim;
      byte.isAtomic = isAtomic;
      continue;
    }
    if (byte.write.time < workgroupStart || byte.isClaimed)
      return describe(access) + " of shared memory that nothing has written; a "
                                "barrier or a wait may be missing";
    if (!precedes(byte.read, access)) {
      touch.thread = Touch::several;
      if (byte.read.subgroup != access.subgroup)
        touch.subgroup = Touch::several;
    }
    byte.read = touch;
  }
  return {};
}
