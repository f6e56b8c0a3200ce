//===- FP4LaneOps.td - The work of one thread --------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4LANEOPS_TD
#define FP4_DIALECT_IR_FP4LANEOPS_TD

include "fp4/Dialect/IR/FP4KernelOps.td"

def FP4_LaneContractOp
    : FP4_ContractOpBase<"lane_contract", 3, (ins UnitAttr:$unfinished)> {
  let summary = "One lane's share of `fp4.contract`";
  let description = [{
    Each input is `count x chunks x elements`, where a chunk is the run of K
    that the atom gives a lane. Some atoms give it longer runs of scales than of
    codes. If the sums are `unfinished`, the matrix unit adds to them in place,
    and they mean nothing until `fp4.finish_sums`.

    ```mlir
    %next = fp4.lane_contract
        matrix(%a, %sa : vector<2x1x32xf4E2M1FN>, vector<2x1x2xf8E4M3FN>)
        vector(%x : vector<1x1x32xbf16>)
        into(%sums : vector<2x2x1xf32>) atom(<mma, lanes = 8 x 4>)
    ```
  }];
}

def FP4_SharedContractOp : FP4_Op<"shared_contract", [
    AllTypesMatch<["partials", "result"]>]> {
  let summary = "As `fp4.lane_contract`, with the vectors in shared memory";
  let description = [{
    `vector` is one stage of an image: `chunks x pieces x elements`. The sums are
    always unfinished. With `in_flight`, the op may still be reading the stage
    when it returns; it only promises that the one before it has ended.
    With `decoded_vectors`, `fp4.convert_to_stage` has filled the stage from FP4.

    ```mlir
    %next = fp4.shared_contract
        matrix(%a, %sa : vector<2x1x32xf4E2M1FN>, vector<2x1x2xf8E4M3FN>)
        vector(%stage : memref<1x1x1024xbf16, #gpu.address_space<workgroup>>)
        into(%sums : vector<2x2x1xf32>) atom(<wgmma, lanes = 8 x 4>)
    ```
  }];
  let arguments = (ins
    FixedVectorOfRankAndType<[3], [F32]>:$partials,
    FixedVectorOfRankAndType<[3], [F4E2M1FN]>:$matrix,
    FixedVectorOfRankAndType<[3], [F8E4M3FN, F8E8M0FNU]>:$matrix_scales,
    MemRefRankOf<[F16, BF16], [3]>:$vector,
    FP4_AtomAttr:$atom,
    UnitAttr:$in_flight,
    UnitAttr:$decoded_vectors
  );
  let results = (outs FixedVectorOfRankAndType<[3], [F32]>:$result);
  let assemblyFormat = [{
    `matrix` `(` $matrix `,` $matrix_scales `:`
                 type($matrix) `,` type($matrix_scales) `)`
    `vector` `(` $vector `:` type($vector) `)`
    `into` `(` $partials `:` type($partials) `)`
    `atom` `(` $atom `)` attr-dict
  }];
  let hasVerifier = 1;
}

