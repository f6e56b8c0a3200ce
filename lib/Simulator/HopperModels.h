//===- HopperModels.h - Hopper's asynchronous units -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_SIMULATOR_HOPPERMODELS_H
#define FP4_LIB_SIMULATOR_HOPPERMODELS_H

#include "Memory.h"
#include "llvm/IR/InstrTypes.h"

#include <deque>
#include <map>

namespace mlir::fp4::simulator {

/// What the mbarriers and the matrix unit of one workgroup remember.
struct AsyncUnits {
  struct Barrier {
    int64_t count = 0, pending = 0, bytesInFlight = 0;
    uint32_t phase = 0;
    /// What the arrivals so far hand on, and what the complete phases do.
    Clock gathering, complete;
    /// Whether a copy has signalled it, and no thread has waited since.
    bool hasUnseenCopy = false;
    /// Its name in a clock, where subgroups take the low numbers.
    int source = 0;
  };
  struct Warpgroup {
    bool isFenced = false;
    /// The reads of shared memory that no group holds yet, and of each group.
    std::vector<size_t> open;
    std::deque<std::vector<size_t>> groups;

    bool isBusy() const;
  };

  /// What is still in flight as the workgroup ends, or null.
  const char *findUnfinished() const;

  std::map<uintptr_t, Barrier> barriers;
  std::map<uint32_t, Warpgroup> warpgroups;
};

/// Checks that the registers of `call`, if it is a `wgmma`, are not touched
/// while it may be in flight. Returns what is wrong, or null.
const char *checkWgmmaRegisters(const llvm::CallBase &call);

} // namespace mlir::fp4::simulator

#endif // FP4_LIB_SIMULATOR_HOPPERMODELS_H
