//===- Passes.td - Conversions to LLVM, NVVM ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_CONVERSION_PASSES_TD
#define FP4_LIB_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ExpandMathPass : Pass<"fp4-expand-math"> {
  let summary = "Expand the math that would need a vendor's library";
  let description = [{
    Kernels, and the functions that launch them, compute 16-bit ops in f32 and
    transcendental functions as polynomials. So every target gives the same
    results, and none needs libdevice or libm.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::vector::VectorDialect"];
}

def ConvertFP4ToNVVMPass : Pass<"convert-fp4-to-nvvm", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Lower lane primitives to NVIDIA instructions";
  let description = [{
    Converts only what the target chip has an instruction for, and leaves the
    rest to `--convert-fp4-to-llvm`.
  }];
  let dependentDialects = ["::mlir::NVVM::NVVMDialect",
                           "::mlir::vector::VectorDialect"];
}

def ConvertFP4ToROCDLPass
    : Pass<"convert-fp4-to-rocdl", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Lower lane primitives to AMD instructions";
  let description = [{
    Converts only what the target chip has an instruction for, and leaves the
    rest to `--convert-fp4-to-llvm`.
  }];
  let dependentDialects = ["::mlir::ROCDL::ROCDLDialect",
                           "::mlir::vector::VectorDialect"];
}

def ConvertFP4ToX86Pass : Pass<"convert-fp4-to-x86", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Decode and scale FP4 by x86 permutes";
  let description = [{
    Also tiles each `linalg.matmul` for the registers. The kernels then need AVX2
    or AVX-512. Everything else is left to `--convert-fp4-to-llvm`.
  }];
  let options = [
    Option<"vectorBits", "vector-bits", "unsigned", "256", "256 for AVX2, or 512 for AVX-512">
  ];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def ConvertFP4ToLLVMPass : Pass<"convert-fp4-to-llvm", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Lower lane primitives to portable ops";
  let description = [{
    Also expands `arith.extf` from FP4 and the scale types, which upstream either
    lacks or gets wrong for the smallest E8M0 scale. A `linalg.matmul` of panels
    is tiled for registers of 128 bits.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def ExpandLibraryCallsPass : Pass<"fp4-expand-library-calls", "::mlir::ModuleOp"> {
  let summary = "Expand the float ops for which a CPU would call a library";
  let description = [{
    Conversions of bf16 become integer arithmetic on every CPU. The functions
    that launch kernels run on any CPU of their architecture, so there f16
    conversions, fused multiply-adds and roundings to an integer expand too.
    The results have the same bits as the instructions give.
  }];
  let options = [
    Option<"baseline", "baseline", "bool", "false",
           "Expand as much in the CPU's kernels">
  ];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect"];
}

def ExpandAddressesPass : Pass<"fp4-expand-addresses", "::mlir::ModuleOp"> {
  let summary = "Expand views, affine maps and composite arithmetic";
  let description = [{
    Runs upstream's passes for them, on the kernels and the functions that
    launch them alone.
  }];
}

def DescribeLaunchesPass : Pass<"fp4-describe-launches", "::mlir::ModuleOp"> {
  let summary = "Record how each function launches its kernels";
  let description = [{
    Leaves on the module the JSON that `fp4-compile --emit=abi` writes.
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def ConvertHostToStandardPass
    : Pass<"convert-fp4-host-to-std", "::mlir::ModuleOp"> {
  let summary = "Leave launching code in upstream's dialects, for a host to lower";
  let description = [{
    Checks become `cf.assert`, and temporaries are freed; on a GPU they come from
    `gpu.alloc`. It applies to the functions that the host's code calls. The
    `gpu.module` then gets its target, for `--gpu-module-to-binary`.
  }];
  let options = [
    Option<"entries", "entries", "bool", "false", "Apply to public functions too">
  ];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::NVVM::NVVMDialect", "::mlir::ROCDL::ROCDLDialect",
                           "::mlir::scf::SCFDialect"];
}

def LaunchesToCallsPass : Pass<"fp4-launches-to-calls", "::mlir::ModuleOp"> {
  let summary = "Turn the launches that `--fp4-pipeline` leaves into calls";
  let description = [{
    Upstream's deallocation refuses `gpu.launch_func`, whose effects it does not
    know, and upstream has no way to launch on a CPU. After this pass, a CPU's
    kernels are functions of the module, called from an `scf.parallel`. A GPU's
    launch is in an `llvm.func` of its own, which takes bare pointers.

    ```mlir
    // RUN: fp4-opt --fp4-pipeline=runtime=false --fp4-launches-to-calls
    // CHECK: scf.parallel
    // CHECK: llvm.call @fp4_f
    // CHECK-NOT: gpu.module
    func.func @f(%w: tensor<512x64xf4E2M1FN>, %s: tensor<512x2xf8E8M0FNU>,
                 %x: tensor<64xf32>, %init: tensor<512xf32>) -> tensor<512xf32> {
      %y = fp4.scaled_matvec matrix(%w, %s : tensor<512x64xf4E2M1FN>, tensor<512x2xf8E8M0FNU>)
          vector(%x : tensor<64xf32>) outs(%init : tensor<512xf32>) -> tensor<512xf32>
      return %y : tensor<512xf32>
    }
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def ConvertKernelsToLLVMPass
    : Pass<"convert-fp4-kernels-to-llvm", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Lower what is left of the kernels to LLVM and the target's dialect";
  let description = [{
    On a GPU this applies upstream's patterns, less those that call a vendor's
    library. On the CPU the number of the workgroup becomes a last argument, and
    workgroup memory moves to the stack.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::ROCDL::ROCDLDialect", "::mlir::amdgpu::AMDGPUDialect",
                           "::mlir::func::FuncDialect"];
}

def ConvertHostToLLVMPass : Pass<"convert-fp4-host-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Lower the launching code to LLVM and calls of the runtime";
  let description = [{
    Each public function becomes an `fp4_entry` called `fp4_run_<name>`, which
    checks its buffers and launches its kernels.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::cf::ControlFlowDialect"];
}

#endif // FP4_LIB_CONVERSION_PASSES_TD
