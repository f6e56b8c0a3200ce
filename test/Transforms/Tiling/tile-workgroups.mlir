// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   | FileCheck %s
// RUN: not fp4-opt %s --fp4-tile-workgroups 2>&1 | FileCheck %s --check-prefix=EARLY

// EARLY: run --fp4-fuse-epilogues first

// CHECK: scf.forall (%[[L:.*]], %[[N:.*]], %[[M:.*]]) = (0, 0, 0) to (2, 4, 128) step (1, 2, 32)
// CHECK:   tensor.extract_slice %arg0[%[[L]], %[[M]], 0] [1, 32, 4096]
// CHECK:   tensor.extract_slice %arg2[%[[L]], %[[N]], 0] [1, 2, 4096]
// CHECK:   %[[SUM:.*]] = fp4.scaled_matvec {{.*}} -> tensor<1x2x32xf32>
// CHECK:   linalg.generic {{.*}} ins(%[[SUM]]
// CHECK:     arith.truncf
// CHECK: mapping = [#gpu.block<linear_dim_2>, #gpu.block<linear_dim_0>, #gpu.block<linear_dim_1>]
func.func @f(
    %a: tensor<2x128x4096xf4E2M1FN>, %sa: tensor<2x128x256xf8E4M3FN>,
    %x: tensor<2x4x4096xf4E2M1FN>, %sx: tensor<2x4x256xf8E4M3FN>) -> tensor<2x4x128xf16> {
  %init = arith.constant dense<0.0> : tensor<2x4x128xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<2x128x4096xf4E2M1FN>, tensor<2x128x256xf8E4M3FN>)
      vector(%x, %sx : tensor<2x4x4096xf4E2M1FN>, tensor<2x4x256xf8E4M3FN>)
      outs(%init : tensor<2x4x128xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2, vectors = 2>) -> tensor<2x4x128xf32>
  %z = arith.truncf %y : tensor<2x4x128xf32> to tensor<2x4x128xf16>
  return %z : tensor<2x4x128xf16>
}
