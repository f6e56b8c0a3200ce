//===- Passes.td - Tiling and vectorization ----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_TILING_PASSES_TD
#define FP4_LIB_TRANSFORMS_TILING_PASSES_TD

include "mlir/Pass/PassBase.td"

def GroupExpertsPass : Pass<"fp4-group-experts", "::mlir::func::FuncOp"> {
  let summary = "Sort vectors by expert, where the schedule says so";
  let description = [{
    An `fp4.group_experts` cuts the vectors into tiles of one expert each. The
    product and its epilogue then run over those tiles, as their batches.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def PrepareVectorsPass : Pass<"fp4-prepare-vectors", "::mlir::func::FuncOp"> {
  let summary = "Rewrite the vectors for an atom that reads shared memory";
  let description = [{
    Such a product takes an `fp4.view_image` of an `fp4.prepare_vectors`, which
    becomes a small kernel before it. The product overlaps that kernel.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def SplitKPass : Pass<"fp4-split-k", "::mlir::func::FuncOp"> {
  let summary = "Share K among workgroups, where the schedule says so";
  let description = [{
    The product becomes a kernel that writes partial sums to a workspace, and
    its epilogue a second kernel that first adds them up.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect",
                           "::mlir::scf::SCFDialect"];
}

def TileWorkgroupsPass : Pass<"fp4-tile-workgroups", "::mlir::func::FuncOp"> {
  let summary = "Tile each epilogue and its products into workgroups";
  let description = [{
    Leaves an `fp4.kernel` for each, around an `scf.forall` mapped to blocks.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect",
                           "::mlir::scf::SCFDialect"];
}

def GatherExpertsPass : Pass<"fp4-gather-experts", "::mlir::func::FuncOp"> {
  let summary = "Give each workgroup the matrix of its expert";
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def StageVectorsPass : Pass<"fp4-stage-vectors", "::mlir::func::FuncOp"> {
  let summary = "Copy or quantize vectors into shared memory";
  let description = [{
    Does so where the schedule has `stage_vector`. Any other `fp4.quantize`
    becomes a kernel of its own.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def TileSubgroupsPass : Pass<"fp4-tile-subgroups", "::mlir::func::FuncOp"> {
  let summary = "Share a workgroup's tile among its subgroups and threads";
  let description = [{
    Splits K, as a partial reduction, and the rows across subgroups. The merge
    of the partial sums and the epilogue get one thread for each output.

    If one step for each subgroup does not cover K, they take steps in turn, and
    this pass also makes the loops of `--fp4-tile-steps`.

    With `epilogue_in_registers`, each subgroup instead gets one tile of rows and
    vectors, with its products and their epilogue.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect",
                           "::mlir::scf::SCFDialect"];
}

def TileStepsPass : Pass<"fp4-tile-steps", "::mlir::func::FuncOp"> {
  let summary = "Tile a subgroup's work into serial loops over rows and K";
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::scf::SCFDialect"];
}

def VectorizePass : Pass<"fp4-vectorize", "::mlir::func::FuncOp"> {
  let summary = "Turn each step into vector reads and a contraction";
  let description = [{
    Tails become out-of-bounds reads, padded with zero bits. A loop along K
    carries partial sums, which are added up once after it. Reads that a loop
    does not change are hoisted, which is what makes a vector stationary.
    An epilogue in registers extracts its sums from that vector.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::ub::UBDialect",
                           "::mlir::vector::VectorDialect"];
}

#endif // FP4_LIB_TRANSFORMS_TILING_PASSES_TD
