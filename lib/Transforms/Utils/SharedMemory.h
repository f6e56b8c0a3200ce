//===- SharedMemory.h - Sizes in shared memory ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_SHAREDMEMORY_H
#define FP4_LIB_TRANSFORMS_UTILS_SHAREDMEMORY_H

#include "Dialect/IR/Schedule.h"
#include "Target/Chip.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fp4 {

bool isSharedMemory(Value buffer);

/// Pads the `... x vectors x rows x parts` in which subgroups' sums meet,
/// against bank conflicts among the lanes that store a tile.
void padSums(MutableArrayRef<int64_t> shape);

/// Widens a row of staged vectors, so that rows are aligned for wide loads and
/// start in different banks.
int64_t padStagedRow(int64_t elements, int64_t elementBytes);

/// The rows of one of a product's four inputs, counted in the elements of its
/// buffer. FP4 codes are bytes there.
struct InputRows {
  /// The bytes of each copy if steps of the input pass through shared memory,
  /// or 0 if the chip has no such copy that the rows allow.
  int64_t getPieceBytes(const Chip &chip) const;

  int64_t elementBytes;
  /// Of a whole row, which may be dynamic.
  int64_t length;
  /// Of one step, and of a lane's run within it.
  int64_t step, run;
  /// Adjacent elements of a swizzled layout; 0 for a plain one.
  int64_t layoutRun;
  /// Whether it is the bulk of the traffic: the matrix's codes, or the elements
  /// of vectors that the subgroups share.
  bool isBulk;
};

/// How many of a step's `vectors` a subgroup's own ring holds, if the product
/// has only `extent`. Lanes read two at a time, from different banks.
int64_t countRingVectors(int64_t vectors, int64_t extent);

/// The ring of `stages x pieces x bytes` for tiles of `tileBytes`, of which
/// each `sharers` subgroups have one. All lanes copy as many pieces.
std::array<int64_t, 3> getRingShape(const Schedule &schedule, int64_t sharers,
                                    int64_t tileBytes, int64_t pieceBytes);

/// The `stages x groups x K/128 x pieces x elements` that hold steps of an
/// image, and their `groups x stages x 2` barriers.
std::array<int64_t, 5> getImageStagesShape(const Schedule &schedule,
                                           int64_t pieces);
std::array<int64_t, 3> getBarriersShape(const Schedule &schedule);

/// The bytes of a static array in shared memory, padded to align the next.
int64_t getSharedBytes(Value memory);

/// Whether the chip has room for the shared memory of `launch`; else an error.
LogicalResult verifySharedMemory(gpu::LaunchOp launch);

/// The f32 arrays of an atom that uses panels. Siblings share them.
struct PanelShapes {
  PanelShapes(AtomAttr atom, int64_t vectors, int64_t rows)
      : sums{vectors, rows}, vectors{vectors, atom.getLayout().k.run},
        matrix{atom.getLayout().k.run, atom.getLayout().rows.run} {}

  std::array<int64_t, 2> sums, vectors, matrix;
};

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_SHAREDMEMORY_H
