// Without the runtime, upstream's passes serialize the kernels and lower their launches.
// RUN: fp4-opt %s --fp4-pipeline="target=sm_90 runtime=false" -o %t
// RUN: FileCheck %s --implicit-check-not=fp4rt_ < %t
// RUN: mlir-opt %t --nvvm-attach-target="chip=sm_90 features=+ptx81" \
// RUN:   --gpu-module-to-binary=format=isa --gpu-async-region --convert-scf-to-cf \
// RUN:   --gpu-to-llvm=use-bare-pointers-for-kernels --reconcile-unrealized-casts \
// RUN:   | mlir-translate --mlir-to-llvmir | FileCheck %s --check-prefix=LLVM

// The module carries its target, so attaching one is optional.
// RUN: fp4-opt %t --gpu-module-to-binary=format=isa | FileCheck %s --check-prefix=BINARY
// BINARY: gpu.binary @kernels {{.*}}#nvvm.target<O = 3, chip = "sm_90"{{.*}}.entry fp4_f(

// Deallocation takes calls, and leaves the workspace to the function that made it.
// RUN: fp4-opt %t --fp4-launches-to-calls --buffer-deallocation-pipeline \
// RUN:   | FileCheck %s --check-prefix=CALLS --implicit-check-not=memref.dealloc
// CALLS: llvm.call @fp4_f_launch
// CALLS: gpu.dealloc
// CALLS: llvm.func internal @fp4_f_launch
// CALLS-NEXT: gpu.launch_func @kernels::@fp4_f

// CHECK: func.func @f(%arg0: memref<?x2048xi8, strided<[?, 1]>>
// CHECK-SAME: %arg4: memref<?xf32> {fp4.result})
// CHECK: cf.assert {{.*}}dimension 0 of matrix scales (M)
// CHECK: gpu.alloc
// CHECK: gpu.launch_func @kernels::@fp4_f
// CHECK: gpu.dealloc
// CHECK: gpu.module @kernels
// CHECK: llvm.func @fp4_f({{.*}}nvvm.kernel

// LLVM: .entry fp4_f(
// LLVM: define void @f(
// LLVM: call ptr @mgpuMemAlloc
// LLVM: call void @mgpuLaunchKernel
func.func @f(%a: tensor<?x4096xf4E2M1FN>, %sa: tensor<?x256xf8E4M3FN>, %x: tensor<4096xf32>,
             %init: tensor<?xf32>) -> tensor<?xf32> {
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<?x4096xf4E2M1FN>, tensor<?x256xf8E4M3FN>)
      vector(%x : tensor<4096xf32>) outs(%init : tensor<?xf32>)
      schedule(#fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 1, step_rows = 1,
                             step_k = 1024, split_k = 2>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
