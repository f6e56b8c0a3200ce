// RUN: fp4-opt %s --fp4-select-schedule=target=sm_90 --split-input-file --verify-diagnostics

func.func @threads(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf4E2M1FN>, %sx: tensor<4xf8E4M3FN>) -> tensor<8xf32> {
  %init = arith.constant dense<0.0> : tensor<8xf32>
  // expected-error @+1 {{impossible on sm_90: expected at most 1024 threads a workgroup, found 2048}}
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x, %sx : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>)
      outs(%init : tensor<8xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 8, row_subgroups = 8, k_subgroups = 8,
                             step_rows = 1, step_k = 1024>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @shared_memory(
    %a: tensor<8192x64xf4E2M1FN>, %sa: tensor<8192x4xf8E4M3FN>,
    %x: tensor<64xf4E2M1FN>, %sx: tensor<4xf8E4M3FN>) -> tensor<8192xf32> {
  %init = arith.constant dense<0.0> : tensor<8192xf32>
  // expected-error @+1 {{expected at most 232448 bytes of shared memory, found 262144}}
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8192x64xf4E2M1FN>, tensor<8192x4xf8E4M3FN>)
      vector(%x, %sx : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>)
      outs(%init : tensor<8192xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 8192, k_subgroups = 8,
                             step_rows = 1, step_k = 1024>) -> tensor<8192xf32>
  return %y : tensor<8192xf32>
}

// -----

func.func @lanes(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>, %x: tensor<8x64xbf16>,
    %y: tensor<8x8xf32>) {
  // expected-error @+1 {{expected an atom of 32 lanes, found 64}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<8x64xbf16>) outs(%y : tensor<8x8xf32>)
      schedule(#fp4.schedule<atom = <float_dot, lanes = 1 x 64>, rows = 1, step_rows = 1,
      step_k = 2048>) -> tensor<8x8xf32>
  return
}

// -----

func.func @instruction(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>, %x: tensor<8x64xbf16>,
    %y: tensor<8x8xf32>) {
  // expected-error @+1 {{expected an atom whose instruction the chip has, found wgmma}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<8x64xbf16>) outs(%y : tensor<8x8xf32>)
      schedule(#fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 8, rows = 64,
      row_subgroups = 4, step_rows = 16, step_k = 128, epilogue_in_registers = true,
      share_vectors = true>) -> tensor<8x8xf32>
  return
}

// -----

func.func @dynamic_k(%a: tensor<8x?xf4E2M1FN>, %sa: tensor<8x?xf8E4M3FN>, %x: tensor<8x?xbf16>,
    %y: tensor<8x8xf32>) {
  // expected-error @+1 {{expected a static K with stage_vector, found a dynamic one}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x?xf4E2M1FN>, tensor<8x?xf8E4M3FN>)
      vector(%x : tensor<8x?xbf16>) outs(%y : tensor<8x8xf32>)
      schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
      step_k = 128, stage_vector = true>) -> tensor<8x8xf32>
  return
}

// -----

func.func @nothing_to_group(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  // expected-error @+1 {{expected a static number of experts, at most 2048, that all products of the kernel share}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>)
      schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
      step_k = 128, group_experts = true>) -> tensor<8xf32>
  return
}
