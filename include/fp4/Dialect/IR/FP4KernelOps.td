//===- FP4KernelOps.td - Kernels and subgroup ops ----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4KERNELOPS_TD
#define FP4_DIALECT_IR_FP4KERNELOPS_TD

include "fp4/Dialect/IR/FP4Attrs.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def FP4_KernelOp : FP4_Op<"kernel", [
    RecursiveMemoryEffects, NoRegionArguments,
    SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "One launch, with the choices and promises that hold for it";
  let description = [{
    Runs its body once. The body has one op with a region, which stands for the
    workgroups: an `scf.forall` until `--fp4-distribute`, and then a
    `gpu.launch`. The passes read the schedule here, and every product or
    contraction inside must agree with it. A kernel of elementwise ops has none.

    With `constant_matrix`, nothing queued on the stream writes the matrices, so
    the kernel may read them while the one before it still runs. A kernel that
    is `chained` stands before or after a product's. It may be launched early
    too, but touches no memory until the one before it has ended.

    A kernel that is `joined` is independent of the one before it in its block,
    and its workgroups run in the same launch.

    ```mlir
    fp4.kernel schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8,
                                      rows = 16, step_rows = 16, step_k = 128>) {
      scf.forall (%tile) in (4) {
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    ```
  }];
  let arguments = (ins
    OptionalAttr<FP4_ScheduleAttr>:$schedule,
    UnitAttr:$constant_matrix,
    UnitAttr:$chained,
    UnitAttr:$joined
  );
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    (`schedule` `(` qualified($schedule)^ `)`)?
    (`constant_matrix` $constant_matrix^)? (`chained` $chained^)?
    (`joined` $joined^)? (`->` type($results)^)? $region attr-dict
  }];
  let hasRegionVerifier = 1;
  let hasCanonicalizer = 1;
  let extraClassDeclaration = [{
    /// Builds a kernel around `workgroups`, and gives it that op's users.
    static KernelOp wrap(RewriterBase &rewriter, Operation *workgroups,
                         const Properties &properties);
    /// The op that stands for the workgroups; null once it has folded away.
    Operation *getWorkgroups();
    /// Moves every other op out of the body. The kernel is replaced.
    void trim(RewriterBase &rewriter);
    /// Whether it leaves its sums in parts, for a later kernel to merge.
    bool splitsK() { return getSchedule() && getSchedule()->getSplitK() > 1; }
  }];
}

