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
  /// A claim is the start of a write that lands later.
  enum Kind : uint8_t { Read, Write, Claim };

  bool isWrite() const { return kind != Read; }

  uintptr_t address;
  size_t bytes, alignment;
  Kind kind;
  int thread, subgroup;
};

class Memory {
public:
  Memory(llvm::ArrayRef<runtime::Allocation> allocations,
         llvm::ArrayRef<Global> globals)
      : allocations(allocations), globals(globals), history(globals.size()) {}

  /// Forgets what shared memory held.
  void startWorkgroup() { workgroupStart = barrier = ++now; }
  void passBarrier() { barrier = ++now; }
  /// Between two barriers of the workgroup, its subgroups run one by one.
  void passSubgroupBarrier() { ++now; }

  /// What is wrong with `access`, or "".
  std::string check(const Access &access);

private:
  /// The last access of one kind to a byte. Time advances at each barrier.
  struct Touch {
    static constexpr int several = -1;
    uint64_t time = 0;
    int thread = 0, subgroup = 0;
  };
  struct SharedByte {
    Touch write, read;
    bool isClaimed = false;
  };

  bool precedes(const Touch &touch, const Access &access) const;

  std::string checkShared(const Access &access, size_t index);
  std::string describeStray(const Access &access) const;

  llvm::ArrayRef<runtime::Allocation> allocations;
  llvm::ArrayRef<Global> globals;
  std::vector<std::vector<SharedByte>> history;
  uint64_t workgroupStart = 0, barrier = 0, now = 0;
};

} // namespace mlir::fp4::simulator

#endif // FP4_LIB_SIMULATOR_MEMORY_H
