// A layer of Qwen3-30B-A3B's experts on NVFP4 weights. Each of 32 tokens has chosen 8 of 128
// experts, and the products group them by expert on the device.
!up = tensor<128x768x2048xf4E2M1FN>
!up_scales = tensor<128x768x128xf8E4M3FN>
!down = tensor<128x2048x768xf4E2M1FN>
!down_scales = tensor<128x2048x48xf8E4M3FN>
!tokens = tensor<32x2048xbf16>
!vectors = tensor<32x8x2048xbf16>
!ids = tensor<32x8xi32>
!weights = tensor<32x8xf32>
!hidden = tensor<32x8x768xf32>
!rounded = tensor<32x8x768xbf16>
!terms = tensor<32x8x2048xf32>

// %x has a vector for each choice. A stride of zero repeats a token's without a copy.
func.func @mixture(%gate: !up, %gate_scales: !up_scales, %up: !up, %up_scales: !up_scales,
                   %down: !down, %down_scales: !down_scales,
                   %x: !vectors, %ids: !ids, %weights: !weights) -> !tokens {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %c6 = arith.constant 6 : index
  %c7 = arith.constant 7 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %zeros = tensor.splat %zero : !hidden
  %ones = tensor.splat %one : !hidden

  %g = fp4.scaled_matvec matrix(%gate, %gate_scales : !up, !up_scales) vector(%x : !vectors)
      experts(%ids : !ids) outs(%zeros : !hidden) -> !hidden
  %u = fp4.scaled_matvec matrix(%up, %up_scales : !up, !up_scales) vector(%x : !vectors)
      experts(%ids : !ids) outs(%zeros : !hidden) -> !hidden
  %negated = arith.negf %g : !hidden
  %exponential = math.exp %negated : !hidden
  %denominator = arith.addf %exponential, %ones : !hidden
  %silu = arith.divf %g, %denominator : !hidden
  %gated = arith.mulf %silu, %u : !hidden
  %h = arith.truncf %gated : !hidden to !rounded

  %init = tensor.splat %zero : !terms
  %sums = fp4.scaled_matvec matrix(%down, %down_scales : !down, !down_scales) vector(%h : !rounded)
      experts(%ids : !ids) outs(%init : !terms) -> !terms
  %factors = linalg.broadcast ins(%weights : !weights) outs(%init : !terms) dimensions = [2]
  %terms = arith.mulf %sums, %factors : !terms

  // Each token's terms are added in the order of its choices. They are extracted, since each slice
  // of a product would become a product of its own.
  %empty = tensor.empty() : !tokens
  %y = linalg.generic {indexing_maps = [affine_map<(n, m) -> (n, m)>],
                       iterator_types = ["parallel", "parallel"]} outs(%empty : !tokens) {
  ^bb0(%unused: bf16):
    %n = linalg.index 0 : index
    %m = linalg.index 1 : index
    %t0 = tensor.extract %terms[%n, %c0, %m] : !terms
    %t1 = tensor.extract %terms[%n, %c1, %m] : !terms
    %t2 = tensor.extract %terms[%n, %c2, %m] : !terms
    %t3 = tensor.extract %terms[%n, %c3, %m] : !terms
    %t4 = tensor.extract %terms[%n, %c4, %m] : !terms
    %t5 = tensor.extract %terms[%n, %c5, %m] : !terms
    %t6 = tensor.extract %terms[%n, %c6, %m] : !terms
    %t7 = tensor.extract %terms[%n, %c7, %m] : !terms
    %s1 = arith.addf %t0, %t1 : f32
    %s2 = arith.addf %s1, %t2 : f32
    %s3 = arith.addf %s2, %t3 : f32
    %s4 = arith.addf %s3, %t4 : f32
    %s5 = arith.addf %s4, %t5 : f32
    %s6 = arith.addf %s5, %t6 : f32
    %s7 = arith.addf %s6, %t7 : f32
    %rounded = arith.truncf %s7 : f32 to bf16
    linalg.yield %rounded : bf16
  } -> !tokens
  return %y : !tokens
}
