func.func @main() -> f32 {
  %w = arith.constant dense<0.5> : tensor<4x64xf4E2M1FN>
  %s = arith.constant dense<[[1.0, 2.0], [4.0, 0.5], [8.0, 1.0], [0.5, 0.5]]>
      : tensor<4x2xf8E8M0FNU>
  %x = arith.constant dense<2.0> : tensor<64xf32>
  %bias = arith.constant dense<[100.0, 300.0, 0.0, -50.0]> : tensor<4xf32>
  // 32 * (3, 4.5, 9, 1) + bias = (196, 444, 288, -18)
  %y = fp4.scaled_matvec matrix(%w, %s : tensor<4x64xf4E2M1FN>, tensor<4x2xf8E8M0FNU>)
      vector(%x : tensor<64xf32>) outs(%bias : tensor<4xf32>) -> tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %empty = tensor.empty() : tensor<4xf32>
  %relu = linalg.max ins(%y, %zeros : tensor<4xf32>, tensor<4xf32>)
      outs(%empty : tensor<4xf32>) -> tensor<4xf32>

  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%relu : tensor<4xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  %total = tensor.extract %sum[] : tensor<f32>
  return %total : f32
}
