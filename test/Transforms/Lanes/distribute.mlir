// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-tile-subgroups --fp4-tile-steps --fp4-vectorize --fp4-pack --fp4-bufferize \
// RUN:   --fp4-specialize-strides --fp4-distribute | FileCheck %s

// CHECK-LABEL: @stationary
// CHECK: gpu.launch blocks{{.*}} = %c4, {{.*}} threads{{.*}} = %c256, {{.*}} workgroup(%[[SHARED:[a-z0-9]*]] : memref<32x4xf32
// CHECK:   fp4.load %arg2[%{{.*}}] alignment 16 : memref<2048xi8>, vector<4xi32>
// CHECK:   scf.for
// CHECK-COUNT-4: fp4.load {{.*}}] alignment 16 streaming {{.*}} vector<4xi32>
// CHECK-COUNT-4: fp4.load {{.*}}] alignment 2 {{.*}} vector<1xi16>
// CHECK:     fp4.lane_contract matrix({{.*}} : vector<4x1x32xf4E2M1FN>, vector<4x1x2xf8E4M3FN>)
// CHECK-COUNT-6: gpu.shuffle xor
// CHECK-NOT: gpu.shuffle
// CHECK:     memref.store %{{.*}}, %[[SHARED]]
// CHECK:   gpu.barrier
// CHECK:   arith.truncf
// CHECK:   gpu.terminator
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

// A row of 4104 bytes allows loads of 8, each under its own condition.
// CHECK-LABEL: @ragged
// CHECK: scf.for {{.*}} -> (vector<1x4x1xf32>)
// CHECK-COUNT-8: fp4.load {{.*}}] if %{{.*}} alignment 8 {{.*}} vector<2xi32>
func.func @ragged(
    %a: tensor<100x8208xf4E2M1FN>, %sa: tensor<100x513xf8E4M3FN>,
    %x: tensor<8208xf4E2M1FN>, %sx: tensor<513xf8E4M3FN>) -> tensor<100xf32> {
  %init = arith.constant dense<0.0> : tensor<100xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<100x8208xf4E2M1FN>, tensor<100x513xf8E4M3FN>)
      vector(%x, %sx : tensor<8208xf4E2M1FN>, tensor<513xf8E4M3FN>)
      outs(%init : tensor<100xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2>) -> tensor<100xf32>
  return %y : tensor<100xf32>
}
