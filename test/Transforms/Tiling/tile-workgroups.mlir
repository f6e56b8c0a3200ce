// RUN: fp4-opt %s --fp4-tile-workgroups --split-input-file --verify-diagnostics | FileCheck %s

#schedule = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, vectors = 2, rows = 32,
                          step_rows = 4, step_k = 1024>
!codes = tensor<2x128x4096xf4E2M1FN>
!scales = tensor<2x128x256xf8E4M3FN>
!sums = tensor<2x4x128xf32>

// CHECK: fp4.kernel schedule({{.*}} vectors = 2, rows = 32, {{.*}}) constant_matrix
// CHECK: scf.forall (%[[L:.*]], %[[N:.*]], %[[M:.*]]) = (0, 0, 0) to (2, 4, 128) step (1, 2, 32)
// CHECK:   tensor.extract_slice %arg0[%[[L]], %[[M]], 0] [1, 32, 4096]
// CHECK:   tensor.extract_slice %arg2[%[[L]], %[[N]], 0] [1, 2, 4096]
// CHECK:   %[[SUM:.*]] = fp4.scaled_matvec {{.*}} -> tensor<1x2x32xf32>
// CHECK:   linalg.copy ins(%[[SUM]]
// CHECK: mapping = [#gpu.block<linear_dim_2>, #gpu.block<linear_dim_0>, #gpu.block<linear_dim_1>]
func.func @tiles(%a: !codes, %sa: !scales, %x: tensor<2x4x4096xf32>, %out: !sums) -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  %sums = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<2x4x4096xf32>)
      outs(%zeros : !sums) schedule(#schedule) {constant_matrix} -> !sums
  %y = linalg.copy ins(%sums : !sums) outs(%out : !sums) -> !sums
  return %y : !sums
}

// -----

#schedule = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 4, step_rows = 4, step_k = 1024>
!codes = tensor<8x64xf4E2M1FN>
!scales = tensor<8x4xf8E4M3FN>

func.func @no_epilogue(%a: !codes, %sa: !scales, %x: tensor<64xf32>, %init: tensor<8xf32>)
    -> tensor<8xf32> {
  // expected-error @+1 {{run --fp4-fuse-epilogues first}}
  %y = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<64xf32>)
      outs(%init : tensor<8xf32>) schedule(#schedule) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

#same = affine_map<(i) -> (i)>
#short = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 4, step_rows = 4, step_k = 1024>
#tall = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 8, step_rows = 4, step_k = 1024>
!codes = tensor<8x64xf4E2M1FN>
!scales = tensor<8x4xf8E4M3FN>
!sums = tensor<8xf32>

func.func @two_schedules(%a: !codes, %sa: !scales, %x: tensor<64xf32>, %out: !sums) -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  %gate = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<64xf32>)
      outs(%zeros : !sums) schedule(#short) -> !sums
  // expected-error @+1 {{expected the schedule of the other products in its kernel}}
  %up = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<64xf32>)
      outs(%zeros : !sums) schedule(#tall) -> !sums
  %y = linalg.generic {indexing_maps = [#same, #same, #same], iterator_types = ["parallel"]}
      ins(%gate, %up : !sums, !sums) outs(%out : !sums) {
  ^bb0(%g: f32, %u: f32, %old: f32):
    %gated = arith.mulf %g, %u : f32
    linalg.yield %gated : f32
  } -> !sums
  return %y : !sums
}
