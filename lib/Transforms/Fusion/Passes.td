//===- Passes.td - Products and their epilogues ------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_FUSION_PASSES_TD
#define FP4_LIB_TRANSFORMS_FUSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def CheckSizesPass : Pass<"fp4-check-sizes", "::mlir::func::FuncOp"> {
  let summary = "Check at run time the extents that types leave open";
  let description = [{
    Adds an `fp4.check_size` wherever an op assumes that dynamic extents agree.
    Indexing maps, slices and `tensor.extract` are proved in bounds or checked
    likewise, and an index that the host cannot foresee is clamped.
    It runs first, because later rewrites rely on those assumptions.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def ExpandFormatsPass : Pass<"fp4-expand-formats", "::mlir::func::FuncOp"> {
  let summary = "Rewrite dequantization and copies between layouts as generics";
  let description = [{
    An `fp4.unswizzle` that only products read is left for them to read in place,
    and so is an argument of bytes that `arith.bitcast` makes scales of.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def FuseEpiloguesPass : Pass<"fp4-fuse-epilogues", "::mlir::func::FuncOp"> {
  let summary = "Give each product one elementwise consumer";
  let description = [{
    Fuses elementwise ops into `linalg.generic`s. Afterwards every
    `fp4.scaled_matvec` starts from zero and feeds exactly one generic, its
    epilogue, which also adds the original `outs`. An epilogue and its products
    become one kernel. Slices of a product, such as its even and odd rows, become
    products of slices. So do the halves of its heads, if the ops after it pair
    their rows as a rotary embedding does.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def FuseProloguesPass : Pass<"fp4-fuse-prologues", "::mlir::func::FuncOp"> {
  let summary = "Compute the vectors of each product in one op";
  let description = [{
    The elementwise ops and views before a product become one `linalg.generic`
    that reads by index, its prologue. An f32 sum, maximum or minimum that is the
    same for a whole vector, as a norm's is, becomes an `scf.parallel` in its
    body. The op that stages or prepares the vectors later runs that body.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::scf::SCFDialect"];
}

#endif // FP4_LIB_TRANSFORMS_FUSION_PASSES_TD
