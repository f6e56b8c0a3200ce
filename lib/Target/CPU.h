//===- CPU.h - Which processor a CPU target means ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TARGET_CPU_H
#define FP4_LIB_TARGET_CPU_H

#include "Chip.h"
#include "llvm/Support/Error.h"
#include "llvm/TargetParser/Triple.h"

namespace mlir::fp4 {

/// A processor, in LLVM's terms.
struct CPU {
  llvm::Triple triple;
  std::string name;
  /// Those that it has, sorted.
  SmallVector<std::string> features;
  /// Those that `name` implies and it lacks, as under some hypervisors.
  SmallVector<std::string> absent;

  bool has(StringRef feature) const {
    return llvm::is_contained(features, feature);
  }
  /// As in LLVM's "+avx2,-avx512f".
  std::string getFeatureString() const;
  /// Its value of `PipelineOptions::x86VectorBits`.
  unsigned getX86VectorBits() const;
};

/// The processor of a target `cpu:NAME`, if LLVM has one for x86-64 or AArch64.
std::optional<CPU> lookupNamedCPU(StringRef target);

/// The chip of such a target, or null. It is `plain` but for its name.
const Chip *lookupNamedCPUChip(StringRef target, const Chip &plain);

/// This machine's processor, or the one that `FP4_CPU` names in its place.
llvm::Expected<CPU> getHostCPU();

/// That of a `cpu:NAME` target, and for any other this machine's.
llvm::Triple getTriple(const Chip &chip);

/// The processor that a CPU target's kernels are compiled for.
llvm::Expected<CPU> getCPU(const Chip &chip);

} // namespace mlir::fp4

#endif // FP4_LIB_TARGET_CPU_H
