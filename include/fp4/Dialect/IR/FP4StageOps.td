//===- FP4StageOps.td - Steps in shared memory -------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4STAGEOPS_TD
#define FP4_DIALECT_IR_FP4STAGEOPS_TD

include "fp4/Dialect/IR/FP4Attrs.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// A ring is `stages x pieces x bytes`, with the sections of all groups of
// subgroups side by side.
def FP4_Ring : MemRefRankOf<[I8], [3]>;
// The stages of an image are `stages x groups x K/128 x pieces x elements`.
def FP4_ImageStages : MemRefRankOf<[F16, BF16], [5]>;
// Each stage of each group has a barrier for "full" and one for "free".
def FP4_Barriers : MemRefRankOf<[I64], [3]>;
def FP4_Sharers : ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<32>]>;

def FP4_FillStageOp : FP4_Op<"fill_stage", [SameVariadicOperandSize]> {
  let summary = "Starts to copy one step of an operand into shared memory";
  let description = [{
    Each group of `sharers` consecutive subgroups has the same `tile`, which
    must come from a `vector.transfer_read`, and copies it once into its own
    section of `stages`. The order there is private to `fp4.read_stage`.

    Without `barriers`, the copy goes to the first stage, and is complete after
    `fp4.await_loads` and a barrier of the group. With them, it first waits until
    the stage of `step` has been released, and `fp4.acquire_stage` waits for it.

    ```mlir
    fp4.fill_stage %tile into %ring sharers 1
        : vector<16x64xi8>, memref<3x64x16xi8, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins
    FixedVectorOfRank<[2]>:$tile,
    Arg<AnyTypeOf<[FP4_Ring, FP4_ImageStages]>, "", [MemWrite]>:$stages,
    Optional<I32>:$step,
    Arg<Optional<FP4_Barriers>, "", [MemRead, MemWrite]>:$barriers,
    FP4_Sharers:$sharers
  );
  let assemblyFormat = [{
    $tile `into` $stages (`step` $step^ `of` $barriers)? `sharers` $sharers
    attr-dict `:` type($tile) `,` type($stages) (`,` type($barriers)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The bytes of one copy into a ring.
    int64_t getPieceBytes() {
      return cast<MemRefType>(getStages().getType()).getShape().back();
    }
  }];
}

def FP4_ReadStageOp : FP4_Op<"read_stage"> {
  let summary = "Gives the tile of the last `fp4.fill_stage` before it";
  let description = [{
    ```mlir
    fp4.fill_stage %read into %ring sharers 1
        : vector<16x64xi8>, memref<3x64x16xi8, #gpu.address_space<workgroup>>
    %tile = fp4.read_stage %ring
        : memref<3x64x16xi8, #gpu.address_space<workgroup>>, vector<16x64xi8>
    ```
  }];
  let arguments = (ins
    Arg<AnyTypeOf<[FP4_Ring, FP4_ImageStages]>, "", [MemRead]>:$stages
  );
  let results = (outs FixedVectorOfRank<[2]>:$result);
  let assemblyFormat = "$stages attr-dict `:` type($stages) `,` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Null only in an op that does not verify.
    FillStageOp getFill();
  }];
}

//===----------------------------------------------------------------------===//
// Stages behind barriers in shared memory (mbarriers)
//===----------------------------------------------------------------------===//

// Steps count from 0, and step `s` has stage `s mod stages`. All threads of a
// group run these ops.
class FP4_StageOp<string mnemonic> : FP4_Op<mnemonic> {
  let arguments = (ins I32:$step, FP4_Barriers:$barriers, FP4_Sharers:$sharers);
  let assemblyFormat = [{
    $step `of` $barriers `sharers` $sharers attr-dict `:` type($barriers)
  }];
}

def FP4_InitStagesOp : FP4_Op<"init_stages"> {
  let summary = "Marks all stages as free";
  let description = [{
    A `gpu.barrier` must follow before any use. `barriers` is
    `groups x stages x 2`.

    ```mlir
    fp4.init_stages %barriers sharers 4
        : memref<1x3x2xi64, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins FP4_Barriers:$barriers, FP4_Sharers:$sharers);
  let assemblyFormat = "$barriers `sharers` $sharers attr-dict `:` type($barriers)";
}

def FP4_AcquireStageOp : FP4_StageOp<"acquire_stage"> {
  let summary = "Waits until a step's stage is full";
  let description = [{
    ```mlir
    fp4.acquire_stage %step of %barriers sharers 4
        : memref<1x3x2xi64, #gpu.address_space<workgroup>>
    ```
  }];
}

def FP4_ReleaseStageOp : FP4_StageOp<"release_stage"> {
  let summary = "Says that this subgroup has finished reading a step's stage";
  let description = [{
    It does nothing for a negative step.

    ```mlir
    fp4.release_stage %step of %barriers sharers 4
        : memref<1x3x2xi64, #gpu.address_space<workgroup>>
    ```
  }];
}

def FP4_CopyToStageOp : FP4_Op<"copy_to_stage", [AttrSizedOperandSegments]> {
  let summary = "Starts the bulk copies that fill a step's stage";
  let description = [{
    If `condition` holds, one thread of the group waits until the stage has been
    released, and copies into it from the image of `fp4.prepare_vectors`. The
    `indices` are those of the first tile.

    ```mlir
    fp4.copy_to_stage %image[%k, %c0, %n, %c0] into %stages
        step %step of %barriers sharers 4
        : memref<2x1x4x1024xbf16>,
          memref<3x1x1x1x4096xbf16, #gpu.address_space<workgroup>>,
          memref<1x3x2xi64, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins
    AnyStridedMemRef:$buffer,
    Variadic<Index>:$indices,
    Optional<I1>:$condition,
    FP4_ImageStages:$stages,
    I32:$step,
    FP4_Barriers:$barriers,
    FP4_Sharers:$sharers
  );
  let assemblyFormat = [{
    $buffer `[` $indices `]` (`if` $condition^)? `into` $stages
    `step` $step `of` $barriers `sharers` $sharers attr-dict
    `:` type($buffer) `,` type($stages) `,` type($barriers)
  }];
  let hasVerifier = 1;
}

#endif // FP4_DIALECT_IR_FP4STAGEOPS_TD
