// RUN: fp4-opt %s --fp4-tile-steps | FileCheck %s

// Each function stands for one subgroup.

#schedule = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 16, step_rows = 4,
                          step_k = 1024>

// CHECK-LABEL: @stationary
// CHECK: scf.for {{.*}} = %c0 to %c16 step %c4
// CHECK-NOT: scf.for {{.*}}step
// CHECK:   fp4.scaled_matvec matrix({{.*}} : tensor<4x1024xf4E2M1FN>,
func.func @stationary(%a: tensor<16x1024xf4E2M1FN>, %sa: tensor<16x64xf8E4M3FN>,
                      %x: tensor<1024xf32>, %init: tensor<16xf32>) -> tensor<16xf32> {
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<16x1024xf4E2M1FN>, tensor<16x64xf8E4M3FN>)
      vector(%x : tensor<1024xf32>) outs(%init : tensor<16xf32>) schedule(#schedule) -> tensor<16xf32>
  return %y : tensor<16xf32>
}

// The zeroing of the sums moves into the loop over rows.
// CHECK-LABEL: @ragged
// CHECK: scf.for {{.*}} to %c15 step %c4
// CHECK:   %[[ZEROS:.*]] = linalg.fill
// CHECK:   scf.for {{.*}} to %c129 step %c64 iter_args(%[[SUMS:.*]] = %[[ZEROS]])
// CHECK:     %[[NEXT:.*]] = fp4.scaled_matvec matrix({{.*}} : tensor<?x?xf4E2M1FN>,
// CHECK-SAME: outs(%[[SUMS]]
// CHECK:     scf.yield %[[NEXT]]
func.func @ragged(%a: tensor<15x2064xf4E2M1FN>, %sa: tensor<15x129xf8E4M3FN>,
                  %x: tensor<2064xf32>, %out: tensor<15xf32>) -> tensor<15xf32> {
  %zero = arith.constant 0.0 : f32
  %init = linalg.fill ins(%zero : f32) outs(%out : tensor<15xf32>) -> tensor<15xf32>
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<15x2064xf4E2M1FN>, tensor<15x129xf8E4M3FN>)
      vector(%x : tensor<2064xf32>) outs(%init : tensor<15xf32>) schedule(#schedule) -> tensor<15xf32>
  return %y : tensor<15xf32>
}
