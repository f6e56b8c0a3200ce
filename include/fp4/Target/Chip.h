//===- Chip.h - What each target can do -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The one table of chip names. Everything else asks for a capability.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_TARGET_CHIP_H
#define FP4_TARGET_CHIP_H

#include "mlir/IR/Diagnostics.h"
#include "mlir/Support/LLVM.h"

namespace mlir::fp4 {

enum class Backend : uint8_t { Host, CUDA };

struct Chip {
  enum Feature : uint8_t {
    None = 0,
    /// A byte permute and a four-way integer dot.
    IntegerDot = 1 << 0,
    ConvertE4M3 = 1 << 1,
    ConvertE2M1 = 1 << 2,
    /// The chip's code runs on this compute capability alone.
    ExactCapability = 1 << 3,
  };

  /// Threads that keep a GPU multiprocessor's loads in flight, and still get
  /// 128 registers each.
  static constexpr int64_t residentThreads = 512;

  StringLiteral name;
  Backend backend;
  /// Ten times the major version plus the minor one, on NVIDIA.
  int computeCapability;
  /// Of the chip's most common product.
  int multiprocessors;
  unsigned features;

  bool has(Feature feature) const { return (features & feature) != 0; }
  bool isHost() const { return backend == Backend::Host; }
  /// A CPU is a subgroup of one lane.
  int64_t getSubgroupSize() const { return isHost() ? 1 : 32; }
  int64_t getMaxWorkgroupSize() const { return isHost() ? 1 : 1024; }
  int64_t getMaxSharedBytes() const { return int64_t{48} * 1024; }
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

/// The newest chip whose code runs on an NVIDIA GPU, or null.
const Chip *findChipForCapability(int computeCapability);

/// Whether `chip`'s code runs on an NVIDIA GPU.
bool runsOnCapability(const Chip &chip, int computeCapability);

} // namespace mlir::fp4

#endif // FP4_TARGET_CHIP_H
