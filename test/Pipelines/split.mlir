// RUN: fp4-opt %s --fp4-kernel-pipeline=target=sm_90a --split-input-file --mlir-print-local-scope \
// RUN:   | FileCheck %s

// The kernel that merges a split is launched early, and waits. The product is not overlapped, as its
// matrix is not declared constant.
// CHECK-LABEL: func.func @few
// CHECK: gpu.func @fp4_few(
// CHECK-NOT: fp4.await_inputs
// CHECK: fp4.start_next_kernel
// CHECK: gpu.func {{.*}} #fp4.launch<overlapped = true>
// CHECK: fp4.await_inputs in_order
#split = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
                       step_k = 128, split_k = 2>
func.func @few(%a: tensor<64x1024xf4E2M1FN>, %sa: tensor<64x64xf8E4M3FN>,
               %x: tensor<5x1024xbf16>, %init: tensor<5x64xf32>) -> tensor<5x64xf32> {
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<64x1024xf4E2M1FN>, tensor<64x64xf8E4M3FN>)
      vector(%x : tensor<5x1024xbf16>) outs(%init : tensor<5x64xf32>) {schedule = #split}
      -> tensor<5x64xf32>
  return %y : tensor<5x64xf32>
}

// -----

// No allocation stands between kernels that overlap.
// CHECK-LABEL: func.func @many
// CHECK-COUNT-2: memref.alloc
// CHECK: gpu.launch_func
// CHECK-NOT: memref.alloc
// CHECK: return
#split = #fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 32, rows = 64, row_subgroups = 4,
                       step_rows = 16, step_k = 128, split_k = 2, epilogue_in_registers = true,
                       share_vectors = true>
func.func @many(%a: tensor<64x1024xf4E2M1FN>, %sa: tensor<64x64xf8E4M3FN>,
                %x: tensor<32x1024xbf16>, %init: tensor<32x64xf32>) -> tensor<32x64xf32> {
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<64x1024xf4E2M1FN>, tensor<64x64xf8E4M3FN>)
      vector(%x : tensor<32x1024xbf16>) outs(%init : tensor<32x64xf32>) {schedule = #split}
      -> tensor<32x64xf32>
  return %y : tensor<32x64xf32>
}
