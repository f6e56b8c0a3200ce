//===- Accesses.h - Which ops read and write which memory -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_ACCESSES_H
#define FP4_LIB_TRANSFORMS_UTILS_ACCESSES_H

#include "mlir/IR/Operation.h"

namespace mlir::fp4 {

/// The allocations, globals and arguments that `buffer` may be a view of.
SmallVector<Value> getRoots(Value buffer);

/// The uses of `root`, and of its views, that read or write it.
SmallVector<OpOperand *> getAccesses(Value root);

bool isWrite(OpOperand &access);

/// The memory that some ops, with all that they hold, read and write.
class Footprint {
public:
  Footprint() = default;
  explicit Footprint(Operation *op) { add(op); }

  void add(Operation *op);
  void ignore(Value root) { parts.erase(root); }

  bool reads(Value root) const { return has(root, /*isWritten=*/false); }
  bool writes(Value root) const { return has(root, /*isWritten=*/true); }

  /// Whether the order of the two matters.
  bool conflictsWith(const Footprint &other) const;
  bool sharesMemoryWith(const Footprint &other) const;

private:
  bool has(Value root, bool isWritten) const {
    return llvm::any_of(parts.lookup(root),
                        [&](Part part) { return part.getInt() == isWritten; });
  }

  /// A `memref.subview` or null for all of a root, and whether it is written.
  using Part = llvm::PointerIntPair<Operation *, 1, bool>;
  DenseMap<Value, llvm::SmallDenseSet<Part>> parts;
};

/// Whether `value` comes from an element of a buffer, which the host cannot
/// read.
bool comesFromLoad(Value value);

/// Moves what `op` needs, and the checks before it, above the earlier `anchor`.
/// Fails and moves nothing if any of that reads memory that kernels write.
LogicalResult hoistOperands(Operation *op, Operation *anchor);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_ACCESSES_H
