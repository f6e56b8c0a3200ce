//===- FP4KernelOps.td - Vector and lane ops ---------------*- tablegen -*-===//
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

def FP4_StoreBlocksOp : FP4_Op<"store_blocks", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Copies or quantizes a tensor, a block for each thread";
  let description = [{
    With one output, copies `source`, whose rows are multiples of `block`. With
    two, it is `fp4.quantize` into the bytes of the codes and the scales.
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

//===----------------------------------------------------------------------===//
// Vectors: the work of a whole subgroup
//===----------------------------------------------------------------------===//

class FP4_ContractOpBase<string mnemonic, int operandRank>
    : FP4_Op<mnemonic, [Pure, AllTypesMatch<["partials", "result"]>]> {
  let arguments = (ins
    FixedVectorOfRankAndType<[3], [F32]>:$partials,
    FixedVectorOfRankAndType<[operandRank], [F4E2M1FN]>:$matrix,
    FixedVectorOfRankAndType<[operandRank], [F8E4M3FN, F8E8M0FNU]>
        :$matrix_scales,
    FixedVectorOfRankAndType<[operandRank], [F4E2M1FN, F16, BF16, F32]>:$vector,
    Optional<FixedVectorOfRankAndType<[operandRank], [F8E4M3FN, F8E8M0FNU]>>
        :$vector_scales,
FP4_ScheduleAttr:$schedule
  );
  let results = (outs FixedVectorOfRankAndType<[3], [F32]>:$result);
  let assemblyFormat = [{
    `matrix` `(` $matrix `,` $matrix_scales `:`
                 type($matrix) `,` type($matrix_scales) `)`
    `vector` `(` $vector (`,` $vector_scales^)? `:`
                 type($vector) (`,` type($vector_scales)^)? `)`
    `into` `(` $partials `:` type($partials) `)`
    `schedule` `(` qualified($schedule) `)` attr-dict
  }];
  let hasVerifier = 1;
}

def FP4_ContractOp : FP4_ContractOpBase<"contract", 2> {
  let summary = "One step of a product, into partial sums";
  let description = [{
    Multiplies a `rows x K` matrix by `vectors x K` vectors, and adds to
    `vectors x rows x P` partial sums. The schedule's atom fixes P, and which
    terms go to which partial sum.
  }];
}

def FP4_SumPartialsOp : FP4_Op<"sum_partials", [Pure]> {
  let summary = "Adds up the partial sums of `fp4.contract`";
  let description = [{
    Reduces `vectors x rows x P` to `vectors x rows`, or to the `rows` of the
    first vector. Unlike `vector.multi_reduction`, it keeps the atom that says
    which lane holds which sum.
  }];
  let arguments = (ins
    FixedVectorOfRankAndType<[3], [F32]>:$partials,
    FP4_AtomAttr:$atom
  );
  let results = (outs FixedVectorOfRankAndType<[1, 2], [F32]>:$result);
  let assemblyFormat = [{
    $partials `atom` `(` qualified($atom) `)` attr-dict
    `:` type($partials) `to` type($result)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Lanes: the work of one thread
//===----------------------------------------------------------------------===//

def FP4_LaneContractOp : FP4_ContractOpBase<"lane_contract", 3> {
  let summary = "One lane's share of `fp4.contract`";
  let description = [{
    Each input is `count x chunks x elements`, where a chunk is the run of K
    that the atom gives a lane.
  }];
}

def FP4_LoadOp : FP4_Op<"load", [AttrSizedOperandSegments]> {
  let summary = "Loads raw bits";
  let description = [{
    Loads consecutive bytes as integers, starting at the given element, whose
    address is a multiple of `alignment`. If `condition` is false, it touches no
    memory and gives zeros, or anything at all if it is `unpadded`.

    The kernel never writes global memory that it loads so. The other attributes
    are hints and promises:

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
  }];
  let arguments = (ins
    ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<8>]>:$pending,
    ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<65536>]>:$group_size
  );
  let assemblyFormat = "`pending` $pending `of` $group_size attr-dict";
}

def FP4_SyncSubgroupOp : FP4_Op<"sync_subgroup"> {
  let summary = "A barrier for the lanes of a subgroup, and their shared memory";
  let assemblyFormat = "attr-dict";
}

def FP4_AnyLaneOp : FP4_Op<"any_lane"> {
  let summary = "Whether a condition holds in any lane of the subgroup";
  let arguments = (ins I1:$condition);
  let results = (outs I1:$result);
  let assemblyFormat = "$condition attr-dict";
}

def FP4_AwaitInputsOp : FP4_Op<"await_inputs"> {
  let summary = "Waits for the kernel before this one";
  let description = [{
    A kernel that holds this op may be launched while the one before it on the
    stream still runs, and lets the one after it start likewise.
  }];
  let assemblyFormat = "attr-dict";
}

def FP4_AtomicAddOp : FP4_Op<"atomic_add", [Pure]> {
  let summary = "An addition to an output that several workgroups share";
  let description = [{
    Once `current` is a load and the result is stored in the same place, the
    three become one atomic update.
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
    Each operand is a lane's fragment, in the order of the vendor's manual. Eight
    16-bit elements of `matrix` make it `mma.m16n8k16`, four the 16x16x16 MFMA,
    and 32 FP4 elements with their scales the scaled 16x16x128 MFMA.
  }];
  let arguments = (ins
    FixedVectorOfLengthAndType<[4], [F32]>:$sums,
    FixedVectorOfLengthAndType<[4, 8, 32], [F16, BF16, F4E2M1FN]>:$matrix,
    FixedVectorOfLengthAndType<[4, 32], [F16, BF16, F4E2M1FN]>:$vectors,
    Optional<F8E8M0FNU>:$matrix_scale,
    Optional<F8E8M0FNU>:$vector_scale
  );
  let results = (outs FixedVectorOfLengthAndType<[4], [F32]>:$result);
  let assemblyFormat = [{
    $matrix `,` $vectors (`scales` $matrix_scale^ `,` $vector_scale)? `into` $sums
    attr-dict `:` type($matrix) `,` type($vectors) `,` type($sums)
  }];
  let hasVerifier = 1;
}

def FP4_PositivePartOp : FP4_Op<"positive_part", [Pure]> {
  let summary = "Decodes four FP4 codes to bytes, negative ones to zero";
  let description = [{
    Byte `i` of the result is `2 * max(v, 0)`, where `v` is the value of nibble
    `i` of `codes`. Twice an FP4 value is an integer. The high half of `codes`
    is ignored.
  }];
  let arguments = (ins I32:$codes);
  let results = (outs I32:$result);
  let assemblyFormat = "$codes attr-dict";
}

def FP4_SelectBitsOp : FP4_Op<"select_bits", [Pure]> {
  let summary = "The bits of `chosen` where `mask` has ones, and else of `other`";
  let arguments = (ins I32Attr:$mask, I32:$chosen, I32:$other);
  let results = (outs I32:$result);
  let assemblyFormat = "$mask `,` $chosen `,` $other attr-dict";
}

def FP4_DotBytesOp : FP4_Op<"dot_bytes", [Pure]> {
  let summary = "Adds the dot product of four signed bytes to a sum";
  let arguments = (ins I32:$lhs, I32:$rhs, I32:$sum);
  let results = (outs I32:$result);
  let assemblyFormat = "$lhs `,` $rhs `,` $sum attr-dict";
}

#endif // FP4_DIALECT_IR_FP4KERNELOPS_TD
