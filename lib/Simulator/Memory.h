//===- Memory.h - What a kernel may touch -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_SIMULATOR_MEMORY_H
#define FP4_LIB_SIMULATOR_MEMORY_H

#include "Runtime/Device.h"
#include "llvm/ADT/ArrayRef.h"

namespace mlir::fp4::simulator {

/// A constant of the kernels' module, or an array in shared memory.
struct Global {
  uintptr_t address;
  size_t bytes;
  bool isShared;
};

struct Access {
  uintptr_t address;
  size_t bytes, alignment;
  bool isWrite;
  int thread;
};

class Memory {
public:
  Memory(llvm::ArrayRef<runtime::Allocation> allocations,
         llvm::ArrayRef<Global> globals)
      : allocations(allocations), globals(globals), history(globals.size()) {}

  /// Forgets what shared memory held.
  void startWorkgroup() { firstEpoch = ++epoch; }
  void passBarrier() { ++epoch; }

  /// What is wrong with `access`, or "".
  std::string check(const Access &access);

private:
  /// An epoch is the time between two barriers.
  struct SharedByte {
    static constexpr int several = -1;
    uint64_t writeEpoch = 0, readEpoch = 0;
    int writer = 0, reader = 0;
  };

  std::string checkShared(const Access &access, size_t index);
  std::string describeStray(const Access &access) const;

  llvm::ArrayRef<runtime::Allocation> allocations;
  llvm::ArrayRef<Global> globals;
  std::vector<std::vector<SharedByte>> history;
  uint64_t firstEpoch = 0, epoch = 0;
};

} // namespace mlir::fp4::simulator

#endif // FP4_LIB_SIMULATOR_MEMORY_H
