// An NVFP4 matrix times an NVFP4 vector, narrowed to f16 in the same kernel.
func.func @gemv(%a: tensor<7168x16384xf4E2M1FN>, %sa: tensor<7168x1024xf8E4M3FN>,
                %x: tensor<16384xf4E2M1FN>, %sx: tensor<1024xf8E4M3FN>) -> tensor<7168xf16> {
  %zero = arith.constant dense<0.0> : tensor<7168xf32>
  %sum = fp4.scaled_matvec
      matrix(%a, %sa : tensor<7168x16384xf4E2M1FN>, tensor<7168x1024xf8E4M3FN>)
      vector(%x, %sx : tensor<16384xf4E2M1FN>, tensor<1024xf8E4M3FN>)
      outs(%zero : tensor<7168xf32>) -> tensor<7168xf32>
  %y = arith.truncf %sum : tensor<7168xf32> to tensor<7168xf16>
  return %y : tensor<7168xf16>
}
