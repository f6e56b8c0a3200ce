// RUN: fp4-opt %s --fp4-select-schedule=target=sm_90a --verify-diagnostics

func.func @registers(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>, %x: tensor<256x64xbf16>,
    %y: tensor<256x8xf32>) {
  // expected-error @+1 {{expected at most 128 registers a thread, found a need for 160; lower resident, the subgroups or the tile}}
  fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<256x64xbf16>) outs(%y : tensor<256x8xf32>)
      schedule(#fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 256, rows = 64,
      row_subgroups = 4, step_rows = 16, step_k = 128, epilogue_in_registers = true,
      share_vectors = true>) -> tensor<256x8xf32>
  return
}
