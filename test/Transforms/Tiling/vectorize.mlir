// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-tile-subgroups --fp4-tile-steps --fp4-vectorize | FileCheck %s
// RUN: not fp4-opt %s --fp4-vectorize 2>&1 | FileCheck %s --check-prefix=EARLY

// EARLY: expected at most one step, 4 in dimension 0 of matrix scales, found 'tensor<128x256xf8E4M3FN>'

// The vector is read before the loop over rows.
// CHECK-LABEL: @stationary
// CHECK: %[[X:.*]] = vector.transfer_read {{.*}} vector<1x1024xf4E2M1FN>
// CHECK: scf.for {{.*}} step %c4
// CHECK:   %[[A:.*]] = vector.transfer_read {{.*}} {in_bounds = [true, true]} {{.*}} vector<4x1024xf4E2M1FN>
// CHECK:   %[[PARTIALS:.*]] = fp4.contract matrix(%[[A]], {{.*}} vector(%[[X]], {{.*}} : vector<1x4x32xf32>)
// CHECK:   %[[SUMS:.*]] = fp4.sum_partials %[[PARTIALS]]
// CHECK:   vector.transfer_write %[[SUMS]]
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

// Tails are masked, scales too, and the lanes meet only after the loop along K.
// CHECK-LABEL: @ragged
// CHECK: %[[PARTIALS:.*]] = scf.for {{.*}} step %c256 {{.*}} -> (vector<1x4x32xf32>)
// CHECK:   vector.transfer_read %{{[^{]*}} : tensor<?x?xf4E2M1FN>, vector<4x1024xf4E2M1FN>
// CHECK:   vector.transfer_read %{{[^{]*}} : tensor<?x?xf8E4M3FN>, vector<4x64xf8E4M3FN>
// CHECK:   fp4.contract
// CHECK:   scf.yield
// CHECK: fp4.sum_partials %[[PARTIALS]]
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
