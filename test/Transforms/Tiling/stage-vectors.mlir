// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-stage-vectors | FileCheck %s

// CHECK-LABEL: @copied
// CHECK: scf.forall
// CHECK:   fp4.store_blocks {{.*}} : tensor<2048xi8> block(8)
// CHECK:   fp4.store_blocks {{.*}} : tensor<256xf8E4M3FN> block(1)
// CHECK:   fp4.scaled_matvec
func.func @copied(
    %a: tensor<64x4096xf4E2M1FN>, %sa: tensor<64x256xf8E4M3FN>,
    %x: tensor<4096xf4E2M1FN>, %sx: tensor<256xf8E4M3FN>) -> tensor<64xf32> {
  %init = arith.constant dense<0.0> : tensor<64xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x4096xf4E2M1FN>, tensor<64x256xf8E4M3FN>)
      vector(%x, %sx : tensor<4096xf4E2M1FN>, tensor<256xf8E4M3FN>)
      outs(%init : tensor<64xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2, stage_vector = true>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK-LABEL: @quantized
// CHECK-NOT: fp4.store_blocks
// CHECK: scf.forall
// CHECK:   fp4.store_blocks {{.*}}xbf16> block(32) rule(even)
func.func @quantized(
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

// CHECK-LABEL: @not_staged
// CHECK: fp4.store_blocks
// CHECK: scf.forall
func.func @not_staged(
    %a: tensor<64x2048xf4E2M1FN>, %sa: tensor<64x64xf8E8M0FNU>,
    %h: tensor<4x2048xbf16>) -> tensor<4x64xf32> {
  %x, %sx = fp4.quantize %h rule(even)
      : tensor<4x2048xbf16> to tensor<4x2048xf4E2M1FN>, tensor<4x64xf8E8M0FNU>
  %init = arith.constant dense<0.0> : tensor<4x64xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x2048xf4E2M1FN>, tensor<64x64xf8E8M0FNU>)
      vector(%x, %sx : tensor<4x2048xf4E2M1FN>, tensor<4x64xf8E8M0FNU>)
      outs(%init : tensor<4x64xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2>) -> tensor<4x64xf32>
  return %y : tensor<4x64xf32>
}
