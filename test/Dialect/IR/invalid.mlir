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

func.func @tensors_and_memrefs(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: memref<8xf32>) {
  // expected-error @+1 {{expected all tensors or all memrefs, found both}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : memref<8xf32>)
  return
}

// -----

func.func @experts_of_one_matrix(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %ids: tensor<1xi32>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected a matrix of rank 3 with experts, found rank 2}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) experts(%ids : tensor<1xi32>) outs(%y : tensor<8xf32>)
      -> tensor<8xf32>
  return
}

// -----

func.func @expert_type(%a: tensor<4x8x64xf4E2M1FN>, %sa: tensor<4x8x4xf8E4M3FN>,
    %x: tensor<2x64xf16>, %ids: tensor<2xi8>, %y: tensor<2x8xf32>) {
  // expected-error @+1 {{expected experts of 'i32' or 'i64', found 'i8'}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<4x8x64xf4E2M1FN>, tensor<4x8x4xf8E4M3FN>)
      vector(%x : tensor<2x64xf16>) experts(%ids : tensor<2xi8>) outs(%y : tensor<2x8xf32>)
      -> tensor<2x8xf32>
  return
}

// -----

func.func @expert_rank(%a: tensor<4x8x64xf4E2M1FN>, %sa: tensor<4x8x4xf8E4M3FN>,
    %x: tensor<2x64xf16>, %ids: tensor<2x1xi32>, %y: tensor<2x8xf32>) {
  // expected-error @+1 {{expected an expert for each batch or each vector, found 'tensor<2x1xi32>'}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<4x8x64xf4E2M1FN>, tensor<4x8x4xf8E4M3FN>)
      vector(%x : tensor<2x64xf16>) experts(%ids : tensor<2x1xi32>) outs(%y : tensor<2x8xf32>)
      -> tensor<2x8xf32>
  return
}

// -----

func.func @tile_of_a_single_vector(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected vectors = 8 in the schedule of a single vector, found 16}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>)
      schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 16, step_rows = 16,
      step_k = 128>) -> tensor<8xf32>
  return
}

// -----

func.func @invariant_atomics(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected a fixed order of sums with batch_invariant, found atomic = true}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>)
      schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
      step_k = 128, split_k = 2, atomic = true>) {batch_invariant} -> tensor<8xf32>
  return
}

// -----

func.func @image_of_mixed_experts(%a: tensor<4x8x64xf4E2M1FN>, %sa: tensor<4x8x4xf8E4M3FN>,
    %x: tensor<2x3x64xf16>, %ids: tensor<2x3xi32>, %y: tensor<2x3x8xf32>) {
  // expected-error @+1 {{expected one expert for each batch with the wgmma atom, found one for each vector}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<4x8x64xf4E2M1FN>, tensor<4x8x4xf8E4M3FN>)
      vector(%x : tensor<2x3x64xf16>) experts(%ids : tensor<2x3xi32>) outs(%y : tensor<2x3x8xf32>)
      schedule(#fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 8, rows = 64,
      row_subgroups = 4, step_rows = 16, step_k = 128, epilogue_in_registers = true,
      share_vectors = true>) -> tensor<2x3x8xf32>
  return
}
