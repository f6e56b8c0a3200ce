//===- FP4KernelOps.td - Vector and lane ops ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4KERNELOPS_TD
#define FP4_DIALECT_IR_FP4KERNELOPS_TD

include "fp4/Dialect/IR/FP4Attrs.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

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
    Reduces `vectors x rows x P` to `vectors x rows`, or to `rows` for a single
    vector. Unlike `vector.multi_reduction`, it keeps the atom that says which
    lane holds which sum.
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
  let summary = "Loads raw bits from memory that the kernel never writes";
  let description = [{
    Loads consecutive bytes as integers, starting at the given element, whose
    address is a multiple of `alignment`. If `condition` is false, it touches no
    memory and gives zeros. `streaming` says that the data is used only once.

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
    UnitAttr:$streaming
  );
  let results = (outs FixedVectorOfRankAndType<[1], [I8, I16, I32]>:$result);
  let assemblyFormat = [{
    $buffer `[` $indices `]` (`if` $condition^)? `alignment` $alignment
    (`streaming` $streaming^)? attr-dict `:` type($buffer) `,` type($result)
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

def FP4_DotBytesOp : FP4_Op<"dot_bytes", [Pure]> {
  let summary = "Adds the dot product of four signed bytes to a sum";
  let arguments = (ins I32:$lhs, I32:$rhs, I32:$sum);
  let results = (outs I32:$result);
  let assemblyFormat = "$lhs `,` $rhs `,` $sum attr-dict";
}

#endif // FP4_DIALECT_IR_FP4KERNELOPS_TD
