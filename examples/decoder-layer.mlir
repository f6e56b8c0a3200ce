// A decoder layer of Llama-3-8B on NVFP4 weights, for one token, without the attention itself. It
// rounds to bf16 wherever transformers does, and compiles to four kernels:
//
//   @before_attention   the norm, q, k and v, the rotation, and the writes to the cache
//   @after_attention    the output projection and its residual
//                       the norm, the gate and up projections, and SwiGLU
//                       the down projection and its residual
//
// Pass each cache as an argument and as its result, and only the token's own row is written.

!qkv = tensor<6144x4096xf4E2M1FN>
!qkv_scales = tensor<6144x256xf8E4M3FN>
!output = tensor<4096x4096xf4E2M1FN>
!output_scales = tensor<4096x256xf8E4M3FN>
!up = tensor<14336x4096xf4E2M1FN>
!up_scales = tensor<14336x256xf8E4M3FN>
!down = tensor<4096x14336xf4E2M1FN>
!down_scales = tensor<4096x896xf8E4M3FN>
!weight = tensor<4096xbf16>
!cache = tensor<?x8x128xbf16>

// The first dimension of these counts the tokens.
!state = tensor<1x4096xbf16>
!state_f32 = tensor<1x4096xf32>
!hidden = tensor<1x14336xbf16>
!hidden_f32 = tensor<1x14336xf32>
!qkv_sums = tensor<1x6144xf32>
!kv_sums = tensor<1x1024xf32>
!q = tensor<1x32x128xbf16>
!kv = tensor<1x8x128xbf16>
!half_q = tensor<1x32x64xbf16>
!half_kv = tensor<1x8x64xbf16>
!angles = tensor<1x128xbf16>
!means = tensor<1xf32>

// The position is a tensor, so that a captured graph follows it from step to step.
func.func @before_attention(%x: !state, %weight: !weight, %qkv: !qkv, %qkv_scales: !qkv_scales,
                            %q_global: f32, %k_global: f32, %v_global: f32,
                            %cos: !angles, %sin: !angles, %position: tensor<i64>,
                            %keys: !cache, %values: !cache) -> (!q, !cache, !cache) {
  %normalized = call @rms_norm(%x, %weight) : (!state, !weight) -> !state
  %zeros = arith.constant dense<0.0> : !qkv_sums
  %sums = fp4.scaled_matvec matrix(%qkv, %qkv_scales : !qkv, !qkv_scales)
      vector(%normalized : !state) outs(%zeros : !qkv_sums) {constant_matrix} -> !qkv_sums

  %q_sums = tensor.extract_slice %sums[0, 0][1, 4096][1, 1] : !qkv_sums to !state_f32
  %q_globals = tensor.splat %q_global : !state_f32
  %q_scaled = arith.mulf %q_sums, %q_globals : !state_f32
  %q_rows = arith.truncf %q_scaled : !state_f32 to tensor<1x4096xbf16>
  %q = tensor.expand_shape %q_rows [[0], [1, 2]] output_shape [1, 32, 128]
      : tensor<1x4096xbf16> into !q

  %k_sums = tensor.extract_slice %sums[0, 4096][1, 1024][1, 1] : !qkv_sums to !kv_sums
  %k_globals = tensor.splat %k_global : !kv_sums
  %k_scaled = arith.mulf %k_sums, %k_globals : !kv_sums
  %k_rows = arith.truncf %k_scaled : !kv_sums to tensor<1x1024xbf16>
  %k = tensor.expand_shape %k_rows [[0], [1, 2]] output_shape [1, 8, 128]
      : tensor<1x1024xbf16> into !kv

  %v_sums = tensor.extract_slice %sums[0, 5120][1, 1024][1, 1] : !qkv_sums to !kv_sums
  %v_globals = tensor.splat %v_global : !kv_sums
  %v_scaled = arith.mulf %v_sums, %v_globals : !kv_sums
  %v_rows = arith.truncf %v_scaled : !kv_sums to tensor<1x1024xbf16>
  %v = tensor.expand_shape %v_rows [[0], [1, 2]] output_shape [1, 8, 128]
      : tensor<1x1024xbf16> into !kv

  %queries = call @rotate_q(%q, %cos, %sin) : (!q, !angles, !angles) -> !q
  %key = call @rotate_kv(%k, %cos, %sin) : (!kv, !angles, !angles) -> !kv
  %number = tensor.extract %position[] : tensor<i64>
  %row = arith.index_cast %number : i64 to index
  %new_keys = tensor.insert_slice %key into %keys[%row, 0, 0][1, 8, 128][1, 1, 1]
      : !kv into !cache
  %new_values = tensor.insert_slice %v into %values[%row, 0, 0][1, 8, 128][1, 1, 1]
      : !kv into !cache
  return %queries, %new_keys, %new_values : !q, !cache, !cache
}

