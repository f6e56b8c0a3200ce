// An MXFP4 matrix times eight MXFP4 vectors.
func.func @gemv(%a: tensor<16384x2048xf4E2M1FN>, %sa: tensor<16384x64xf8E8M0FNU>,
                %x: tensor<8x2048xf4E2M1FN>, %sx: tensor<8x64xf8E8M0FNU>) -> tensor<8x16384xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x16384xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<16384x2048xf4E2M1FN>, tensor<16384x64xf8E8M0FNU>)
      vector(%x, %sx : tensor<8x2048xf4E2M1FN>, tensor<8x64xf8E8M0FNU>)
      outs(%zero : tensor<8x16384xf32>) -> tensor<8x16384xf32>
  return %y : tensor<8x16384xf32>
}
