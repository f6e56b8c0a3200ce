// RUN: fp4-opt %s --split-input-file --fp4-kernel-pipeline=target=sm_90 | FileCheck %s

// The kernel before this product writes its matrix, so it must not start early.
// CHECK-LABEL: func.func @matrix_from_a_kernel
// CHECK: gpu.launch_func {{.*}} #fp4.launch<resident = 256>
// CHECK: gpu.module
// CHECK-NOT: fp4.await_inputs{{$}}
// CHECK-LABEL: func.func @hints_at_the_next_step
func.func @matrix_from_a_kernel(
    %floats: tensor<64x64xf32>, %x: tensor<64xbf16>) -> tensor<64xf32> {
  %a, %sa = fp4.quantize %floats
      : tensor<64x64xf32> to tensor<64x64xf4E2M1FN>, tensor<64x4xf8E4M3FN>
  %init = arith.constant dense<0.0> : tensor<64xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x64xf4E2M1FN>, tensor<64x4xf8E4M3FN>)
      vector(%x : tensor<64xbf16>)
      outs(%init : tensor<64xf32>) {constant_matrix} -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// -----

// While the kernel before ends, one step's codes and scales go to registers,
// and the next step's to the cache.
// CHECK: gpu.func @fp4_hints_at_the_next_step(
// CHECK-COUNT-4: fp4.load {{.*}} streaming
// CHECK-COUNT-4: fp4.load_to_cache
// CHECK: fp4.await_inputs
// CHECK-NOT: fp4.load_to_cache
// CHECK: gpu.return
func.func @hints_at_the_next_step(
    %a: tensor<28672x4096xf4E2M1FN>, %sa: tensor<28672x256xf8E4M3FN>,
    %x: tensor<4096xbf16>) -> tensor<28672xf32> {
  %init = arith.constant dense<0.0> : tensor<28672xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<28672x4096xf4E2M1FN>, tensor<28672x256xf8E4M3FN>)
      vector(%x : tensor<4096xbf16>)
      outs(%init : tensor<28672xf32>) {constant_matrix} -> tensor<28672xf32>
  return %y : tensor<28672xf32>
}
