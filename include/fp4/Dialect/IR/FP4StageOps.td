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

def FP4_FillStageOp : FP4_Op<"fill_stage", [AttrSizedOperandSegments]> {
  let summary = "Starts to copy one step of an operand into shared memory";
  let description = [{
    Each group of `sharers` consecutive subgroups has the same `tile`, which
    must come from a `vector.transfer_read`, and copies it once into its own
    section of `stages`. The order there is private to `fp4.read_stage`.

    A copy into a ring goes to its first stage, and is complete after
    `fp4.await_loads` and a barrier of the group. An image goes to the stage of
    `step`. With `barriers`, the copy first waits until that has been released, and
    `fp4.acquire_stage` waits for it. Without them, the group converts the vectors,
    which may come from a ring, and the op is complete when it returns.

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
    $tile `into` $stages (`step` $step^)? (`of` $barriers^)?
    `sharers` $sharers attr-dict
    `:` type($tile) `,` type($stages) (`,` type($barriers)^)?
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

//===----------------------------------------------------------------------===//
// Stages that the subgroups write
//===----------------------------------------------------------------------===//

def FP4_ConvertToStageOp : FP4_Op<"convert_to_stage"> {
  let summary = "Fills a step's stage from the registers of a group of subgroups";
  let description = [{
    Each subgroup writes its vectors in the order of `fp4.prepare_vectors`, and
    waits for the others. The stage must be free. Decoding leaves the same power
    of two out of FP4 vectors as out of the matrix.

    `vector` is a lane's `count x chunks x 32` elements, as for `mma`. A step has
    `k` times as many chunks. So `k` consecutive subgroups take its chunks in
    turn, and such sets take its tiles of eight vectors in turn. Tiles past the
    stage's last are dropped.

    ```mlir
    fp4.convert_to_stage %x, %sx : vector<1x1x32xf4E2M1FN>, vector<1x1x2xf8E4M3FN>
        into %stages step %step sharers 4
        : memref<2x1x1x1x4096xbf16, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins
    FixedVectorOfRankAndType<[3], [F4E2M1FN, F16, BF16]>:$vector,
    Optional<FixedVectorOfRankAndType<[3], [F8E4M3FN, F8E8M0FNU]>>:$scales,
    FP4_ImageStages:$stages,
    I32:$step,
    FP4_Sharers:$sharers
  );
  let assemblyFormat = [{
    $vector (`,` $scales^)? `:` type($vector) (`,` type($scales)^)?
    `into` $stages `step` $step `sharers` $sharers attr-dict `:` type($stages)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The `k` subgroups that take the chunks in turn.
    int64_t getKSubgroups() {
      return getStages().getType().getDimSize(2) /
             getVector().getType().getDimSize(1);
    }
  }];
}

def FP4_StoreToStageOp : FP4_Op<"store_to_stage"> {
  let summary = "Stores four blocks of 8 by 8 elements that a subgroup holds";
  let description = [{
    Pair `p` of lane `4r + t` becomes elements `2t` and `2t + 1` in row `r` of
    block `p`. That row starts at the `indices` of lane `8p + r`, on a multiple of
    16 bytes. This is PTX's `stmatrix`.

    ```mlir
    fp4.store_to_stage %pairs into %stages[%stage, %c0, %c0, %c0, %row]
        : vector<8xbf16>, memref<2x1x1x1x4096xbf16, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins
    FixedVectorOfRankAndType<[1], [F16, BF16]>:$pairs,
    Arg<FP4_ImageStages, "", [MemWrite]>:$buffer,
    Variadic<Index>:$indices
  );
  let assemblyFormat = [{
    $pairs `into` $buffer `[` $indices `]` attr-dict
    `:` type($pairs) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

def FP4_FenceStoresOp : FP4_Op<"fence_stores"> {
  let summary = "Lets asynchronous units see this thread's stores to shared memory";
  let description = [{
    Bulk copies and the matrix unit reach shared memory by another path than a
    thread's stores. Those of other threads also need a barrier after this.

    ```mlir
    fp4.fence_stores
    ```
  }];
  let assemblyFormat = "attr-dict";
}

#endif // FP4_DIALECT_IR_FP4STAGEOPS_TD
