// RUN: fp4-opt %s --fp4-describe-launches | sed 's/\\22/"/g' | FileCheck %s --check-prefix=ABI
// RUN: fp4-opt %s --convert-fp4-host-to-std=entries | FileCheck %s --check-prefix=STD
// RUN: fp4-opt %s --convert-fp4-host-to-llvm | FileCheck %s --check-prefix=RUNTIME

// ABI: fp4.abi =
// ABI-SAME: "what":"the rows"
// ABI-SAME: "kernel":"fp4_f"
// ABI-SAME: "may_overlap":true

// STD: func.func @f({{.*}}) {
// STD: cf.assert %{{.*}}, "fp4: a wrong value for the rows"
// STD: cf.assert %{{.*}}, "fp4: a wrong value for dimension 0 of buffer 1"
// STD: %[[WORKSPACE:.*]] = gpu.alloc
// STD: %[[HAS_WORK:.*]] = arith.cmpi sgt
// STD: scf.if %[[HAS_WORK]]
// STD-NEXT: gpu.launch_func @kernels::@fp4_f {{.*}} args(%[[WORKSPACE]] : memref<f32>){{ *$}}
// STD: gpu.dealloc %[[WORKSPACE]]

// RUNTIME: llvm.func @fp4_run_f(
// RUNTIME: llvm.call @fp4rt_begin
// RUNTIME: llvm.call @fp4rt_launch
// RUNTIME: gpu.module @kernels

module attributes {gpu.container_module, fp4.target = "sm_90",
                   fp4.signatures = {f = (tensor<?xf32>) -> tensor<?xf32>}} {
  func.func @f(%x: memref<?xf32>, %y: memref<?xf32> {fp4.result}) attributes {fp4.owned} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c32 = arith.constant 32 : index
    %rows = memref.dim %x, %c0 : memref<?xf32>
    fp4.check_size "the rows" expected %c32 found %rows
    fp4.result_size argument 1 dim 0 is %rows
    %workspace = memref.alloc() : memref<f32>
    gpu.launch_func @kernels::@fp4_f blocks in (%rows, %c1, %c1) threads in (%c32, %c1, %c1)
        args(%workspace : memref<f32>) {fp4.launch = #fp4.launch<overlapped = true>}
    return
  }

  gpu.module @kernels attributes {fp4.owned} {
    gpu.func @fp4_f(%workspace: memref<f32>) kernel {
      gpu.return
    }
  }
}