def FP4_YieldOp : FP4_Op<"yield", [Pure, Terminator, HasParent<"KernelOp">]> {
  let summary = "Gives the results of `fp4.kernel`";
  let description = [{
    ```mlir
    %same = fp4.kernel -> tensor<64xf32> {
      fp4.yield %result : tensor<64xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, ValueRange()); }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

//===----------------------------------------------------------------------===//
// Tensors: what comes before a product
//===----------------------------------------------------------------------===//

def FP4_StoreBlocksOp : FP4_Op<"store_blocks", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Copies or quantizes a tensor, a block for each thread";
  let description = [{
    With one output, copies `source`, whose rows are multiples of `block`. With
    two, it is `fp4.quantize` into the bytes of the codes and the scales.

    ```mlir
    %copy = fp4.store_blocks %x : tensor<256xbf16> block(16)
        outs(%empty : tensor<256xbf16>) -> tensor<256xbf16>
    ```
  }];
  let arguments = (ins
    FP4_Shaped:$source,
    Optional<F32>:$global_scale,
    Variadic<FP4_Shaped>:$outputs,
    ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<32>, IntPowerOf2]>:$block,
    OptionalAttr<FP4_ScaleRuleAttr>:$rule
  );
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $source `:` type($source) `block` `(` $block `)` (`rule` `(` custom<Keyword>($rule)^ `)`)?
    (`global_scale` `(` $global_scale^ `)`)?
    `outs` `(` $outputs `:` type($outputs) `)` attr-dict (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputsMutable(); }
    bool quantizes() { return getOutputs().size() == 2; }
  }];
}

def FP4_PrepareVectorsOp : FP4_Op<"prepare_vectors", [
    DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Rewrites vectors as a matrix unit reads them in shared memory";
  let description = [{
    Turns `L x N x K` vectors, with L and N optional, into an image of
    `L x K/128 x pieces x N/8 x 1024` 16-bit elements. A step of a workgroup's
    vectors is then contiguous, so that one bulk copy brings it. FP4 vectors come
    as bytes with their `scales`, and are dequantized. Two bf16 pieces add up to
    one f16. The image may have more of N, and of K, which it pads with zeros.

    The last dimension holds 16 blocks of 8 vectors by 8 elements. Element
    `32t + 8w + 4e + p` of 128 is element `2t + e` of block `4w + p`, which is
    the order in which a lane decodes the matrix.

    ```mlir
    %image = fp4.prepare_vectors %x : tensor<30x256xbf16>
        outs(%empty : tensor<2x1x4x1024xbf16>) -> tensor<2x1x4x1024xbf16>
    ```
  }];
  let arguments = (ins
    FP4_Shaped:$source,
    Optional<FP4_Shaped>:$scales,
    FP4_Shaped:$image
  );
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat = [{
    $source (`,` $scales^)? `:` type($source) (`,` type($scales)^)?
    `outs` `(` $image `:` type($image) `)` attr-dict (`->` type($result)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getImageMutable(); }

    /// The elements of K, and the vectors, in a tile of the image.
    static constexpr int64_t tileK = 128, tileVectors = 8;
  }];
}

def FP4_ViewImageOp : FP4_Op<"view_image", [
    Pure, DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                    ["reifyResultShapes"]>]> {
  let summary = "Views the image of `fp4.prepare_vectors` as plain vectors";
  let description = [{
    Tiling slices the view like any vectors. Only `fp4.fill_stage` can read it.
    `sizes` are the result's dynamic extents.

    ```mlir
    %x = fp4.view_image %image : tensor<2x1x4x1024xbf16> to tensor<30x256xbf16>
    ```
  }];
  let arguments = (ins FP4_Shaped:$image, Variadic<Index>:$sizes);
  let results = (outs FP4_Shaped:$result);
  let assemblyFormat = [{
    $image (`[` $sizes^ `]`)? attr-dict `:` type($image) `to` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getPieces() { return getImage().getType().getShape().end()[-3]; }
  }];
}

def FP4_AssumeAlignedOp : FP4_Op<"assume_aligned", [
    Pure, AllTypesMatch<["view", "result"]>]> {
  let summary = "Promises that a view's rows allow wide accesses";
  let description = [{
    `bytes` divides the address and the length of every row of the buffer that
    `view` is a part of. Unlike `memref.assume_alignment`, it speaks of rows.

    ```mlir
    %aligned = fp4.assume_aligned %tile rows 16 : memref<16x64xi8>
    ```
  }];
  let arguments = (ins
    AnyStridedMemRef:$view,
    ConfinedAttr<I64Attr, [IntPositive, IntPowerOf2]>:$bytes
  );
  let results = (outs AnyStridedMemRef:$result);
  let assemblyFormat = "$view `rows` $bytes attr-dict `:` type($view)";
}

//===----------------------------------------------------------------------===//
// Vectors: the work of a whole subgroup
//===----------------------------------------------------------------------===//

class FP4_ContractOpBase<string mnemonic, int operandRank, dag extra = (ins)>
    : FP4_Op<mnemonic, [Pure, AllTypesMatch<["partials", "result"]>]> {
  let arguments = !con((ins
    FixedVectorOfRankAndType<[3], [F32]>:$partials,
    FixedVectorOfRankAndType<[operandRank], [F4E2M1FN]>:$matrix,
    FixedVectorOfRankAndType<[operandRank], [F8E4M3FN, F8E8M0FNU]>
        :$matrix_scales,
    FixedVectorOfRankAndType<[operandRank], [F4E2M1FN, F16, BF16, F32]>:$vector,
    Optional<FixedVectorOfRankAndType<[operandRank], [F8E4M3FN, F8E8M0FNU]>>
        :$vector_scales,
    FP4_AtomAttr:$atom
  ), extra);
  let results = (outs FixedVectorOfRankAndType<[3], [F32]>:$result);
  let assemblyFormat = [{
    `matrix` `(` $matrix `,` $matrix_scales `:`
                 type($matrix) `,` type($matrix_scales) `)`
    `vector` `(` $vector (`,` $vector_scales^)? `:`
                 type($vector) (`,` type($vector_scales)^)? `)`
    `into` `(` $partials `:` type($partials) `)`
    `atom` `(` $atom `)` attr-dict
  }];
  let hasVerifier = 1;
}

def FP4_ContractOp : FP4_ContractOpBase<"contract", 2> {
  let summary = "One step of a product, into partial sums";
  let description = [{
    Multiplies a `rows x K` matrix by `vectors x K` vectors, and adds to
    `vectors x rows x P` partial sums. The atom fixes P, and which terms go to
    which partial sum.

    ```mlir
    %next = fp4.contract
        matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
        vector(%x : vector<8x128xbf16>)
        into(%sums : vector<8x16x1xf32>) atom(<mma, lanes = 8 x 4>)
    ```
  }];
}

def FP4_SumPartialsOp : FP4_Op<"sum_partials", [Pure]> {
  let summary = "Adds up the partial sums of `fp4.contract`";
  let description = [{
    Reduces `vectors x rows x P` to `vectors x rows`, or to the `rows` of the
    first vector. Unlike `vector.multi_reduction`, it keeps the atom that says
    which lane holds which sum.

    ```mlir
    %sums = fp4.sum_partials %partials atom(<mma, lanes = 8 x 4>)
        : vector<8x16x1xf32> to vector<8x16xf32>
    ```
  }];
  let arguments = (ins
    FixedVectorOfRankAndType<[3], [F32]>:$partials,
    FP4_AtomAttr:$atom
  );
  let results = (outs FixedVectorOfRankAndType<[1, 2], [F32]>:$result);
  let assemblyFormat = [{
    $partials `atom` `(` $atom `)` attr-dict
    `:` type($partials) `to` type($result)
  }];
  let hasVerifier = 1;
}

#endif // FP4_DIALECT_IR_FP4KERNELOPS_TD
