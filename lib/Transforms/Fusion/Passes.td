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
    products of slices.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

#endif // FP4_LIB_TRANSFORMS_FUSION_PASSES_TD
