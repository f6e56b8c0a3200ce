//===- FP4ExpertOps.td - Vectors grouped by expert ---------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4EXPERTOPS_TD
#define FP4_DIALECT_IR_FP4EXPERTOPS_TD

include "fp4/Dialect/IR/FP4Dialect.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def FP4_GroupExpertsOp : FP4_Op<"group_experts", [
    DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Sorts vectors into tiles that have one expert each";
  let description = [{
    `indices` has the expert, of `count`, for each of `L` or `L x N` vectors,
    which are numbered in order. Each of T tiles gets its expert in `experts`, and
    the numbers of its vectors in a row of `sources`, padded with -1. Vectors
    whose index is out of range get the expert `count`, and spare tiles get -1.

    The order of one expert's vectors is unspecified. No result depends on it.

    ```mlir
    %tiles:2 = fp4.group_experts %ids : tensor<16x2xi32> of 4
        outs(%experts, %sources : tensor<9xi32>, tensor<9x8xi32>)
        -> tensor<9xi32>, tensor<9x8xi32>
    ```
  }];
  let arguments = (ins
    FP4_Shaped:$indices,
    ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<2048>]>:$count,
    FP4_Shaped:$experts,
    FP4_Shaped:$sources
  );
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $indices `:` type($indices) `of` $count
    `outs` `(` $experts `,` $sources `:` type($experts) `,` type($sources) `)`
    attr-dict (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return {getOperation(), 1, 2}; }

    /// The kernel counts each expert's vectors in shared memory.
    static constexpr int64_t maxCount = 2048;
  }];
}

def FP4_ViewGroupedOp : FP4_Op<"view_grouped", [
    Pure, DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                    ["reifyResultShapes"]>]> {
  let summary = "Views a row for each vector in the order of its tile";
  let description = [{
    `base` is `L x C` or `L x N x C`, and the view is `tiles x vectors x C`.
    Where `sources` has -1, a read gives zeros and a write is dropped.
    `--fp4-distribute` resolves the accesses.

    ```mlir
    %tiles = fp4.view_grouped %x by %sources
        : tensor<16x2x64xbf16>, tensor<9x8xi32> to tensor<9x8x64xbf16>
    ```
  }];
  let arguments = (ins FP4_Shaped:$base, FP4_Shaped:$sources);
  let results = (outs FP4_Shaped:$result);
  let assemblyFormat = [{
    $base `by` $sources attr-dict
    `:` type($base) `,` type($sources) `to` type($result)
  }];
  let hasVerifier = 1;
}

def FP4_UngroupOp : FP4_Op<"ungroup", [
    DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Puts the rows of tiles back in the order of their vectors";
  let description = [{
    The inverse of `fp4.view_grouped`. After bufferization, the kernel that makes
    `tiles` writes such a view of `base` instead, and the op goes.

    ```mlir
    %y = fp4.ungroup %tiles by %sources : tensor<9x8x64xf32>, tensor<9x8xi32>
        outs(%empty : tensor<16x2x64xf32>) -> tensor<16x2x64xf32>
    ```
  }];
  let arguments = (ins FP4_Shaped:$tiles, FP4_Shaped:$sources, FP4_Shaped:$base);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat = [{
    $tiles `by` $sources `:` type($tiles) `,` type($sources)
    `outs` `(` $base `:` type($base) `)` attr-dict (`->` type($result)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getBaseMutable(); }
  }];
}

def FP4_NeedsOp : FP4_Op<"needs"> {
  let summary = "Says when a workgroup's work can be left out";
  let description = [{
    It stands in the loop over workgroups. Unless `matrix` holds, the epilogue
    drops the sums, so the matrix is not read. Unless `tile` holds, nothing after
    the op needs to run.

    ```mlir
    fp4.needs matrix if %has_expert tile if %has_vectors
    ```
  }];
  let arguments = (ins I1:$matrix, Optional<I1>:$tile);
  let assemblyFormat = "`matrix` `if` $matrix (`tile` `if` $tile^)? attr-dict";
}

#endif // FP4_DIALECT_IR_FP4EXPERTOPS_TD