func.func @after_attention(%x: !state, %attended: !state, %weight: !weight,
                           %output: !output, %output_scales: !output_scales, %output_global: f32,
                           %gate: !up, %gate_scales: !up_scales, %gate_global: f32,
                           %up: !up, %up_scales: !up_scales, %up_global: f32,
                           %down: !down, %down_scales: !down_scales, %down_global: f32) -> !state {
  %projected = call @project(%output, %output_scales, %output_global, %attended)
      : (!output, !output_scales, f32, !state) -> !state
  %residual = arith.addf %x, %projected : !state

  %normalized = call @rms_norm(%residual, %weight) : (!state, !weight) -> !state
  %g = call @widen(%gate, %gate_scales, %gate_global, %normalized)
      : (!up, !up_scales, f32, !state) -> !hidden
  %u = call @widen(%up, %up_scales, %up_global, %normalized)
      : (!up, !up_scales, f32, !state) -> !hidden
  %activated = call @silu(%g) : (!hidden) -> !hidden
  %hidden = arith.mulf %activated, %u : !hidden

  %update = call @narrow(%down, %down_scales, %down_global, %hidden)
      : (!down, !down_scales, f32, !hidden) -> !state
  %y = arith.addf %residual, %update : !state
  return %y : !state
}

func.func private @rms_norm(%x: !state, %weight: !weight) -> !state {
  %zeros = arith.constant dense<0.0> : !means
  %width = arith.constant dense<4096.0> : !means
  %epsilon = arith.constant dense<1.0e-5> : !means
  %wide = arith.extf %x : !state to !state_f32
  %squares = arith.mulf %wide, %wide : !state_f32
  %sum = linalg.reduce { arith.addf } ins(%squares : !state_f32) outs(%zeros : !means)
      dimensions = [1]
  %mean = arith.divf %sum, %width : !means
  %variance = arith.addf %mean, %epsilon : !means
  %factor = math.rsqrt %variance : !means
  %empty_f32 = tensor.empty() : !state_f32
  %factors = linalg.broadcast ins(%factor : !means) outs(%empty_f32 : !state_f32) dimensions = [1]
  %scaled = arith.mulf %wide, %factors : !state_f32
  %rounded = arith.truncf %scaled : !state_f32 to !state
  %empty = tensor.empty() : !state
  %weights = linalg.broadcast ins(%weight : !weight) outs(%empty : !state) dimensions = [0]
  %y = arith.mulf %weights, %rounded : !state
  return %y : !state
}

