// RUN: fp4-opt %s --split-input-file --verify-diagnostics

func.func @matrix_type(
    %a: tensor<8x64xi8>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected a matrix of 'f4E2M1FN', found 'i8'}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xi8>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @scale_type(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf16>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected matrix scales of 'f8E4M3FN' or 'f8E8M0FNU', found 'f16'}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf16>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @sum_type(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf16>) {
  // expected-error @+1 {{expected outs of 'f32', found 'f16'}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return
}

// -----

func.func @vector_type(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf64>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected a vector of 'f4E2M1FN', 'f16', 'bf16' or 'f32', found 'f64'}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf64>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @missing_scales(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf4E2M1FN>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected scales of 'f8E4M3FN' with an FP4 vector, found none}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf4E2M1FN>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @needless_scales(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %sx: tensor<4xf8E4M3FN>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected a vector of 'f4E2M1FN' with scales, found 'f16'}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x, %sx : tensor<64xf16>, tensor<4xf8E4M3FN>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @mixed_formats(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf4E2M1FN>, %sx: tensor<2xf8E8M0FNU>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected vector scales of 'f8E4M3FN' like the matrix's, found 'f8E8M0FNU'}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x, %sx : tensor<64xf4E2M1FN>, tensor<2xf8E8M0FNU>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @matrix_rank(
    %a: tensor<64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected a matrix of rank 2 or 3, found rank 1}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @vector_rank(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<1x1x64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected a vector of rank 1 or 2, found rank 3}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<1x1x64xf16>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @outs_rank(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<1x8xf32>) {
  // expected-error @+1 {{expected outs of rank 1, found rank 2}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<1x8xf32>) -> tensor<1x8xf32>
  return
}

// -----

func.func @partial_block(
    %a: tensor<8x72xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected K of the matrix to be a multiple of 16, found 72}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x72xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @scale_count(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x2xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected dimension 1 of matrix scales to be 4 (K / 16), found 2}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x2xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @k_from_scales(
    %a: tensor<8x?xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<32xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected dimension 0 of vector to be 64 (K), found 32}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x?xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<32xf16>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @rows(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<9xf32>) {
  // expected-error @+1 {{expected dimension 0 of outs to be 8 (M), found 9}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<9xf32>) -> tensor<9xf32>
  return
}

// -----

func.func @vectors(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<3x64xf16>, %y: tensor<2x8xf32>) {
  // expected-error @+1 {{expected dimension 0 of outs to be 3 (N), found 2}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<3x64xf16>) outs(%y : tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @batches(
    %a: tensor<2x8x64xf4E2M1FN>, %sa: tensor<2x8x4xf8E4M3FN>,
    %x: tensor<3x64xf16>, %y: tensor<2x8xf32>) {
  // expected-error @+1 {{expected dimension 0 of vector to be 2 (L), found 3}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<2x8x64xf4E2M1FN>, tensor<2x8x4xf8E4M3FN>)
      vector(%x : tensor<3x64xf16>) outs(%y : tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @atom_for_floats(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected an FP4 vector for the integer_dot atom, found 'f16'}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 1, step_rows = 1, step_k = 1024>) -> tensor<8xf32>
  return
}

// -----

func.func @bytes(%b: tensor<8x32xi8>) {
  // expected-error @+1 {{expected bytes of type 'tensor<8x16xi8>', found 'tensor<8x32xi8>'}}
  fp4.from_bytes %b : tensor<8x32xi8> to tensor<8x32xf4E2M1FN>
  return
}

// -----

// expected-error @+1 {{expected a power of two of lanes, at most 64, found 24}}
#bad = #fp4.atom<half_dot, lanes = 1 x 24>

// -----

// expected-error @+1 {{expected rows between 1 and 16384, found 0}}
#bad = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 0, step_rows = 1, step_k = 1024>

// -----

// expected-error @+1 {{expected step_k to be a multiple of 1024 (the atom's K), found 512}}
#bad = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 4, step_rows = 4, step_k = 512>

// -----

// expected-error @+1 {{expected rows to be a multiple of 4 (row_subgroups * step_rows), found 6}}
#bad = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 6, step_rows = 4, step_k = 1024>
