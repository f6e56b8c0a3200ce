//===- Passes.td - From kernels to lanes -------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_LANES_PASSES_TD
#define FP4_LIB_TRANSFORMS_LANES_PASSES_TD

include "mlir/Pass/PassBase.td"

def SpecializeStridesPass
    : Pass<"fp4-specialize-strides", "::mlir::func::FuncOp"> {
  let summary = "Choose at run time among copies of a kernel, by its strides";
  let description = [{
    Where wide loads need aligned addresses, a kernel gets up to three copies.
    The first that the buffers allow runs:

    1. The matrix's rows are adjacent, so its addresses differ by constants.
    2. All rows are aligned, which `fp4.assume_aligned` records.
    3. Anything else, with narrow loads.

    The last two need more registers for addresses, so their kernels get a
    schedule with fewer steps in flight and half the resident threads.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::scf::SCFDialect"];
}

def StageStepsPass : Pass<"fp4-stage-steps", "::mlir::func::FuncOp"> {
  let summary = "Send the steps of operands through shared memory";
  let description = [{
    Does so as `prefetch_to_shared` and `share_vectors` ask, for each operand
    whose rows allow the chip's asynchronous copies. Those go into rings, with a
    wait and a barrier for each step. An image of the vectors goes by bulk copies
    into stages, which each subgroup acquires and releases.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect",
                           "::mlir::vector::VectorDialect"];
}

def DistributePass : Pass<"fp4-distribute", "::mlir::func::FuncOp"> {
  let summary = "Distribute kernels to workgroups, subgroups and lanes";
  let description = [{
    Turns each workgroup `scf.forall` into a `gpu.launch`, inner ones into
    thread ids and barriers, and vectors into each lane's fragments, as the atom
    lays them out. It accepts the closed set of ops that the earlier passes
    produce. Under `simd_outer` a step becomes loops that decode it into panels,
    and a `linalg.matmul` of those.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::scf::SCFDialect", "::mlir::ub::UBDialect",
                           "::mlir::vector::VectorDialect"];
}

def PrefetchPass : Pass<"fp4-prefetch", "::mlir::func::FuncOp"> {
  let summary = "Issue each step's loads some steps ahead";
  let description = [{
    Loads wait in registers or in shared memory, as the schedule says. Those
    before the loop move to the start of the kernel, ahead of any staging and of
    the wait for the kernel before. The epilogue's loads move before the loop.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::ub::UBDialect"];
}

def OutlineKernelsPass : Pass<"fp4-outline-kernels", "::mlir::ModuleOp"> {
  let summary = "Move all kernels into one `gpu.module`";
  let description = [{
    A kernel takes each buffer as a pointer and its dynamic offset, sizes and
    strides. Constants and reads of single elements move into the kernel. Kernels
    that are `joined` become one, which branches on the workgroup's number.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::memref::MemRefDialect"];
}

#endif // FP4_LIB_TRANSFORMS_LANES_PASSES_TD
