//===- PrepareImage.h - The threads of fp4.prepare_vectors ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_PREPAREIMAGE_H
#define FP4_LIB_TRANSFORMS_BUFFERS_PREPAREIMAGE_H

#include "InlinedPrologue.h"
#include "Support/BitBuilder.h"
#include "fp4/Dialect/IR/FP4.h"

namespace mlir::fp4 {

/// The extents of the threads that write the image of `op`, slowest first.
SmallVector<OpFoldResult> getImageThreads(OpBuilder &b, PrepareVectorsOp op);

/// The work of the thread at `indices` among them.
void writeImagePart(BitBuilder &b, PrepareVectorsOp op, ValueRange indices,
                    InlinedPrologue *prologue);

/// The row of the source that fills `place`: its batch, its tile of vectors,
/// and its position in that.
SmallVector<Value> getSourceRow(BitBuilder &b, PrepareVectorsOp op,
                                ValueRange place);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_BUFFERS_PREPAREIMAGE_H
