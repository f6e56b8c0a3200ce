//===- FP4TensorOps.td - The product -----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4TENSOROPS_TD
#define FP4_DIALECT_IR_FP4TENSOROPS_TD

include "fp4/Dialect/IR/FP4Attrs.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/Interfaces/TilingInterface.td"

def FP4_ScaledMatvecOp : FP4_Op<"scaled_matvec", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<ConditionallySpeculatable>,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
      ["reifyResultShapes"]>,
    DeclareOpInterfaceMethods<TilingInterface,
      ["getIterationDomain", "getLoopIteratorTypes", "getTiledImplementation",
       "getResultTilePosition", "generateResultTileValue",
       "getIterationDomainTileFromResultTile"]>,
    DeclareOpInterfaceMethods<PartialReductionOpInterface,
      ["generateInitialTensorForPartialReduction", "tileToPartialReduction",
       "mergeReductions", "getPartialResultTilePosition"]>]> {
  let summary = "Product of a block-scaled FP4 matrix and vectors";
  let description = [{
    ```
    result = outs + sum over blocks of
                    (matrix scale * vector scale * sum of the block's products)
    ```

    | matrix | vector | `outs` and result |
    |---|---|---|
    | `M x K` | `K`, or `N x K` | `M`, or `N x M` |
    | `L x M x K` | `L x K`, or `L x N x K` | `L x M`, or `L x N x M` |

    The type of the scales names the format: `f8E4M3FN` is NVFP4, with 16
    elements a scale, and `f8E8M0FNU` is MXFP4, with 32. K is a multiple of
    that block. Any extent may be dynamic or zero. The vector is either FP4 in
    the matrix's format, or f16, bf16 or f32 without scales. `outs` is f32.

    Scaling and the sum across blocks are in f32, in an unspecified order. A NaN
    scale makes exactly the outputs that use it NaN. A scaled element, product
    of scales or term below 2^-126 may be flushed to zero; if one overflows f32,
    the outputs that use it are unspecified.

    The loops are (batch, vector, row, block), less those that the shapes lack.
    A block is never cut, so every tile starts on a byte.

    With `experts`, the matrix is `E x M x K` and each batch picks its own: the
    indices, i32 or i64, are `L`, or `L x N` to pick one for each vector. An
    index outside `0..E-1` adds nothing to `outs`.

    `batch_invariant` asks for a schedule under which a vector's result has the
    same bits whatever N, L and the other vectors are. `constant_matrix`
    promises that nothing queued on the stream writes the matrix or its scales,
    so the kernel may start reading them while the one before it still runs.

    On memrefs the op has no result and adds to `outs` in place. An FP4 memref
    must be a view of `fp4.from_bytes`.

    ```mlir
    %y = fp4.scaled_matvec
        matrix(%a, %sa : tensor<64x256xf4E2M1FN>, tensor<64x16xf8E4M3FN>)
        vector(%x : tensor<256xbf16>)
        outs(%bias : tensor<64xf32>) -> tensor<64xf32>
    ```
  }];
  let arguments = (ins
    FP4_Shaped:$matrix,
    FP4_Shaped:$matrix_scales,
    FP4_Shaped:$vector,
    Optional<FP4_Shaped>:$vector_scales,
    Optional<FP4_Shaped>:$experts,
    FP4_Shaped:$init,
    OptionalAttr<FP4_ScheduleAttr>:$schedule,
    UnitAttr:$batch_invariant,
    UnitAttr:$constant_matrix
  );
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat = [{
    `matrix` `(` $matrix `,` $matrix_scales `:`
                 type($matrix) `,` type($matrix_scales) `)`
    `vector` `(` $vector (`,` $vector_scales^)? `:`
                 type($vector) (`,` type($vector_scales)^)? `)`
    (`experts` `(` $experts^ `:` type($experts) `)`)?
    `outs` `(` $init `:` type($init) `)`
    (`schedule` `(` qualified($schedule)^ `)`)?
    attr-dict (`->` type($result)^)?
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }

    /// Elements that share a scale.
    int64_t getBlockSize();
    bool hasBatchLoop() { return getMatrix().getType().getRank() == 3; }
    bool hasVectorLoop() {
      return getVector().getType().getRank() == getMatrix().getType().getRank();
    }
    /// The position of each loop. The result's dimensions are the first loops.
    unsigned getVectorLoop() { return getRowLoop() - 1; }
    // Not from `outs`, which has another dimension while a reduction is split.
    unsigned getRowLoop() { return getVector().getType().getRank() - 1; }
    unsigned getBlockLoop() { return getRowLoop() + 1; }
    unsigned getNumLoops() { return getRowLoop() + 2; }

    /// Stands for the experts of the matrix, along which no loop runs.
    unsigned getExpertAxis() { return getNumLoops(); }

    /// The loop that runs along each dimension of `operand`.
    SmallVector<unsigned> getLoopsOf(OpOperand &operand);
    /// Elements of `operand`'s dimension `dim` in one iteration of its loop.
    int64_t getElementsPerIteration(OpOperand &operand, unsigned dim);
    /// Each loop's trip count, and then that of the expert axis, from whichever
    /// operand states it.
    SmallVector<int64_t> getStaticExtents();
    SmallVector<int64_t> getStaticLoopRanges() {
      return SmallVector<int64_t>(ArrayRef(getStaticExtents()).drop_back());
    }
    /// "L", "N", "M", "K" or "E", for diagnostics.
    StringRef getLoopName(unsigned loop);
    StringRef getOperandName(OpOperand &operand);
  }];
}

#endif // FP4_DIALECT_IR_FP4TENSOROPS_TD
