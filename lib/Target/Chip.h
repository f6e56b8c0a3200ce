//===- Chip.h - What each target can do -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The one table of chip names. Everything else asks for a capability.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TARGET_CHIP_H
#define FP4_LIB_TARGET_CHIP_H

#include "mlir/IR/Diagnostics.h"
#include "mlir/Support/LLVM.h"

namespace mlir::fp4 {

enum class Backend : uint8_t { Host, CUDA, HIP };

struct Chip {
  enum Feature : uint16_t {
    None = 0,
    /// A byte permute and a four-way integer dot.
    IntegerDot = 1 << 0,
    ConvertE4M3 = 1 << 1,
    /// Conversions between FP4 and f16.
    ConvertE2M1 = 1 << 2,
    /// Conversions between FP4 and bf16.
    ConvertE2M1BF16 = 1 << 3,
    MMA = 1 << 4,
    MFMA = 1 << 5,
    ScaledMFMA = 1 << 6,
    /// Loads of 16 bytes into shared memory, which pass through no register.
    LoadToShared = 1 << 7,
    /// A kernel can start before the one before it ends.
    OverlapLaunches = 1 << 8,
    /// The chip's code runs on this compute capability alone.
    ExactCapability = 1 << 9,
    /// Loads into shared memory of 4 and 8 bytes too.
    NarrowLoadToShared = 1 << 10,
  };

  StringRef name;
  Backend backend;
  /// Ten times the driver's major version of the chip, plus the minor one.
  int computeCapability;
  /// Of the chip's most common product.
  int multiprocessors;
  /// Shared memory that a kernel can have, on every GPU that runs its code.
  int sharedKiB;
  unsigned features;

  bool has(Feature feature) const { return (features & feature) != 0; }
  bool isHost() const { return backend == Backend::Host; }
  /// A CPU is a subgroup of one lane.
  int64_t getSubgroupSize() const {
    return isHost() ? 1 : backend == Backend::CUDA ? 32 : 64;
  }
  int64_t getMaxWorkgroupSize() const { return isHost() ? 1 : 1024; }
  /// Of one launch, or 0 if no tensor that fits in memory needs as many.
  int64_t getMaxThreads() const {
    return backend == Backend::HIP ? UINT32_MAX : 0;
  }
  int64_t getMaxSharedBytes() const { return int64_t{sharedKiB} * 1024; }
  /// A kernel that needs more must be given it by its launch.
  int64_t getMaxStaticSharedBytes() const {
    return backend == Backend::CUDA ? int64_t{48} * 1024 : getMaxSharedBytes();
  }
  /// Elements of an elementwise op that are worth a workgroup.
  int64_t getElementsPerWorkgroup() const { return isHost() ? 16384 : 256; }
  int64_t getMaxLoadBytes() const { return isHost() ? 64 : 16; }
  /// Whether a load's address must be a multiple of its size.
  bool needsAlignedLoads() const { return !isHost(); }
};

ArrayRef<Chip> getChips();

/// The chip called `name`, or null.
const Chip *lookupChip(StringRef name);

/// An error message that lists the known chips.
std::string describeUnknownChip(StringRef name);

/// The chip called `name`, or null after that error.
const Chip *findChip(StringRef name, Location loc);

/// The chip that the module around `op` targets, or null after an error.
const Chip *findChipOf(Operation *op);

/// The newest chip whose code runs on a GPU, or null.
const Chip *findChipForCapability(Backend backend, int computeCapability);

/// Whether `chip`'s code runs on a GPU of its vendor.
bool runsOnCapability(const Chip &chip, int computeCapability);

} // namespace mlir::fp4

#endif // FP4_LIB_TARGET_CHIP_H
