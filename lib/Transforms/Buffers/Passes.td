//===- Passes.td - From tensors to buffers -----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_BUFFERS_PASSES_TD
#define FP4_LIB_TRANSFORMS_BUFFERS_PASSES_TD

include "mlir/Pass/PassBase.td"

def PackPass : Pass<"fp4-pack", "::mlir::func::FuncOp"> {
  let summary = "Store FP4 tensors as bytes";
  let description = [{
    FP4 arguments, results, constants and their views become `i8` tensors with
    the last extent halved. FP4 remains only in vectors.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect",
                           "::mlir::vector::VectorDialect"];
}

def BufferizePass : Pass<"fp4-bufferize", "::mlir::ModuleOp"> {
  let summary = "Bufferize functions for the calling convention";
  let description = [{
    Tensor arguments become read-only memrefs with free outer strides, and
    results become trailing arguments. A temporary inside a kernel gets a static
    size, in workgroup or private memory. The rest is one-shot bufferization.

    The host's calls pass the buffers of their tensors, which the host's own
    bufferization then provides.
  }];
  let dependentDialects = ["::mlir::bufferization::BufferizationDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect"];
}

def TileElementwisePass : Pass<"fp4-tile-elementwise", "::mlir::func::FuncOp"> {
  let summary = "Give a thread to each element or block of the other ops";
  let description = [{
    Makes kernels of the elementwise ops that are no epilogue, and of
    `fp4.prepare_vectors` and `fp4.store_blocks`, unless that is already in one.
    Those two run the prologue that would write their source. Each of its
    reductions takes a phase of a workgroup.
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::ub::UBDialect",
                           "::mlir::vector::VectorDialect","::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect",
                           "::mlir::scf::SCFDialect"];
}

def JoinKernelsPass : Pass<"fp4-join-kernels", "::mlir::func::FuncOp"> {
  let summary = "Mark the kernels that can share a launch";
  let description = [{
    Up to four independent kernels that read the same memory, as those for q, k
    and v do, are made adjacent and `joined`, if their workgroups are alike. A call
    fails if it passes one buffer for what a launch writes and reads elsewhere.
  }];
}

#endif // FP4_LIB_TRANSFORMS_BUFFERS_PASSES_TD
