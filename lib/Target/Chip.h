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

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Support/LLVM.h"

namespace mlir::fp4 {

enum class Backend : uint8_t { Host, CUDA, HIP };

struct Chip {
  enum Feature : uint16_t {
    None = 0,
    ConvertE4M3 = 1 << 0,
    /// Conversions between FP4 and f16.
    ConvertE2M1 = 1 << 1,
    /// Conversions of FP4 pairs that apply a power of two, bf16 among them.
    ConvertE2M1BF16 = 1 << 2,
    /// Loads of 16 bytes into shared memory, which pass through no register.
    LoadToShared = 1 << 3,
    /// Loads into shared memory of 4 and 8 bytes too.
    NarrowLoadToShared = 1 << 4,
    /// A kernel can start before the one before it ends.
    OverlapLaunches = 1 << 5,
    /// The chip's code runs on this version of the hardware alone.
    ExactVersion = 1 << 6,
    /// One instruction multiplies a pair of f32, and none a pair of bf16.
    PairedF32 = 1 << 7,
    /// Loads into shared memory only run ahead where strides are static.
    LoadToSharedNeedsStrides = 1 << 8,
    /// A masked load takes a predicate, which costs instructions. A buffer
    /// descriptor would mask for free.
    PredicatedLoads = 1 << 9,
  };

  /// What a line of chips has in common.
  struct Limits {
    /// A CPU is a subgroup of one lane.
    int64_t subgroupSize;
    int64_t maxWorkgroupSize;
    /// Elements of an elementwise op that are worth a workgroup.
    int64_t elementsPerWorkgroup;
    int64_t maxLoadBytes;
    /// Whether a load's address must be a multiple of its size.
    bool needsAlignedLoads;
    /// A kernel that needs more shared memory must be given it by its launch.
    int64_t staticSharedKiB;
    /// The 32-bit registers of a multiprocessor, and the most for one thread.
    int64_t registers, threadRegisters;
    /// Of one launch, or 0 if no tensor that fits in memory needs as many.
    int64_t maxThreads = 0;
  };

  /// What the cost model needs, for each nanosecond. The H100's are measured,
  /// and the others are from data sheets.
  struct Rates {
    /// Bytes from memory, for the whole chip.
    double memory;
    double cycles;
    /// Multiply-adds of 16-bit elements in one multiprocessor, with both
    /// operands in registers and with one in shared memory.
    double matrix, sharedMatrix;
  };

  /// As the driver reports it.
  struct Version {
    int major, minor;
  };

  StringRef name;
  Backend backend;
  Version version;
  Limits limits;
  /// Of the chip's most common product.
  int multiprocessors;
  /// The shared memory that a kernel can have on this chip, and on every later
  /// GPU that runs its code. Default schedules keep to the second.
  int sharedKiB, portableSharedKiB;
  unsigned features;
  /// A bit for each `Instruction` of its matrix unit.
  unsigned instructions;
  Rates rates;

  bool has(Feature feature) const { return (features & feature) != 0; }
  bool has(Instruction instruction) const {
    return (instructions >> static_cast<unsigned>(instruction) & 1) != 0;
  }
  bool has(AtomKind atom) const;
  bool isHost() const { return backend == Backend::Host; }
  int64_t getSubgroupSize() const { return limits.subgroupSize; }
  int64_t getMaxSharedBytes() const { return int64_t{sharedKiB} * 1024; }
  int64_t getPortableSharedBytes() const {
    return int64_t{portableSharedKiB} * 1024;
  }
  int64_t getMaxStaticSharedBytes() const {
    return std::min(limits.staticSharedKiB * 1024, getMaxSharedBytes());
  }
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
const Chip *findChipForVersion(Backend backend, Chip::Version version);

/// Whether `chip`'s code runs on a GPU of its vendor.
bool runsOnVersion(const Chip &chip, Chip::Version version);

} // namespace mlir::fp4

#endif // FP4_LIB_TARGET_CHIP_H
