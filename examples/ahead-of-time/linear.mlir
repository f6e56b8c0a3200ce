// An MXFP4 layer, for any number of FP4 vectors.
func.func @linear(%w: tensor<1000x2880xf4E2M1FN>, %sw: tensor<1000x90xf8E8M0FNU>,
                  %x: tensor<?x2880xf4E2M1FN>, %sx: tensor<?x90xf8E8M0FNU>,
                  %residual: tensor<?x1000xf32>) -> tensor<?x1000xf32> {
  %y = fp4.scaled_matvec
      matrix(%w, %sw : tensor<1000x2880xf4E2M1FN>, tensor<1000x90xf8E8M0FNU>)
      vector(%x, %sx : tensor<?x2880xf4E2M1FN>, tensor<?x90xf8E8M0FNU>)
      outs(%residual : tensor<?x1000xf32>) -> tensor<?x1000xf32>
  return %y : tensor<?x1000xf32>
}
