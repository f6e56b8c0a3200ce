// Llama's MLP block on NVFP4 weights, for any number of tokens. It compiles to two kernels: the
// gate and up projections with SwiGLU, and the down projection with the residual.
!up = tensor<14336x4096xf4E2M1FN>
!up_scales = tensor<14336x256xf8E4M3FN>
!down = tensor<4096x14336xf4E2M1FN>
!down_scales = tensor<4096x896xf8E4M3FN>
!wide = tensor<?x14336xf32>
!narrow = tensor<?x4096xf32>

func.func @mlp(%gate: !up, %gate_scales: !up_scales, %gate_global: f32,
               %up: !up, %up_scales: !up_scales, %up_global: f32,
               %down: !down, %down_scales: !down_scales,
               %x: tensor<?x4096xbf16>) -> tensor<?x4096xbf16> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %tokens = tensor.dim %x, %c0 : tensor<?x4096xbf16>
  %zeros = tensor.splat %zero[%tokens] : !wide
  %ones = tensor.splat %one[%tokens] : !wide
  %gate_globals = tensor.splat %gate_global[%tokens] : !wide
  %up_globals = tensor.splat %up_global[%tokens] : !wide

  %gate_sums = fp4.scaled_matvec matrix(%gate, %gate_scales : !up, !up_scales)
      vector(%x : tensor<?x4096xbf16>) outs(%zeros : !wide) -> !wide
  %up_sums = fp4.scaled_matvec matrix(%up, %up_scales : !up, !up_scales)
      vector(%x : tensor<?x4096xbf16>) outs(%zeros : !wide) -> !wide
  %g = arith.mulf %gate_sums, %gate_globals : !wide
  %u = arith.mulf %up_sums, %up_globals : !wide
  %negated = arith.negf %g : !wide
  %exponential = math.exp %negated : !wide
  %denominator = arith.addf %exponential, %ones : !wide
  %silu = arith.divf %g, %denominator : !wide
  %gated = arith.mulf %silu, %u : !wide
  %h = arith.truncf %gated : !wide to tensor<?x14336xbf16>

  %residual = arith.extf %x : tensor<?x4096xbf16> to !narrow
  %sums = fp4.scaled_matvec matrix(%down, %down_scales : !down, !down_scales)
      vector(%h : tensor<?x14336xbf16>) outs(%residual : !narrow) -> !narrow
  %y = arith.truncf %sums : !narrow to tensor<?x4096xbf16>
  return %y : tensor<?x4096xbf16>
}
