//===- Workgroup.h - Threads as fibers --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_SIMULATOR_WORKGROUP_H
#define FP4_LIB_SIMULATOR_WORKGROUP_H

#include "HopperModels.h"
#include "Memory.h"
#include "Model.h"

#include <ucontext.h>

namespace mlir::fp4::simulator {

/// Runs each thread until it needs others, and then the instruction they share.
class Workgroup {
public:
  Workgroup(Memory &memory, int64_t size, int64_t subgroupSize);

  /// Whether workgroup `index` of `kernel` ran without a fault.
  bool run(runtime::HostKernel kernel, void **arguments, int64_t index);
  const std::string &getFault() const { return fault; }

  /// Keeps the first fault. The thread stops when its model returns.
  void fail(const Thread &thread, const std::string &message);
  bool check(const Thread &thread, uintptr_t address, size_t bytes,
             size_t alignment, Access::Kind kind);
  void passSubgroupBarrier(const Thread &thread) {
    memory.passSubgroupBarrier(getSubgroup(thread));
  }
  int getSubgroup(const Thread &thread) const {
    return static_cast<int>(thread.id / subgroupSize);
  }
  Memory &getMemory() { return memory; }
  AsyncUnits &getAsyncUnits() { return asyncUnits; }

  // What simulated code calls.
  static void callModel(const Model *site, Slot *slots, size_t numOperands);
  static void checkAccess(uintptr_t address, size_t bytes, size_t alignment,
                          size_t kind);

private:
  static constexpr size_t stackBytes = size_t{256} * 1024;

  struct Fiber {
    ucontext_t context;
    std::unique_ptr<std::array<char, stackBytes>> stack;
    /// Null if the thread can run, or has ended.
    const Model *waitsAt;
    bool hasEnded;
  };

  static void enter();
  void yield();
  /// Runs the instruction at which `count` threads from `first` all wait.
  bool release(size_t first, size_t count, Model::Scope scope);
  /// Runs a subgroup until it needs others. Returns whether it got any further.
  bool advance(size_t first);
  void reportDeadlock();

  Memory &memory;
  AsyncUnits asyncUnits;
  size_t subgroupSize;
  std::vector<Thread> threads;
  std::vector<Fiber> fibers;
  ucontext_t scheduler{};
  size_t current = 0;
  runtime::HostKernel kernel = nullptr;
  void **arguments = nullptr;
  std::string fault;
};

} // namespace mlir::fp4::simulator

#endif // FP4_LIB_SIMULATOR_WORKGROUP_H
