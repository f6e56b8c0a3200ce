// RUN: fp4-opt %s --fp4-kernel-pipeline=target=sm_90 | FileCheck %s

// Even and odd rows become two products in one kernel.
// CHECK-LABEL: func.func @interleaved
// CHECK-NOT: memref.alloc
// CHECK: return
func.func @interleaved(
    %a: tensor<64x1024xf4E2M1FN>, %sa: tensor<64x64xf8E4M3FN>,
    %x: tensor<1024xbf16>) -> tensor<32xf32> {
  %init = arith.constant dense<0.0> : tensor<64xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x1024xf4E2M1FN>, tensor<64x64xf8E4M3FN>)
      vector(%x : tensor<1024xbf16>)
      outs(%init : tensor<64xf32>) -> tensor<64xf32>
  %g = tensor.extract_slice %y[0][32][2] : tensor<64xf32> to tensor<32xf32>
  %u = tensor.extract_slice %y[1][32][2] : tensor<64xf32> to tensor<32xf32>
  %z = arith.mulf %g, %u : tensor<32xf32>
  return %z : tensor<32xf32>
}

// CHECK-LABEL: func.func @any_n
// CHECK: %[[SINGLE:.*]] = arith.cmpi sle, %{{.*}}, %c1
// CHECK: scf.if %[[SINGLE]]
func.func @any_n(
    %a: tensor<64x1024xf4E2M1FN>, %sa: tensor<64x64xf8E4M3FN>,
    %x: tensor<?x1024xbf16>, %init: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x1024xf4E2M1FN>, tensor<64x64xf8E4M3FN>)
      vector(%x : tensor<?x1024xbf16>)
      outs(%init : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// Only the matrix is read before the wait, and only it as unchanging memory.
// CHECK-LABEL: func.func @overlapped
// CHECK: gpu.launch_func {{.*}} #fp4.launch<{{.*}}overlapped = true>
// CHECK: gpu.func @fp4_overlapped(
// CHECK-NOT: coherent
// CHECK: fp4.load {{.*}} streaming
// CHECK-NOT: coherent
// CHECK: fp4.await_inputs
// CHECK: fp4.load {{.*}} {coherent}
func.func @overlapped(
    %a: tensor<7168x1024xf4E2M1FN>, %sa: tensor<7168x64xf8E4M3FN>,
    %x: tensor<1024xbf16>) -> tensor<7168xf32> {
  %init = arith.constant dense<0.0> : tensor<7168xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<7168x1024xf4E2M1FN>, tensor<7168x64xf8E4M3FN>)
      vector(%x : tensor<1024xbf16>)
      outs(%init : tensor<7168xf32>) {constant_matrix} -> tensor<7168xf32>
  return %y : tensor<7168xf32>
}