def FP4_FinishSumsOp : FP4_Op<"finish_sums", [SameOperandsAndResultType]> {
  let summary = "Completes the unfinished sums of a lane's contractions";
  let description = [{
    Waits for the instructions in flight, and applies the power of two that
    decoding left out of the matrix.

    ```mlir
    %sums = fp4.finish_sums %partials : vector<2x2x1xf32>
    ```
  }];
  let arguments = (ins FixedVectorOfRankAndType<[3], [F32]>:$partials);
  let results = (outs FixedVectorOfRankAndType<[3], [F32]>:$result);
  let assemblyFormat = "$partials attr-dict `:` type($partials)";
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

def FP4_LoadOp : FP4_Op<"load", [AttrSizedOperandSegments]> {
  let summary = "Loads raw bits";
  let description = [{
    Loads consecutive bytes as integers, starting at the given element, whose
    address is a multiple of `alignment`. If `condition` is false, it touches no
    memory and gives zeros, or anything at all if it is `unpadded`.

    Global memory that this op reads must not be written by the same kernel: it
    may lower to `ld.global.nc`. The other attributes are hints and promises:

    - `streaming`: the data is used only once.
    - `coherent`: the kernel before may have written it after this one started.
    - `uniform_dims`: so many leading indices are the same in all lanes.

    ```mlir
    %w = fp4.load %a[%i, %j] if %inside alignment 16 streaming
        : memref<64x128xi8>, vector<4xi32>
    ```
  }];
  let arguments = (ins
    Arg<AnyStridedMemRef, "", [MemRead]>:$buffer,
    Variadic<Index>:$indices,
    Optional<I1>:$condition,
    ConfinedAttr<I64Attr, [IntPositive, IntPowerOf2]>:$alignment,
    UnitAttr:$streaming,
    UnitAttr:$coherent,
    UnitAttr:$unpadded,
    DefaultValuedAttr<I64Attr, "0">:$uniform_dims
  );
  let results = (outs FixedVectorOfRankAndType<[1], [I8, I16, I32]>:$result);
  let assemblyFormat = [{
    $buffer `[` $indices `]` (`if` $condition^)? `alignment` $alignment
    (`streaming` $streaming^)? attr-dict `:` type($buffer) `,` type($result)
  }];
  let hasVerifier = 1;
}

def FP4_LoadToSharedOp : FP4_Op<"load_to_shared", [AttrSizedOperandSegments]> {
  let summary = "Starts a load into shared memory";
  let description = [{
    As an aligned `fp4.load`, of the 4, 8 or 16 bytes of `slots[step, place]`. The
    lanes of a subgroup must all run it, with consecutive places from a multiple
    of their number.

    ```mlir
    fp4.load_to_shared %a[%i, %j] if %inside into %ring[%step, %place]
        : memref<64x128xi8>, memref<3x64x16xi8, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins
    Arg<AnyStridedMemRef, "", [MemRead]>:$buffer,
    Variadic<Index>:$indices,
    Optional<I1>:$condition,
    Arg<MemRefRankOf<[I8], [3]>, "", [MemWrite]>:$slots,
    Index:$step,
    Index:$place,
    UnitAttr:$streaming,
    UnitAttr:$coherent,
    UnitAttr:$unpadded,
    DefaultValuedAttr<I64Attr, "0">:$uniform_dims
  );
  let assemblyFormat = [{
    $buffer `[` $indices `]` (`if` $condition^)? `into` $slots `[` $step `,`
    $place `]` (`streaming` $streaming^)? attr-dict
    `:` type($buffer) `,` type($slots)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getBytes() { return getSlots().getType().getDimSize(2); }
  }];
}

def FP4_LoadToCacheOp : FP4_Op<"load_to_cache"> {
  let summary = "Hints that an element will soon be loaded";
  let description = [{
    If `condition` holds, starts to bring the element into the cache that all
    multiprocessors share. It changes no result.

    ```mlir
    fp4.load_to_cache %a[%i, %j] if %inside : memref<64x128xi8>
    ```
  }];
  let arguments = (ins
    AnyStridedMemRef:$buffer,
    Variadic<Index>:$indices,
    I1:$condition
  );
  let assemblyFormat = [{
    $buffer `[` $indices `]` `if` $condition attr-dict `:` type($buffer)
  }];
  let hasVerifier = 1;
}

def FP4_AwaitLoadsOp : FP4_Op<"await_loads"> {
  let summary = "Waits for this thread's `fp4.load_to_shared`, but for the last few";
  let description = [{
    The loads since the last such op make a group. The last `pending` groups, of
    `group_size` loads each, may stay in flight.

    ```mlir
    fp4.await_loads pending 2 of 4
    ```
  }];
  let arguments = (ins
    ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<8>]>:$pending,
    ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<65536>]>:$group_size
  );
  let assemblyFormat = "`pending` $pending `of` $group_size attr-dict";
}

def FP4_SyncSubgroupOp : FP4_Op<"sync_subgroup"> {
  let summary = "A barrier for the lanes of a subgroup, and their shared memory";
  let description = [{
    ```mlir
    fp4.sync_subgroup
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def FP4_AnyLaneOp : FP4_Op<"any_lane"> {
  let summary = "Whether a condition holds in any lane of the subgroup";
  let description = [{
    ```mlir
    %any = fp4.any_lane %inside
    ```
  }];
  let arguments = (ins I1:$condition);
  let results = (outs I1:$result);
  let assemblyFormat = "$condition attr-dict";
}

def FP4_AwaitInputsOp : FP4_Op<"await_inputs"> {
  let summary = "Waits for the kernel before this one";
  let description = [{
    A kernel that holds this op may be launched while the one before it on the
    stream still runs (CUDA's programmatic dependent launch). It lets the one
    after it start likewise: at once, or with `in_order` after the wait.

    ```mlir
    fp4.await_inputs in_order
    ```
  }];
  let arguments = (ins UnitAttr:$in_order);
  let assemblyFormat = "(`in_order` $in_order^)? attr-dict";
}

def FP4_StartNextKernelOp : FP4_Op<"start_next_kernel"> {
  let summary = "Lets the kernel after this one be launched";
  let description = [{
    That kernel still waits for this one to end, at its `fp4.await_inputs`.

    ```mlir
    fp4.start_next_kernel
    ```
  }];
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def FP4_AtomicAddOp : FP4_Op<"atomic_add", [Pure]> {
  let summary = "An addition to an output that several workgroups share";
  let description = [{
    Once `current` is a load and the result is stored in the same place, the
    three become one atomic update.

    ```mlir
    %new = fp4.atomic_add %old, %sum
    ```
  }];
  let arguments = (ins F32:$current, F32:$addend);
  let results = (outs F32:$result);
  let assemblyFormat = "$current `,` $addend attr-dict";
}

def FP4_EncodeOp : FP4_Op<"encode", [Pure]> {
  let summary = "Rounds eight values to FP4 codes";
  let description = [{
    Divides by `scale`, if there is one, and rounds to nearest even, saturating
    at 6. The first value gives the lowest nibble. NaN gives any code.

    ```mlir
    %word = fp4.encode %values over %scale : vector<8xbf16>
    ```
  }];
  let arguments = (ins
    FixedVectorOfLengthAndType<[8], [F16, BF16, F32]>:$values,
    Optional<F8E8M0FNU>:$scale
  );
  let results = (outs I32:$result);
  let assemblyFormat = [{
    $values (`over` $scale^)? attr-dict `:` type($values)
  }];
}

def FP4_MultiplyTilesOp : FP4_Op<"multiply_tiles", [
    Pure, AllTypesMatch<["sums", "result"]>, SameVariadicOperandSize]> {
  let summary = "One instruction of the matrix unit";
  let description = [{
    Each operand is a lane's fragment, in the order of the vendor's manual. The
    scales may be those of other lanes' codes, and must not be negative.

    ```mlir
    %next = fp4.multiply_tiles mma_m16n8k16 %a, %x into %sums
        : vector<8xbf16>, vector<4xbf16>, vector<4xf32>
    ```
  }];
  let arguments = (ins
    FP4_InstructionAttr:$instruction,
    FixedVectorOfRankAndType<[1], [F32]>:$sums,
    FixedVectorOfRankAndType<[1], [F16, BF16, F4E2M1FN]>:$matrix,
    FixedVectorOfRankAndType<[1], [F16, BF16, F4E2M1FN]>:$vectors,
    Optional<FixedVectorOfRankAndType<[1], [F8E4M3FN, F8E8M0FNU]>>:$matrix_scales,
    Optional<FixedVectorOfRankAndType<[1], [F8E4M3FN, F8E8M0FNU]>>:$vector_scales
  );
  let results = (outs FixedVectorOfRankAndType<[1], [F32]>:$result);
  let assemblyFormat = [{
    custom<Keyword>($instruction) $matrix `,` $vectors
    (`scales` `(` $matrix_scales^ `,` $vector_scales `:`
                  type($matrix_scales) `,` type($vector_scales) `)`)?
    `into` $sums attr-dict `:` type($matrix) `,` type($vectors) `,` type($sums)
  }];
  let hasVerifier = 1;
}

def FP4_StartMultiplyOp : FP4_Op<"start_multiply", [
    AllTypesMatch<["sums", "result"]>]> {
  let summary = "Starts an instruction that reads its vectors in shared memory";
  let description = [{
    The vectors are two blocks, from element `offset` on, of each tile of the
    image in `stage`. Both fragments must have passed `fp4.fence_fragments`. The
    result may only go to that op, to this one, and to `fp4.await_multiplies`.

    ```mlir
    %next = fp4.start_multiply wgmma_m64k16 %a, %stage at 128 into %sums
        : vector<8xbf16>, memref<1x1x1024xbf16, #gpu.address_space<workgroup>>,
          vector<4xf32>
    ```
  }];
  let arguments = (ins
    FP4_InstructionAttr:$instruction,
    FixedVectorOfRankAndType<[1], [F32]>:$sums,
    FixedVectorOfRankAndType<[1], [F16, BF16]>:$matrix,
    MemRefRankOf<[F16, BF16], [3]>:$stage,
    ConfinedAttr<I64Attr, [IntNonNegative]>:$offset
  );
  let results = (outs FixedVectorOfRankAndType<[1], [F32]>:$result);
  let assemblyFormat = [{
    custom<Keyword>($instruction) $matrix `,` $stage `at` $offset `into` $sums
    attr-dict `:` type($matrix) `,` type($stage) `,` type($sums)
  }];
  let hasVerifier = 1;
}

// The fragments pass through unchanged, which keeps LLVM from moving what makes
// or uses them to the wrong side of the op.
class FP4_FragmentsOp<string mnemonic, dag extra = (ins)> : FP4_Op<mnemonic, [
    RangedTypesMatchWith<"the results have the fragments' types", "fragments",
                         "results", "$_self">]> {
  let arguments = !con((ins
    Variadic<FixedVectorOfRankAndType<[1], [F16, BF16, F32]>>:$fragments
  ), extra);
  let results = (outs Variadic<AnyFixedVectorOfNonZeroRank>:$results);
}

def FP4_FenceFragmentsOp : FP4_FragmentsOp<"fence_fragments"> {
  let summary = "Hands registers over to `fp4.start_multiply`";
  let description = [{
    ```mlir
    %ready:2 = fp4.fence_fragments %a, %sums : vector<8xbf16>, vector<4xf32>
    ```
  }];
  let assemblyFormat = "$fragments attr-dict `:` type($fragments)";
}

def FP4_AwaitMultipliesOp : FP4_FragmentsOp<"await_multiplies", (ins
    ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<7>]>:$pending)> {
  let summary = "Waits for `fp4.start_multiply`, but for the last few groups";
  let description = [{
    Without fragments, it first makes a group of the instructions that are in
    none yet. The last `pending` groups may stay in flight. The fragments are
    sums that are then complete.

    ```mlir
    %done = fp4.await_multiplies pending 0 for %sums : vector<4xf32>
    ```
  }];
  let assemblyFormat = [{
    `pending` $pending (`for` $fragments^ `:` type($fragments))? attr-dict
  }];
}

def FP4_PositivePartOp : FP4_Op<"positive_part", [Pure]> {
  let summary = "Decodes four FP4 codes to bytes, negative ones to zero";
  let description = [{
    Byte `i` of the result is `2 * max(v, 0)`, where `v` is the value of nibble
    `i` of `codes`. Twice an FP4 value is an integer. The high half of `codes`
    is ignored.

    ```mlir
    %bytes = fp4.positive_part %codes
    ```
  }];
  let arguments = (ins I32:$codes);
  let results = (outs I32:$result);
  let assemblyFormat = "$codes attr-dict";
}

def FP4_SelectBitsOp : FP4_Op<"select_bits", [Pure]> {
  let summary = "The bits of `chosen` where `mask` has ones, and else of `other`";
  let description = [{
    ```mlir
    %bits = fp4.select_bits 255, %chosen, %other
    ```
  }];
  let arguments = (ins I32Attr:$mask, I32:$chosen, I32:$other);
  let results = (outs I32:$result);
  let assemblyFormat = "$mask `,` $chosen `,` $other attr-dict";
}

def FP4_DotBytesOp : FP4_Op<"dot_bytes", [Pure]> {
  let summary = "Adds the dot product of four signed bytes to a sum";
  let description = [{
    ```mlir
    %next = fp4.dot_bytes %lhs, %rhs, %sum
    ```
  }];
  let arguments = (ins I32:$lhs, I32:$rhs, I32:$sum);
  let results = (outs I32:$result);
  let assemblyFormat = "$lhs `,` $rhs `,` $sum attr-dict";
}

#endif // FP4_DIALECT_IR_FP4LANEOPS_TD