// x * cos + rotate_half(x) * sin.
func.func private @rotate_q(%x: !q, %cos: !angles, %sin: !angles) -> !q {
  %first = tensor.extract_slice %x[0, 0, 0][1, 32, 64][1, 1, 1] : !q to !half_q
  %second = tensor.extract_slice %x[0, 0, 64][1, 32, 64][1, 1, 1] : !q to !half_q
  %negated = arith.negf %second : !half_q
  %turned = tensor.concat dim(2) %negated, %first : (!half_q, !half_q) -> !q
  %empty = tensor.empty() : !q
  %cosines = linalg.broadcast ins(%cos : !angles) outs(%empty : !q) dimensions = [1]
  %sines = linalg.broadcast ins(%sin : !angles) outs(%empty : !q) dimensions = [1]
  %along = arith.mulf %x, %cosines : !q
  %across = arith.mulf %turned, %sines : !q
  %rotated = arith.addf %along, %across : !q
  return %rotated : !q
}

func.func private @rotate_kv(%x: !kv, %cos: !angles, %sin: !angles) -> !kv {
  %first = tensor.extract_slice %x[0, 0, 0][1, 8, 64][1, 1, 1] : !kv to !half_kv
  %second = tensor.extract_slice %x[0, 0, 64][1, 8, 64][1, 1, 1] : !kv to !half_kv
  %negated = arith.negf %second : !half_kv
  %turned = tensor.concat dim(2) %negated, %first : (!half_kv, !half_kv) -> !kv
  %empty = tensor.empty() : !kv
  %cosines = linalg.broadcast ins(%cos : !angles) outs(%empty : !kv) dimensions = [1]
  %sines = linalg.broadcast ins(%sin : !angles) outs(%empty : !kv) dimensions = [1]
  %along = arith.mulf %x, %cosines : !kv
  %across = arith.mulf %turned, %sines : !kv
  %rotated = arith.addf %along, %across : !kv
  return %rotated : !kv
}

func.func private @silu(%x: !hidden) -> !hidden {
  %ones = arith.constant dense<1.0> : !hidden_f32
  %wide = arith.extf %x : !hidden to !hidden_f32
  %negated = arith.negf %wide : !hidden_f32
  %exponential = math.exp %negated : !hidden_f32
  %denominator = arith.addf %exponential, %ones : !hidden_f32
  %quotient = arith.divf %wide, %denominator : !hidden_f32
  %y = arith.truncf %quotient : !hidden_f32 to !hidden
  return %y : !hidden
}

func.func private @project(%w: !output, %scales: !output_scales, %global: f32, %x: !state)
    -> !state {
  %zeros = arith.constant dense<0.0> : !state_f32
  %sums = fp4.scaled_matvec matrix(%w, %scales : !output, !output_scales) vector(%x : !state)
      outs(%zeros : !state_f32) {constant_matrix} -> !state_f32
  %globals = tensor.splat %global : !state_f32
  %scaled = arith.mulf %sums, %globals : !state_f32
  %y = arith.truncf %scaled : !state_f32 to !state
  return %y : !state
}

func.func private @widen(%w: !up, %scales: !up_scales, %global: f32, %x: !state)
    -> !hidden {
  %zeros = arith.constant dense<0.0> : !hidden_f32
  %sums = fp4.scaled_matvec matrix(%w, %scales : !up, !up_scales) vector(%x : !state)
      outs(%zeros : !hidden_f32) {constant_matrix} -> !hidden_f32
  %globals = tensor.splat %global : !hidden_f32
  %scaled = arith.mulf %sums, %globals : !hidden_f32
  %y = arith.truncf %scaled : !hidden_f32 to !hidden
  return %y : !hidden
}

func.func private @narrow(%w: !down, %scales: !down_scales, %global: f32, %x: !hidden)
    -> !state {
  %zeros = arith.constant dense<0.0> : !state_f32
  %sums = fp4.scaled_matvec matrix(%w, %scales : !down, !down_scales) vector(%x : !hidden)
      outs(%zeros : !state_f32) {constant_matrix} -> !state_f32
  %globals = tensor.splat %global : !state_f32
  %scaled = arith.mulf %sums, %globals : !state_f32
  %y = arith.truncf %scaled : !state_f32 to !state
  return %y : !state
}
