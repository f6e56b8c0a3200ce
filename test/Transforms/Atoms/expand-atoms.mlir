// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-tile-subgroups --fp4-tile-steps --fp4-vectorize --fp4-pack --fp4-bufferize \
// RUN:   --fp4-distribute --fp4-expand-atoms | FileCheck %s --implicit-check-not=fp4.lane_contract

// The vector is decoded once, before the loop; four rows take 16 dots each.
// CHECK-LABEL: @integer
// CHECK-COUNT-16: fp4.positive_part
// CHECK-NOT: fp4.dot_bytes
// CHECK: scf.for
// CHECK-COUNT-64: fp4.dot_bytes
// CHECK-NOT: fp4.dot_bytes
func.func @integer(
    %a: tensor<128x4096xf4E2M1FN>, %sa: tensor<128x256xf8E4M3FN>,
    %x: tensor<4096xf4E2M1FN>, %sx: tensor<256xf8E4M3FN>) -> tensor<128xf32> {
  %init = arith.constant dense<0.0> : tensor<128xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<128x4096xf4E2M1FN>, tensor<128x256xf8E4M3FN>)
      vector(%x, %sx : tensor<4096xf4E2M1FN>, tensor<256xf8E4M3FN>)
      outs(%init : tensor<128xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024>) -> tensor<128xf32>
  return %y : tensor<128xf32>
}

// CHECK-LABEL: @half
// CHECK-COUNT-4: arith.extf {{.*}} : vector<8xf4E2M1FN> to vector<8xf16>
// CHECK: scf.for
// CHECK-COUNT-8: vector.fma {{.*}} : vector<2xf16>
// CHECK: arith.extf {{.*}} : f16 to f32
// CHECK: math.fma {{.*}} : f32
func.func @half(
    %a: tensor<128x4096xf4E2M1FN>, %sa: tensor<128x256xf8E4M3FN>,
    %x: tensor<4096xf4E2M1FN>, %sx: tensor<256xf8E4M3FN>) -> tensor<128xf32> {
  %init = arith.constant dense<0.0> : tensor<128xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<128x4096xf4E2M1FN>, tensor<128x256xf8E4M3FN>)
      vector(%x, %sx : tensor<4096xf4E2M1FN>, tensor<256xf8E4M3FN>)
      outs(%init : tensor<128xf32>)
      schedule(#fp4.schedule<atom = <half_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024>) -> tensor<128xf32>
  return %y : tensor<128xf32>
}

// CHECK-LABEL: @float
// CHECK: scf.for
// CHECK-COUNT-32: vector.fma {{.*}} : vector<4xf32>
func.func @float(
    %a: tensor<128x4096xf4E2M1FN>, %sa: tensor<128x256xf8E4M3FN>,
    %x: tensor<4096xbf16>) -> tensor<128xf32> {
  %init = arith.constant dense<0.0> : tensor<128xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<128x4096xf4E2M1FN>, tensor<128x256xf8E4M3FN>)
      vector(%x : tensor<4096xbf16>)
      outs(%init : tensor<128xf32>)
      schedule(#fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024>) -> tensor<128xf32>
  return %y : tensor<128xf32>
}
