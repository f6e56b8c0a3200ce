// RUN: fp4-opt %s --fp4-group-experts --split-input-file --verify-diagnostics | FileCheck %s

#same = affine_map<(l, n, m) -> (l, n, m)>
#grouped = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
                         step_k = 128, group_experts = true>
!codes = tensor<4x64x128xf4E2M1FN>
!scales = tensor<4x64x8xf8E4M3FN>
!sums = tensor<16x2x64xf32>

// Four experts and the strays may each waste seven places, so 32 vectors need at most 8 tiles. The
// epilogue finds its vector's residual through the table.
// CHECK-LABEL: @tiles
// CHECK: %[[TABLE:.*]]:2 = fp4.group_experts %arg3 {{.*}} of 4 {{.*}} -> tensor<8xi32>, tensor<8x8xi32>
// CHECK: %[[X:.*]] = fp4.view_grouped %arg2 by %[[TABLE]]#1 {{.*}} to tensor<8x8x128xbf16>
// CHECK: %[[SUMS:.*]] = fp4.scaled_matvec {{.*}} vector(%[[X]] : {{.*}} experts(%[[TABLE]]#0 :
// CHECK: %[[TILES:.*]] = linalg.generic {{.*}} ins(%[[SUMS]] : tensor<8x8x64xf32>)
// CHECK:   tensor.extract %[[TABLE]]#1[
// CHECK:   tensor.extract %arg4[
// CHECK:   arith.addf
// CHECK: %[[Y:.*]] = fp4.ungroup %[[TILES]] by %[[TABLE]]#1
// CHECK: return %[[Y]]
func.func @tiles(%a: !codes, %sa: !scales, %x: tensor<16x2x128xbf16>, %ids: tensor<16x2xi32>,
                 %residual: !sums) -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  %sums = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<16x2x128xbf16>)
      experts(%ids : tensor<16x2xi32>) outs(%zeros : !sums) schedule(#grouped) -> !sums
  %empty = tensor.empty() : !sums
  %y = linalg.generic {indexing_maps = [#same, #same, #same],
                       iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%sums, %residual : !sums, !sums) outs(%empty : !sums) {
  ^bb0(%sum: f32, %addend: f32, %old: f32):
    %result = arith.addf %sum, %addend : f32
    linalg.yield %result : f32
  } -> !sums
  return %y : !sums
}

// -----

#grouped = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
                         step_k = 128, group_experts = true>
!codes = tensor<?x64x128xf4E2M1FN>
!scales = tensor<?x64x8xf8E4M3FN>
!sums = tensor<16x64xf32>

func.func @dynamic_experts(%a: !codes, %sa: !scales, %x: tensor<16x128xbf16>, %ids: tensor<16xi32>,
                           %out: !sums) -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  // expected-error @+1 {{cannot be grouped: expected a static number of experts, at most 2048}}
  %sums = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<16x128xbf16>)
      experts(%ids : tensor<16xi32>) outs(%zeros : !sums) schedule(#grouped) -> !sums
  %y = linalg.copy ins(%sums : !sums) outs(%out : !sums) -> !sums
  return %y : !sums
}
