//===- OperandReads.h - How a kernel reads memory ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_OPERANDREADS_H
#define FP4_LIB_TRANSFORMS_LANES_OPERANDREADS_H

#include "Target/Chip.h"
#include "Transforms/Utils/SharedMemory.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fp4 {

using Buffer = TypedValue<MemRefType>;

/// The loads that bring a lane its fragment, where alignment allows.
struct LoadPlan {
  enum Kind : uint8_t {
    /// Pieces of the lane's own runs.
    Runs,
    /// The scales of a row for the whole step, of which a lane keeps one a
    /// word.
    Row,
    /// A word with the lane's scales for two rows by two chunks.
    Square,
    /// Pieces of the whole tile, into a ring in shared memory.
    Shared,
    /// Bulk copies of an image, which is always aligned.
    Image,
  };

  Kind kind;
  int64_t bytes;
};

/// The read behind one input of an `fp4.contract`, or a thread's read of a
/// block.
struct OperandRead {
  vector::TransferReadOp read;
  /// What the read's memref is a part of: a buffer from outside the kernel,
  /// shared memory, or the result of one of the dialect's views.
  Buffer buffer;
  /// The lanes along the input's first dimension.
  DimLayout outer;
  /// The lanes along K, counted in the buffer's elements.
  DimLayout inner;
  /// The buffer's elements in one block; a row is a whole number of them.
  int64_t blockElements;
  bool isMatrix;
  /// The subgroups that would load it together into shared memory, or 0 if the
  /// schedule wants it loaded into registers.
  int64_t sharers = 0;
  /// Whether it is the vector of a schedule with `share_vectors`, or its
  /// scales.
  bool isShared = false;
  /// Whether the schedule has `convert_vectors`, and this is one of them or
  /// their scales. The layouts then span the threads of all that share it.
  bool isConverted = false;
  /// Whether it is a matrix that the schedule streams past the cache.
  bool isStreamed = false;
  /// Null unless `--fp4-stage-steps` has sent it through shared memory.
  ReadStageOp staged = nullptr;
  /// Likewise, for the stage that converted vectors go to after that.
  ReadStageOp converted = nullptr;

  ViewImageOp getImage() const { return buffer.getDefiningOp<ViewImageOp>(); }
  UnswizzleOp getSwizzle() const;
  /// The memory that holds `buffer`.
  Buffer getStorage() const;

  /// The rows of one step in a ring, which has no room for vectors that are
  /// known not to exist.
  int64_t countRingRows() const;

  /// What `--fp4-specialize-strides` found to divide the rows, or 0.
  int64_t getKnownAlignment() const;

  /// The widest piece of a run of `elements`, in bytes up to `limit`, that
  /// never spans the end of a row. A dynamic row is taken to allow any.
  int64_t getWidestPiece(int64_t elements, int64_t limit) const;
  LoadPlan planLoads(const Chip &chip) const;
};

/// The reads of `op`'s inputs, in order, or failure after an error.
FailureOr<SmallVector<OperandRead>> getOperandReads(ContractOp op);

/// Describes `read` if it is a thread's read of one block.
std::optional<OperandRead> getBlockRead(vector::TransferReadOp read);

/// Both kinds of reads in `kernel`.
FailureOr<SmallVector<OperandRead>> collectReads(KernelOp kernel);

/// The `OperandRead::buffer` of `view`, which an op in `kernel` uses.
Buffer getKernelBuffer(Value view, KernelOp kernel);

/// The `OperandRead::buffer` that holds the rows of `buffer`, if that is an
/// `fp4.view_grouped`; and else `buffer`.
Buffer skipGrouping(Buffer buffer);

/// What the `fp4.assume_aligned` ops behind `view` promise, or 0.
int64_t getKnownAlignment(Value view);

/// `view` without the promises directly around it.
Buffer skipPromises(Value view);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_LANES_OPERANDREADS_H
