// RUN: fp4-opt %s --fp4-select-schedule=target=gfx1250 --convert-fp4-to-rocdl | FileCheck %s
// RUN: fp4-opt %s --fp4-select-schedule=target=gfx950 --convert-fp4-to-rocdl \
// RUN:   | FileCheck %s --check-prefix=LACKING
// LACKING-COUNT-4: fp4.multiply_tiles

!codes = vector<64xf4E2M1FN>
!sums = vector<8xf32>

gpu.module @kernels attributes {fp4.owned} {
  // CHECK-LABEL: @wmma
  // CHECK: rocdl.wmma.f32.16x16x32.f16
  // CHECK: rocdl.wmma.f32.16x16x32.bf16
  func.func @wmma(%half: vector<16xf16>, %brain: vector<16xbf16>, %sums: !sums) -> !sums {
    %0 = fp4.multiply_tiles wmma_16x16x32 %half, %half into %sums
        : vector<16xf16>, vector<16xf16>, !sums
    %1 = fp4.multiply_tiles wmma_16x16x32 %brain, %brain into %0
        : vector<16xbf16>, vector<16xbf16>, !sums
    return %1 : !sums
  }

  // The empty assembly keeps the scales in vector registers.
  // CHECK-LABEL: @nvfp4
  // CHECK: %[[SCALES:.*]] = llvm.inline_asm "", "=v,0" %{{.*}} : (i64) -> i64
  // CHECK: rocdl.wmma.scale16.f32.16x16x128.f8f6f4 {{.*}}%[[SCALES]]
  // CHECK-SAME: fmtA = 4 : i32, fmtB = 4 : i32, fmtScaleA = 2 : i32, fmtScaleB = 2 : i32
  func.func @nvfp4(%codes: !codes, %scales: vector<8xf8E4M3FN>, %sums: !sums) -> !sums {
    %0 = fp4.multiply_tiles wmma_scale_16x16x128 %codes, %codes
        scales(%scales, %scales : vector<8xf8E4M3FN>, vector<8xf8E4M3FN>) into %sums
        : !codes, !codes, !sums
    return %0 : !sums
  }

  // CHECK-LABEL: @mxfp4
  // CHECK: rocdl.wmma.scale.f32.16x16x128.f8f6f4 {{.*}} {fmtA = 4 : i32, fmtB = 4 : i32}
  func.func @mxfp4(%codes: !codes, %scales: vector<4xf8E8M0FNU>, %sums: !sums) -> !sums {
    %0 = fp4.multiply_tiles wmma_scale_16x16x128 %codes, %codes
        scales(%scales, %scales : vector<4xf8E8M0FNU>, vector<4xf8E8M0FNU>) into %sums
        : !codes, !codes, !sums
    return %0 : !sums
  }
}
