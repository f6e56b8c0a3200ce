// RUN: fp4-opt %s --fp4-pipeline=target=gfx950 | FileCheck %s --check-prefix=GFX950
// RUN: fp4-opt %s --fp4-pipeline=target=gfx942 \
// RUN:   | FileCheck %s --check-prefix=GFX942 --implicit-check-not=scale
// RUN: fp4-compile %s --target=sm_90 | FileCheck %s --check-prefix=HOPPER
// RUN: fp4-compile %s --target=sm_120a | FileCheck %s --check-prefix=BLACKWELL

// GFX950-DAG: rocdl.raw.ptr.buffer.load {{.*}} : vector<4xi32>
// GFX950-DAG: rocdl.cvt.scalef32.pk.fp4.bf16
// GFX950-DAG: rocdl.mfma.scale.f32.16x16x128.f8f6f4
// GFX942: rocdl.mfma.f32.16x16x16bf16.1k
// HOPPER: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
// BLACKWELL: cvt.rn.satfinite.e2m1x2.f32
func.func @f(
    %a: tensor<64x2048xf4E2M1FN>, %sa: tensor<64x64xf8E8M0FNU>,
    %h: tensor<4x2048xbf16>) -> tensor<4x64xf32> {
  %x, %sx = fp4.quantize %h rule(even)
      : tensor<4x2048xbf16> to tensor<4x2048xf4E2M1FN>, tensor<4x64xf8E8M0FNU>
  %init = arith.constant dense<0.0> : tensor<4x64xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x2048xf4E2M1FN>, tensor<64x64xf8E8M0FNU>)
      vector(%x, %sx : tensor<4x2048xf4E2M1FN>, tensor<4x64xf8E8M0FNU>)
      outs(%init : tensor<4x64xf32>) -> tensor<4x64xf32>
  return %y : tensor<4x64xf32>
}
