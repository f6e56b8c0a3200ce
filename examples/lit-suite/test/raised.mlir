// With `strict`, this test fails if the layer ever stops being raised.
// RUN: fp4-opt %s --fp4-raise=strict | FileCheck %s
// RUN: fp4-run %s --check

// CHECK: fp4.scaled_matvec
// CHECK-NOT: linalg.matvec
func.func @layer(%w: tensor<8x64xf4E2M1FN>, %s: tensor<8x2xf8E8M0FNU>, %x: tensor<64xf32>,
                 %bias: tensor<8xf32>) -> tensor<8xf32> {
  %a = fp4.dequantize %w, %s : tensor<8x64xf4E2M1FN>, tensor<8x2xf8E8M0FNU> to tensor<8x64xf32>
  %y = linalg.matvec ins(%a, %x : tensor<8x64xf32>, tensor<64xf32>)
      outs(%bias : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
