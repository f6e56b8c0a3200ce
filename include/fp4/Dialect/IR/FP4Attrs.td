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
  I32EnumCase<"SimdDot", 3, "simd_dot">
]> {
  let cppNamespace = "::mlir::fp4";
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
    /// Whether the vector must be FP4.
    bool needsScaledVector() const;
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
    DefaultValuedParameter<"int64_t", "0">:$prefetch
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
    /// This schedule with another prefetch depth.
    ScheduleAttr withPrefetch(int64_t depth) const;
  }];
}

#endif // FP4_DIALECT_IR_FP4ATTRS_TD
