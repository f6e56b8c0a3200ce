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
  I32EnumCase<"ScaledMFMA", 7, "scaled_mfma">
]> {
  let cppNamespace = "::mlir::fp4";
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
    | `mma` | FP4, 16-bit | 32 | `mma.m16n8k16` on scaled elements; 8 x 4 lanes |
    | `mma_dot` | FP4, 16-bit | 32 | the same, as a dot for one vector; 1 x 32 lanes |
    | `mfma` | FP4, 16-bit | 32 | 16x16x16 MFMA on scaled elements; 16 x 4 lanes |
    | `scaled_mfma` | MXFP4 | 32 | 16x16x128 scaled MFMA; 16 x 4 lanes |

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
    /// Null if the atom takes these types, and else the vector that it needs.
    const char *getUnmetNeed(Type vectorElement, Type scale) const;
    /// Which lane holds what.
    AtomLayout getLayout() const;
  }];
}

def FP4_ScheduleAttr : AttrDef<FP4_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "Every choice that the pipeline makes for one product";
  let description = [{
    A workgroup computes `rows` rows for `vectors` vectors. Its subgroups share
    the rows `row_subgroups` ways and K `k_subgroups` ways. A subgroup walks its
    rows `step_rows` at a time and, within them, its K `step_k` elements at a
    time, with the loads of the next `prefetch` steps in flight.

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
    DefaultValuedParameter<"bool", "false">:$cache_matrix
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getWorkgroupSize() const {
      return getRowSubgroups() * getKSubgroups() * getAtom().getSubgroupSize();
    }
    /// Shared memory in which the subgroups' sums meet.
    int64_t getSharedBytes() const {
      return getVectors() * getRows() * getKSubgroups() * 4;
    }
    ScheduleAttr withVectors(int64_t vectors) const;
    /// For a kernel that needs more registers for its addresses: at most
    /// `prefetch` steps in flight, and half the resident threads.
    ScheduleAttr relax(int64_t prefetch) const;
  }];
}

#endif // FP4_DIALECT_IR_FP4ATTRS_TD
