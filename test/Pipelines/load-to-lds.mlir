// RUN: fp4-compile %s --target=gfx950 | FileCheck %s
// RUN: not fp4-compile %s --target=gfx942 2>&1 | FileCheck %s --check-prefix=GFX942

// CHECK: buffer_load_dwordx4 {{.*}} lds
// CHECK: ds_read_b128
// CHECK: v_mfma_scale_f32_16x16x128_f8f6f4
// GFX942: expected an atom whose instruction the chip has, found scaled_mfma
func.func @f(
    %a: tensor<64x2048xf4E2M1FN>, %sa: tensor<64x64xf8E8M0FNU>,
    %x: tensor<16x2048xf4E2M1FN>, %sx: tensor<16x64xf8E8M0FNU>) -> tensor<16x64xf32> {
  %init = arith.constant dense<0.0> : tensor<16x64xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x2048xf4E2M1FN>, tensor<64x64xf8E8M0FNU>)
      vector(%x, %sx : tensor<16x2048xf4E2M1FN>, tensor<16x64xf8E8M0FNU>)
      outs(%init : tensor<16x64xf32>)
      schedule(#fp4.schedule<atom = <scaled_mfma, lanes = 16 x 4>, vectors = 16, rows = 16,
                             step_rows = 16, step_k = 128, prefetch = 2, prefetch_to_shared = true>) -> tensor<16x64xf32>
  return %y : tensor<16x64xf32>
}
