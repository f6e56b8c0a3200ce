//===- ForkGuard.h - Work that a fork must not interrupt --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_RUNTIME_FORKGUARD_H
#define FP4_LIB_RUNTIME_FORKGUARD_H

namespace mlir::fp4::runtime {

/// While one lives, a fork by another thread waits. The child would otherwise
/// inherit locks, ours or LLVM's, that none of its threads will release. Guards
/// may nest, and do not wait for each other. A thread that has one must not
/// fork.
class ForkGuard {
public:
  ForkGuard();
  ForkGuard(const ForkGuard &) = delete;
  ForkGuard &operator=(const ForkGuard &) = delete;
  ~ForkGuard();
};

} // namespace mlir::fp4::runtime

#endif // FP4_LIB_RUNTIME_FORKGUARD_H
