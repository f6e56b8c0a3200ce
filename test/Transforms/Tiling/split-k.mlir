// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-split-k | FileCheck %s

// CHECK-LABEL: @in_order
// CHECK: %[[WORKSPACE:.*]] = fp4.kernel schedule
// CHECK-NEXT: scf.forall {{.*}} to (2, 64) step (1, 32) {{.*}} -> (tensor<2x64xf32>)
// CHECK:   fp4.scaled_matvec matrix({{.*}} : tensor<32x4096xf4E2M1FN>
// CHECK: linalg.generic
// CHECK-COUNT-2: tensor.extract %[[WORKSPACE]]
func.func @in_order(
    %a: tensor<64x8192xf4E2M1FN>, %sa: tensor<64x512xf8E4M3FN>,
    %x: tensor<8192xf4E2M1FN>, %sx: tensor<512xf8E4M3FN>) -> tensor<64xf32> {
  %init = arith.constant dense<0.0> : tensor<64xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x8192xf4E2M1FN>, tensor<64x512xf8E4M3FN>)
      vector(%x, %sx : tensor<8192xf4E2M1FN>, tensor<512xf8E4M3FN>)
      outs(%init : tensor<64xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2, split_k = 2>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK-LABEL: @atomic
// CHECK: %[[ZEROS:.*]] = linalg.fill {{.*}} -> tensor<1x64xf32>
// CHECK: scf.forall {{.*}} = %[[ZEROS]])
// CHECK:   fp4.atomic_add
func.func @atomic(
    %a: tensor<64x8192xf4E2M1FN>, %sa: tensor<64x512xf8E4M3FN>,
    %x: tensor<8192xf4E2M1FN>, %sx: tensor<512xf8E4M3FN>) -> tensor<64xf32> {
  %init = arith.constant dense<0.0> : tensor<64xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x8192xf4E2M1FN>, tensor<64x512xf8E4M3FN>)
      vector(%x, %sx : tensor<8192xf4E2M1FN>, tensor<512xf8E4M3FN>)
      outs(%init : tensor<64xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2, split_k = 2, atomic = true>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}
