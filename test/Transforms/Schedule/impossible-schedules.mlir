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
