// RUN: fp4-opt %s --fp4-split-k | FileCheck %s

#ordered = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 32, step_rows = 4,
                         step_k = 1024, split_k = 2>
#atomic = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 32, step_rows = 4,
                        step_k = 1024, split_k = 2, atomic = true>
!codes = tensor<64x8192xf4E2M1FN>
!scales = tensor<64x512xf8E4M3FN>
!sums = tensor<64xf32>

// CHECK-LABEL: @in_order
// CHECK: %[[WORKSPACE:.*]] = fp4.kernel schedule
// CHECK-NEXT: scf.forall {{.*}} to (2, 64) step (1, 32) {{.*}} -> (tensor<2x64xf32>)
// CHECK:   fp4.scaled_matvec matrix({{.*}} : tensor<32x4096xf4E2M1FN>
// CHECK: linalg.generic
// CHECK-COUNT-2: tensor.extract %[[WORKSPACE]]
func.func @in_order(%a: !codes, %sa: !scales, %x: tensor<8192xf32>, %out: !sums) -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  %sums = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<8192xf32>)
      outs(%zeros : !sums) schedule(#ordered) -> !sums
  %y = linalg.copy ins(%sums : !sums) outs(%out : !sums) -> !sums
  return %y : !sums
}

// CHECK-LABEL: @atomic
// CHECK: %[[ZEROS:.*]] = linalg.fill {{.*}} -> tensor<1x64xf32>
// CHECK: scf.forall {{.*}} = %[[ZEROS]])
// CHECK:   fp4.atomic_add
func.func @atomic(%a: !codes, %sa: !scales, %x: tensor<8192xf32>, %out: !sums) -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  %sums = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<8192xf32>)
      outs(%zeros : !sums) schedule(#atomic) -> !sums
  %y = linalg.copy ins(%sums : !sums) outs(%out : !sums) -> !sums
  return %y : !sums
}
