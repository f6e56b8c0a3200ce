// RUN: fp4-opt %s --fp4-pipeline=target=gfx950 | FileCheck %s --check-prefix=GFX950
// RUN: fp4-opt %s --fp4-pipeline=target=gfx942 \
// RUN:   | FileCheck %s --check-prefix=GFX942 --implicit-check-not=scale
// RUN: fp4-compile %s --target=sm_90 | FileCheck %s --check-prefix=HOPPER
// RUN: fp4-compile %s --target=sm_120a | FileCheck %s --check-prefix=BLACKWELL
// RUN: fp4-compile %s --target=sm_121a | FileCheck %s --check-prefix=BLACKWELL
// RUN: fp4-compile %s --target=sm_110a \
// RUN:   | FileCheck %s --check-prefix=THOR --implicit-check-not=block_scale
// RUN: fp4-compile %s --target=gfx1250 | FileCheck %s --check-prefix=GFX1250

// GFX950-DAG: rocdl.raw.ptr.buffer.load {{.*}} : vector<4xi32>
// GFX950-DAG: rocdl.cvt.scalef32.pk.fp4.bf16
// GFX950-DAG: rocdl.mfma.scale.f32.16x16x128.f8f6f4
// GFX942: rocdl.mfma.f32.16x16x16bf16.1k
// HOPPER: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
// BLACKWELL: cvt.rn.satfinite.e2m1x2.f32
// BLACKWELL: mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::2X
// THOR: .target sm_110a
// THOR: cvt.rn.f16x2.e2m1x2
// GFX1250: buffer_load_b128 {{.*}} th:TH_LOAD_NT
// GFX1250: v_wmma_scale_f32_16x16x128_f8f6f4 {{.*}}matrix_a_fmt:MATRIX_FMT_FP4
// GFX1250: .amdhsa_wavefront_size32 1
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
