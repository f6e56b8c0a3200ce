//===- Memory.h - What a kernel may touch -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_SIMULATOR_MEMORY_H
#define FP4_LIB_SIMULATOR_MEMORY_H

#include "Runtime/Device.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseMap.h"

namespace mlir::fp4::simulator {

/// A constant of the kernels' module, or an array in shared memory.
struct Global {
  uintptr_t address;
  size_t bytes;
  bool isShared;
};

struct Access {
  /// A claim is the start of a write that lands later.
  enum Kind : uint8_t { Read, Write, Claim, Atomic };

  bool isWrite() const { return kind != Read; }

  uintptr_t address;
  size_t bytes, alignment;
  Kind kind;
  int thread, subgroup;
};

/// For each subgroup or barrier, the time before which its accesses are known
/// to be over. Threads hand it on through barriers in shared memory.
using Clock = llvm::SmallDenseMap<int, uint64_t, 8>;

inline void merge(Clock &into, const Clock &other) {
  for (auto [source, time] : other)
    into[source] = std::max(into[source], time);
}

class Memory {
public:
  Memory(llvm::ArrayRef<runtime::Allocation> allocations,
         llvm::ArrayRef<Global> globals)
      : allocations(allocations), globals(globals), history(globals.size()) {}

  /// Forgets what shared memory held.
  void startWorkgroup(size_t threads);
  void passBarrier() { barrier = ++now; }
  void passSubgroupBarrier(int subgroup) { subgroupBarriers[subgroup] = ++now; }

  /// What a thread knows to be over, and what it learns.
  Clock getClock(int thread, int subgroup) const;
  void learn(int thread, const Clock &clock) { merge(clocks[thread], clock); }

  /// Lets the matrix unit see what `thread` has stored so far.
  void fenceStores(int thread) { storeFences[thread] = ++now; }
  /// A read by the matrix unit, which lasts until `endAsyncRead`.
  std::string startAsyncRead(const Access &access, size_t &ticket);
  void endAsyncRead(size_t ticket) { asyncReads[ticket].end = now; }
  /// A write by the copy engine. It counts as the work of `source`, and is
  /// over for whoever learns `landed`.
  std::string writeAsync(const Access &access, int source, Clock &landed);
  /// The address in shared memory that ends in the bits of `low`; or 0.
  uintptr_t findShared(uintptr_t low, uintptr_t mask) const;

  /// What is wrong with `access`, or "".
  std::string check(const Access &access);

private:
  /// The last access of one kind to a byte. Time advances at each barrier of
  /// any kind.
  struct Touch {
    static constexpr int several = -1, copyEngine = -2;
    uint64_t time = 0;
    int thread = 0, subgroup = 0;
  };
  struct SharedByte {
    Touch write, read;
    bool isClaimed = false, isAtomic = false;
  };

  struct AsyncRead {
    uintptr_t address;
    size_t bytes;
    int subgroup;
    uint64_t end = UINT64_MAX;
  };

  bool precedes(const Touch &touch, const Access &access) const;

  std::string checkShared(const Access &access, size_t index);
  std::string describeStray(const Access &access) const;

  llvm::ArrayRef<runtime::Allocation> allocations;
  llvm::ArrayRef<Global> globals;
  std::vector<std::vector<SharedByte>> history;
  std::vector<Clock> clocks;
  Clock subgroupBarriers, storeFences;
  /// By ticket, until their bytes are overwritten.
  llvm::DenseMap<size_t, AsyncRead> asyncReads;
  size_t tickets = 0;
  /// While `writeAsync` runs, whose work it is.
  std::optional<int> asyncWriter;
  uint64_t workgroupStart = 0, barrier = 0, now = 0;
};

} // namespace mlir::fp4::simulator

#endif // FP4_LIB_SIMULATOR_MEMORY_H
