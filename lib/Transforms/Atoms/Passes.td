//===- Passes.td - From contractions to primitives ---------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_ATOMS_PASSES_TD
#define FP4_LIB_TRANSFORMS_ATOMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def ExpandAtomsPass : Pass<"fp4-expand-atoms", "::mlir::func::FuncOp"> {
  let summary = "Expand each lane's contraction into primitives";
  let description = [{
    The primitives are pure, so the pass then shares and hoists them: a vector
    is decoded once for all the rows that it meets.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::math::MathDialect", "::mlir::vector::VectorDialect"];
}

#endif // FP4_LIB_TRANSFORMS_ATOMS_PASSES_TD
