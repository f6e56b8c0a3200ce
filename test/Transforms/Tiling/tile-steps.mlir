// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-tile-subgroups --fp4-tile-steps | FileCheck %s

// CHECK-LABEL: @stationary
// CHECK: scf.for {{.*}} = %c0 to %c16 step %c4
// CHECK-NOT: scf.for {{.*}}step
// CHECK:   fp4.scaled_matvec matrix({{.*}} : tensor<4x1024xf4E2M1FN>,
func.func @stationary(
    %a: tensor<128x4096xf4E2M1FN>, %sa: tensor<128x256xf8E4M3FN>,
    %x: tensor<4096xf4E2M1FN>, %sx: tensor<256xf8E4M3FN>) -> tensor<128xf16> {
  %init = arith.constant dense<0.0> : tensor<128xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<128x4096xf4E2M1FN>, tensor<128x256xf8E4M3FN>)
      vector(%x, %sx : tensor<4096xf4E2M1FN>, tensor<256xf8E4M3FN>)
      outs(%init : tensor<128xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2>) -> tensor<128xf32>
  %z = arith.truncf %y : tensor<128xf32> to tensor<128xf16>
  return %z : tensor<128xf16>
}

// CHECK-LABEL: @ragged
// CHECK: scf.for {{.*}} step %c4
// CHECK:   %[[ZEROS:.*]] = linalg.fill
// CHECK:   scf.for {{.*}} step %c256 iter_args(%[[SUMS:.*]] = %[[ZEROS]])
// CHECK:     %[[NEXT:.*]] = fp4.scaled_matvec matrix({{.*}} : tensor<?x?xf4E2M1FN>, {{.*}} outs(%[[SUMS]]
// CHECK:     scf.yield %[[NEXT]]
func.func @ragged(
    %a: tensor<101x8208xf4E2M1FN>, %sa: tensor<101x513xf8E4M3FN>,
    %x: tensor<8208xf4E2M1FN>, %sx: tensor<513xf8E4M3FN>) -> tensor<101xf32> {
  %init = arith.constant dense<0.0> : tensor<101xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<101x8208xf4E2M1FN>, tensor<101x513xf8E4M3FN>)
      vector(%x, %sx : tensor<8208xf4E2M1FN>, tensor<513xf8E4M3FN>)
      outs(%init : tensor<101xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2>) -> tensor<101xf32>
  return %y : tensor<101xf32>
}
