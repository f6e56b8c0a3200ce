//===- Passes.td - Target-neutral passes -------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_TRANSFORMS_PASSES_TD
#define FP4_LIB_DIALECT_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def PartitionPass : Pass<"fp4-partition", "::mlir::ModuleOp"> {
  let summary = "Separate what the pipeline compiles from the host's code";
  let description = [{
    A public function that holds fp4 ops, and only ops that a kernel can hold, is
    compiled whole, with its callees inlined. From any other function, each run
    of fp4 ops and their elementwise consumers moves into a private function,
    which the host's code calls. That includes products on memrefs. Later passes
    change only the functions that this one marks with `fp4.owned`.

    ```mlir
    // RUN: fp4-opt --fp4-partition --allow-unregistered-dialect
    // CHECK: %[[Y:.*]] = call @f_products
    // CHECK-NEXT: "host.sample"(%[[Y]])
    func.func @f(%bytes: tensor<8x32xi8>, %s: tensor<8x2xf8E8M0FNU>,
                 %x: tensor<64xf32>, %init: tensor<8xf32>) -> i32 {
      %w = fp4.from_bytes %bytes : tensor<8x32xi8> to tensor<8x64xf4E2M1FN>
      %y = fp4.scaled_matvec matrix(%w, %s : tensor<8x64xf4E2M1FN>, tensor<8x2xf8E8M0FNU>)
          vector(%x : tensor<64xf32>) outs(%init : tensor<8xf32>) -> tensor<8xf32>
      %token = "host.sample"(%y) : (tensor<8xf32>) -> i32
      return %token : i32
    }
    ```
  }];
  let options = [
    Option<"standalone", "standalone", "bool", "false",
           "There is no host: compile every public function whole">
  ];
  let dependentDialects = ["::mlir::bufferization::BufferizationDialect",
                           "::mlir::fp4::FP4Dialect", "::mlir::func::FuncDialect"];
}

def CheckSizesPass : Pass<"fp4-check-sizes", "::mlir::func::FuncOp"> {
  let summary = "Check at run time the extents that types leave open";
  let description = [{
    Adds an `fp4.check_size` wherever an op assumes that dynamic extents agree.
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

def CheckOpsPass : Pass<"fp4-check-ops", "::mlir::func::FuncOp"> {
  let summary = "Reject ops and types that the pipeline cannot place";
  let description = [{
    LLVM ends the process on an instruction that it cannot select, so anything
    not known to work on every target is refused here, at its own location.
  }];
}

def CopyForOneVectorPass : Pass<"fp4-copy-for-one-vector", "::mlir::ModuleOp"> {
  let summary = "Copy functions with a dynamic N, to be scheduled for N = 1";
  let description = [{
    One vector is best served by other atoms than several are. The copy is
    correct for any N, and `--fp4-dispatch-variants` runs it when N is 1.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def DispatchVariantsPass : Pass<"fp4-dispatch-variants", "::mlir::ModuleOp"> {
  let summary = "Merge each function's copy for one vector back into it";
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::scf::SCFDialect"];
}

def SelectSchedulePass : Pass<"fp4-select-schedule", "::mlir::ModuleOp"> {
  let summary = "Choose a schedule for each product";
  let description = [{
    The only heuristics in the pipeline. Records the target on the module, gives
    each `fp4.scaled_matvec` without a schedule one that suits its shape and the
    chip, and checks that every schedule is possible on that chip.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"", "The chip">,
    Option<"multiprocessors", "multiprocessors", "unsigned", "0",
           "The device's multiprocessors (0: the chip's usual number)">,
    Option<"explain", "explain", "bool", "false",
           "Explain each choice in a remark">
  ];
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
    Leaves one `scf.forall`, mapped to blocks, for each kernel.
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
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::ub::UBDialect",
                           "::mlir::vector::VectorDialect"];
}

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
    `fp4.store_blocks`, unless that is already in one.
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::ub::UBDialect",
                           "::mlir::vector::VectorDialect","::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect",
                           "::mlir::scf::SCFDialect"];
}

def SpecializeStridesPass
    : Pass<"fp4-specialize-strides", "::mlir::func::FuncOp"> {
  let summary = "Choose at run time among copies of a kernel, by its strides";
  let description = [{
    Where wide loads need aligned addresses, a kernel gets up to three copies.
    The first that the buffers allow runs:

    1. The matrix's rows are adjacent, so its addresses differ by constants.
    2. All rows are aligned, which the reads' `fp4.alignment` records.
    3. Anything else, with narrow loads.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::scf::SCFDialect"];
}

def DistributePass : Pass<"fp4-distribute", "::mlir::func::FuncOp"> {
  let summary = "Distribute kernels to workgroups, subgroups and lanes";
  let description = [{
    Turns each workgroup `scf.forall` into a `gpu.launch`, inner ones into
    thread ids and barriers, and vectors into each lane's fragments, as the atom
    lays them out. It accepts the closed set of ops that the earlier passes
    produce.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::gpu::GPUDialect",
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

def OutlineKernelsPass : Pass<"fp4-outline-kernels", "::mlir::ModuleOp"> {
  let summary = "Move all kernels into one `gpu.module`";
  let description = [{
    A kernel takes each buffer as a pointer and its dynamic offset, sizes and
    strides. Constants and reads of single elements move into the kernel.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::memref::MemRefDialect"];
}

#endif // FP4_LIB_DIALECT_TRANSFORMS_PASSES_TD
