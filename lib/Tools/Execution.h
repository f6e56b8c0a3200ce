//===- Execution.h - Running a function on host arrays ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TOOLS_EXECUTION_H
#define FP4_LIB_TOOLS_EXECUTION_H

#include "Reference/Array.h"
#include "Runtime/Device.h"

namespace mlir::fp4 {

/// One function, its arguments and its results, on one device.
class Execution {
public:
  /// `ordinal` is the number of `device` among its vendor's.
  Execution(runtime::Device &device, int ordinal, const fp4_function &function,
            fp4_entry entry, ArrayRef<Array> arguments)
      : device(device), ordinal(ordinal), function(function), entry(entry),
        arguments(arguments) {}
  Execution(const Execution &) = delete;
  Execution &operator=(const Execution &) = delete;
  ~Execution();

  llvm::Error run();
  /// Valid after `run`.
  ArrayRef<Array> getResults() const { return results; }

  /// The bytes of all arguments and results.
  size_t getBytes() const;
  /// Seconds a call, after `run`, rotating over copies that outgrow the caches.
  llvm::Expected<double> measure();

private:
  llvm::Error queryResults();
  /// Buffers for one call, with new copies of the arrays.
  llvm::Expected<SmallVector<fp4_buffer, 0>> upload();

  runtime::Device &device;
  int ordinal;
  const fp4_function &function;
  fp4_entry entry;
  ArrayRef<Array> arguments;
  SmallVector<Array, 0> results;
  std::vector<void *> allocations;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TOOLS_EXECUTION_H
