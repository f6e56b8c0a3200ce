// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-tile-subgroups --fp4-tile-steps --fp4-vectorize --fp4-pack --fp4-bufferize \
// RUN:   --fp4-specialize-strides --fp4-distribute --fp4-prefetch | FileCheck %s

// Two steps of four rows are in flight before the loop, which does three steps
// at a time, each after the loads of a later one.
// CHECK-COUNT-8: fp4.load {{.*}} streaming
// CHECK: scf.for {{.*}} step %c12 iter_args
// CHECK-COUNT-4: fp4.load {{.*}} streaming
// CHECK:   fp4.lane_contract
// CHECK-COUNT-4: fp4.load {{.*}} streaming
// CHECK:   fp4.lane_contract
// CHECK-COUNT-4: fp4.load {{.*}} streaming
// CHECK:   fp4.lane_contract
// CHECK-NOT: fp4.lane_contract
// CHECK: gpu.barrier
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
