//===- Tuning.h - What the tuner needs of the compiler ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The search itself is in the Python package.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_BINDINGS_TUNING_H
#define FP4_LIB_BINDINGS_TUNING_H

#include "Backend/LoadedObject.h"
#include "Compiler/Target.h"

namespace mlir::fp4 {

/// The schedule of each product of `text`, its own or the default, one a line.
llvm::Expected<std::string> listSchedules(StringRef text, const Target &target);

/// `text`, with a line of `schedules` as the schedule of each product.
llvm::Expected<std::string> replaceSchedules(StringRef text,
                                             StringRef schedules);

/// The schedules to try next for product number `index` of `text`, one a line.
llvm::Expected<std::string> listNeighbours(StringRef text, size_t index,
                                           const Target &target);

/// Random arguments for the public functions of one source, and their right
/// results, on which to try the source's compiled forms.
class Workload {
public:
  static llvm::Expected<std::unique_ptr<Workload>>
  create(StringRef text, runtime::Device &device, int ordinal);
  ~Workload();

  /// Fails unless every result is right. Several threads may call it at once.
  llvm::Error check(LoadedObject &object) const;
  /// The seconds of one call of each function, with cold caches.
  llvm::Expected<double> measure(LoadedObject &object) const;

private:
  struct State;
  explicit Workload(std::unique_ptr<State> state);

  std::unique_ptr<State> state;
};

} // namespace mlir::fp4

#endif // FP4_LIB_BINDINGS_TUNING_H
