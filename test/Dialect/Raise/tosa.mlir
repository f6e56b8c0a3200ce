// test_raising.py checks the numbers of these.
// RUN: fp4-opt %s --fp4-raise --verify-diagnostics | FileCheck %s --implicit-check-not=tosa.

// One matrix serves every batch.
// CHECK-LABEL: @shared_weights
// CHECK: fp4.quantize %arg0
// CHECK: fp4.scaled_matvec {{.*}}tensor<10x64xf4E2M1FN>{{.*}}tensor<?x64xf4E2M1FN>
func.func @shared_weights(%x: tensor<?x2x64xf32>, %w: tensor<1x10x64xf4E2M1FN>,
                          %s: tensor<1x10x2xf8E8M0FNU>) -> tensor<?x2x10xf32> {
  %0:2 = tosa.cast_to_block_scaled %x {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<?x2x64xf32>) -> (tensor<?x2x64xf4E2M1FN>, tensor<?x2x2xf8E8M0FNU>)
  %1 = tosa.matmul_t_block_scaled %0#0, %0#1, %w, %s {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<?x2x64xf4E2M1FN>, tensor<?x2x2xf8E8M0FNU>, tensor<1x10x64xf4E2M1FN>,
         tensor<1x10x2xf8E8M0FNU>) -> tensor<?x2x10xf32>
  return %1 : tensor<?x2x10xf32>
}

// CHECK-LABEL: @batched
// CHECK: fp4.scaled_matvec matrix(%arg2, %arg3 : {{.*}}) vector(%arg0, %arg1 :
func.func @batched(%x: tensor<2x?x64xf4E2M1FN>, %sx: tensor<2x?x2xf8E8M0FNU>,
                   %w: tensor<2x6x64xf4E2M1FN>, %s: tensor<2x6x2xf8E8M0FNU>) -> tensor<2x?x?xf32> {
  %0 = tosa.matmul_t_block_scaled %x, %sx, %w, %s {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<2x?x64xf4E2M1FN>, tensor<2x?x2xf8E8M0FNU>, tensor<2x6x64xf4E2M1FN>,
         tensor<2x6x2xf8E8M0FNU>) -> tensor<2x?x?xf32>
  return %0 : tensor<2x?x?xf32>
}

// CHECK-LABEL: @dequantize
// CHECK: fp4.dequantize
func.func @dequantize(%w: tensor<?x64xf4E2M1FN>, %s: tensor<3x?xf8E8M0FNU>) -> tensor<3x64xbf16> {
  %0 = tosa.cast_from_block_scaled %w, %s {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<?x64xf4E2M1FN>, tensor<3x?xf8E8M0FNU>) -> tensor<3x64xbf16>
  return %0 : tensor<3x64xbf16>
}

// CHECK-LABEL: @constant_weights
// CHECK: arith.constant dense<1.500000e+00> : tensor<32xf4E2M1FN>
// CHECK: fp4.dequantize
func.func @constant_weights(%s: tensor<1xf8E8M0FNU>) -> tensor<32xf32> {
  %w = "tosa.const"() {values = dense<1.5> : tensor<32xf4E2M1FN>} : () -> tensor<32xf4E2M1FN>
  %0 = tosa.cast_from_block_scaled %w, %s {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<32xf4E2M1FN>, tensor<1xf8E8M0FNU>) -> tensor<32xf32>
  return %0 : tensor<32xf32>
}
