// RUN: fp4-opt %s --fp4-expand-formats | FileCheck %s

// CHECK-LABEL: @f
// CHECK-NEXT: fp4.unswizzle
func.func @f(
    %a: tensor<100x96xf4E2M1FN>, %storage: tensor<1024xf8E4M3FN>,
    %x: tensor<96xf16>, %init: tensor<100xf32>) -> tensor<100xf32> {
  %sa = fp4.unswizzle %storage layout(blocked_128x4)
      : tensor<1024xf8E4M3FN> to tensor<100x6xf8E4M3FN>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<100x96xf4E2M1FN>, tensor<100x6xf8E4M3FN>)
      vector(%x : tensor<96xf16>)
      outs(%init : tensor<100xf32>) -> tensor<100xf32>
  return %y : tensor<100xf32>
}

// CHECK-LABEL: @dequantize
// CHECK: fp4.to_bytes
// CHECK: linalg.generic
// CHECK:   tensor.extract {{.*}} : tensor<32xi8>
// CHECK:   tensor.extract {{.*}} : tensor<4xf8E4M3FN>
// CHECK:   arith.mulf
func.func @dequantize(%c: tensor<64xf4E2M1FN>, %s: tensor<4xf8E4M3FN>) -> tensor<64xf32> {
  %0 = fp4.dequantize %c, %s : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN> to tensor<64xf32>
  return %0 : tensor<64xf32>
}
