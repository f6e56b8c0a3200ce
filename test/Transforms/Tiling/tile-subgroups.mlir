// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-tile-subgroups | FileCheck %s

// CHECK: %[[PARTIALS:.*]] = scf.forall ({{.*}}) in (4) {{.*}} -> (tensor<32x4xf32>)
// CHECK:   scf.forall ({{.*}}) in (2)
// CHECK:     %[[ZEROS:.*]] = linalg.fill {{.*}} -> tensor<16xf32>
// CHECK:     fp4.scaled_matvec matrix({{.*}} : tensor<16x1024xf4E2M1FN>, {{.*}} outs(%[[ZEROS]]
// CHECK:   mapping = [#gpu.warp<linear_dim_1>]
// CHECK: mapping = [#gpu.warp<linear_dim_0>]
// CHECK: scf.forall (%[[ROW:.*]]) in (32)
// CHECK:   tensor.extract_slice %[[PARTIALS]][%[[ROW]], 0] [1, 4]
// CHECK:   linalg.reduce
// CHECK:   arith.truncf
// CHECK: mapping = [#gpu.thread<linear_dim_0>]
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
