//===- FP4Attrs.td - Atoms and schedules -------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4ATTRS_TD
#define FP4_DIALECT_IR_FP4ATTRS_TD

include "fp4/Dialect/IR/FP4Dialect.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

def FP4_AtomKind : I32Enum<"AtomKind", "instructions that multiply a tile", [
  I32EnumCase<"IntegerDot", 0, "integer_dot">,
  I32EnumCase<"HalfDot", 1, "half_dot">,
  I32EnumCase<"FloatDot", 2, "float_dot">,
  I32EnumCase<"SimdDot", 3, "simd_dot">,
  I32EnumCase<"MMA", 4, "mma">,
  I32EnumCase<"MMADot", 5, "mma_dot">,
  I32EnumCase<"MFMA", 6, "mfma">,
  I32EnumCase<"ScaledMFMA", 7, "scaled_mfma">,
  I32EnumCase<"WGMMA", 8, "wgmma">,
  I32EnumCase<"SimdOuter", 9, "simd_outer">,
  I32EnumCase<"ScaledMMA", 10, "scaled_mma">,
  I32EnumCase<"WMMA", 11, "wmma">,
  I32EnumCase<"ScaledWMMA", 12, "scaled_wmma">
]> {
  let cppNamespace = "::mlir::fp4";
}

def FP4_Instruction : I32Enum<"Instruction", "instruction of a matrix unit", [
  I32EnumCase<"MMA", 0, "mma_m16n8k16">,
  I32EnumCase<"MFMA", 1, "mfma_16x16x16">,
  I32EnumCase<"ScaledMFMA", 2, "mfma_scale_16x16x128">,
  I32EnumCase<"WGMMA", 3, "wgmma_m64k16">,
  I32EnumCase<"ScaledMMA", 4, "mma_scale_m16n8k64">,
  I32EnumCase<"WMMA", 5, "wmma_16x16x32">,
  I32EnumCase<"ScaledWMMA", 6, "wmma_scale_16x16x128">
]> {
  let cppNamespace = "::mlir::fp4";
}

def FP4_InstructionAttr : EnumAttr<FP4_Dialect, FP4_Instruction, "instruction"> {
  let summary = "Internal: an instruction of a matrix unit";
  let assemblyFormat = "`<` $value `>`";
}

def FP4_ScaleRule : I32Enum<"ScaleRule", "rule that picks an MXFP4 scale", [
  I32EnumCase<"Floor", 0, "floor">,
  I32EnumCase<"Even", 1, "even">,
  I32EnumCase<"RCeil", 2, "rceil">
]> {
  let cppNamespace = "::mlir::fp4";
}

def FP4_ScaleRuleAttr : EnumAttr<FP4_Dialect, FP4_ScaleRule, "rule"> {
  let assemblyFormat = "`<` $value `>`";
}

def FP4_Layout : I32Enum<"Layout", "order of a matrix in memory", [
  I32EnumCase<"Blocked128x4", 0, "blocked_128x4">,
  I32EnumCase<"AITERScales", 1, "aiter_scales">,
  I32EnumCase<"AITERCodes", 2, "aiter_codes">
]> {
  let cppNamespace = "::mlir::fp4";
}

def FP4_LayoutAttr : EnumAttr<FP4_Dialect, FP4_Layout, "layout"> {
  let assemblyFormat = "`<` $value `>`";
}

def FP4_AtomAttr : AttrDef<FP4_Dialect, "Atom"> {
  let mnemonic = "atom";
  let summary = "How the lanes of a subgroup multiply a tile";
  let description = [{
    Names the instructions, and arranges the lanes as rows by K.

    | Kind | Vector | Elements a lane | Arithmetic |
    |---|---|---|---|
    | `integer_dot` | FP4 | 32 | byte permutes and four-way integer dots |
    | `half_dot` | FP4 | 32 | f16 pairs, holding only sums that cannot round |
    | `float_dot` | any | 32 | f32 multiply-adds |
    | `simd_dot` | any | 128 | f32 multiply-adds, 16 wide |
    | `simd_outer` | any | 128 | f32 outer products of decoded panels; 1 x 1 lanes |
    | `mma` | FP4, 16-bit | 32 | `mma.m16n8k16` on scaled elements; 8 x 4 lanes |
    | `mma_dot` | FP4, 16-bit | 32 | the same, as a dot for one vector; 1 x 32, 2 x 16 or 4 x 8 lanes |
    | `scaled_mma` | FP4 | 32 | `mma.m16n8k64` with `block_scale`; 8 x 4 lanes |
    | `wgmma` | FP4, 16-bit | 32 | `wgmma.m64nNk16` on scaled elements; 8 x 4 lanes |
    | `mfma` | FP4, 16-bit | 32 | 16x16x16 MFMA on scaled elements; 16 x 4 lanes |
    | `scaled_mfma` | MXFP4 | 32 | 16x16x128 scaled MFMA; 16 x 4 lanes |
    | `wmma` | FP4, 16-bit | 32 | 16x16x32 WMMA on scaled elements; 16 x 2 lanes |
    | `scaled_wmma` | FP4 | 64 | 16x16x128 scaled WMMA; 16 x 2 lanes |

    ```mlir
    #fp4.atom<integer_dot, lanes = 1 x 32>
    ```
  }];
  let parameters = (ins
    EnumParameter<FP4_AtomKind>:$kind,
    "int64_t":$row_lanes,
    "int64_t":$k_lanes
  );
  let assemblyFormat = "`<` $kind `,` `lanes` `=` $row_lanes `x` $k_lanes `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getSubgroupSize() const { return getRowLanes() * getKLanes(); }
    /// Which lane holds what.
    AtomLayout getLayout() const;
  }];
}

