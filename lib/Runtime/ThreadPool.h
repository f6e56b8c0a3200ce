//===- ThreadPool.h - Workgroups on the host's cores ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_RUNTIME_THREADPOOL_H
#define FP4_LIB_RUNTIME_THREADPOOL_H

#include <cstdint>
#include <functional>

namespace mlir::fp4::runtime {

/// `FP4_NUM_THREADS`, or else the cores that this process may use.
int getNumThreads();

/// Calls `body` with 0 to `count - 1`, on several threads, and waits for them.
void parallelFor(int64_t count, const std::function<void(int64_t)> &body);

} // namespace mlir::fp4::runtime

#endif // FP4_LIB_RUNTIME_THREADPOOL_H