def FP4_ScheduleAttr : AttrDef<FP4_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "Every choice that the pipeline makes for one product";
  let description = [{
    A workgroup computes `rows` rows for `vectors` vectors. Its subgroups share
    the rows `row_subgroups` ways, the vectors `vector_subgroups` ways and K
    `k_subgroups` ways. A subgroup walks its rows `step_rows` at a time and,
    within them, its K `step_k` elements at a time, with the loads of the next
    `prefetch` steps in flight.

    When `k_subgroups * step_k` covers K there is no loop along K, and each lane
    decodes its piece of the vector once for all rows.

    | Parameter | Meaning |
    |---|---|
    | `resident` | Threads that a multiprocessor should hold at once, which bounds their registers. |
    | `split_k` | Workgroups that share K. A second kernel adds their sums in order. |
    | `atomic` | They add their sums by atomics instead, in any order. |
    | `grid` | At most this many workgroups, which loop over the tiles; 0 for one a tile. |
    | `wave` | Unless 0, `rows` is a limit: a launch takes the fewest rows that give at most this many tiles. |
    | `stage_vector` | A workgroup first copies, or quantizes, its vectors to shared memory. |
    | `prefetch_to_shared` | Steps in flight wait in shared memory, not in registers. |
    | `cache_matrix` | The matrix is loaded through the cache, without the streaming hint. |
    | `epilogue_in_registers` | The lane that holds a sum runs its epilogue, so sums never pass through shared memory. |
    | `share_vectors` | The subgroups that share the rows load each step of the vectors into shared memory once, together. |
    | `group_experts` | A first kernel sorts the vectors into tiles of `vectors` that have the same expert. |
    | `convert_vectors` | The subgroups convert the vectors that the matrix unit reads in shared memory, so no workspace holds their image. |

    ```mlir
    #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 56,
                  k_subgroups = 16, step_rows = 4, step_k = 1024, prefetch = 2>
    ```
  }];
  let parameters = (ins
    "AtomAttr":$atom,
    DefaultValuedParameter<"int64_t", "1">:$vectors,
    "int64_t":$rows,
    DefaultValuedParameter<"int64_t", "1">:$row_subgroups,
    DefaultValuedParameter<"int64_t", "1">:$k_subgroups,
    "int64_t":$step_rows,
    "int64_t":$step_k,
    DefaultValuedParameter<"int64_t", "0">:$prefetch,
    DefaultValuedParameter<"int64_t", "512">:$resident,
    DefaultValuedParameter<"int64_t", "1">:$split_k,
    DefaultValuedParameter<"bool", "false">:$atomic,
    DefaultValuedParameter<"int64_t", "0">:$grid,
    DefaultValuedParameter<"int64_t", "0">:$wave,
    DefaultValuedParameter<"bool", "false">:$stage_vector,
    DefaultValuedParameter<"bool", "false">:$prefetch_to_shared,
    DefaultValuedParameter<"bool", "false">:$cache_matrix,
    DefaultValuedParameter<"int64_t", "1">:$vector_subgroups,
    DefaultValuedParameter<"bool", "false">:$epilogue_in_registers,
    DefaultValuedParameter<"bool", "false">:$share_vectors,
    DefaultValuedParameter<"bool", "false">:$group_experts,
    DefaultValuedParameter<"bool", "false">:$convert_vectors
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def FP4_LaunchAttr : AttrDef<FP4_Dialect, "Launch"> {
  let mnemonic = "launch";
  let summary = "Internal: how an outlined kernel is launched";
  let description = [{
    `resident` is the schedule's, or 0 without one. An `overlapped` kernel holds
    an `fp4.await_inputs`, and may be launched before the one before it ends.

    ```mlir
    #fp4.launch<resident = 512, overlapped = true>
    ```
  }];
  let parameters = (ins
    DefaultValuedParameter<"int64_t", "0">:$resident,
    DefaultValuedParameter<"bool", "false">:$overlapped
  );
  let assemblyFormat = "`<` struct(params) `>`";
}

#endif // FP4_DIALECT_IR_FP4ATTRS_TD
