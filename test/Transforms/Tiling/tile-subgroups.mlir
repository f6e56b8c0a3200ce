// RUN: fp4-opt %s --fp4-tile-subgroups --split-input-file | FileCheck %s

// Each function stands for one workgroup.

#schedule = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2,
                          k_subgroups = 4, step_rows = 4, step_k = 1024>
!sums = tensor<32xf32>

// CHECK-LABEL: @one_step_each
// CHECK: %[[PARTIALS:.*]] = scf.forall ({{.*}}) in (4) {{.*}} -> (tensor<32x4xf32>)
// CHECK:   scf.forall ({{.*}}) in (2)
// CHECK:     fp4.scaled_matvec matrix({{.*}} : tensor<16x1024xf4E2M1FN>,
// CHECK:   mapping = [#gpu.warp<linear_dim_1>]
// CHECK: mapping = [#gpu.warp<linear_dim_0>]
// CHECK: scf.forall (%[[ROW:.*]]) in (32)
// CHECK:   tensor.extract_slice %[[PARTIALS]][%[[ROW]], 0] [1, 4]
// CHECK:   linalg.reduce
// CHECK:   linalg.copy
// CHECK: mapping = [#gpu.thread<linear_dim_0>]
func.func @one_step_each(%a: tensor<32x4096xf4E2M1FN>, %sa: tensor<32x256xf8E4M3FN>,
                         %x: tensor<4096xf32>, %out: !sums) -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  %sums = fp4.scaled_matvec matrix(%a, %sa : tensor<32x4096xf4E2M1FN>, tensor<32x256xf8E4M3FN>)
      vector(%x : tensor<4096xf32>) outs(%zeros : !sums) schedule(#schedule) -> !sums
  %y = linalg.copy ins(%sums : !sums) outs(%out : !sums) -> !sums
  return %y : !sums
}

// Each of the four subgroups takes every fourth step of 64 blocks.
// CHECK-LABEL: @steps_in_turn
// CHECK: scf.forall ({{.*}}) in (4)
// CHECK:   scf.for {{.*}} = %c0 to %c16 step %c4
// CHECK:     scf.for {{.*}} = %c0 to %c512 step %c256
// CHECK:       fp4.scaled_matvec matrix({{.*}} : tensor<4x1024xf4E2M1FN>,
func.func @steps_in_turn(%a: tensor<32x8192xf4E2M1FN>, %sa: tensor<32x512xf8E4M3FN>,
                         %x: tensor<8192xf32>, %out: !sums) -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  %sums = fp4.scaled_matvec matrix(%a, %sa : tensor<32x8192xf4E2M1FN>, tensor<32x512xf8E4M3FN>)
      vector(%x : tensor<8192xf32>) outs(%zeros : !sums) schedule(#schedule) -> !sums
  %y = linalg.copy ins(%sums : !sums) outs(%out : !sums) -> !sums
  return %y : !sums
}

// -----

#schedule = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 64, rows = 128, row_subgroups = 4,
                          vector_subgroups = 2, step_rows = 32, step_k = 128,
                          epilogue_in_registers = true>
!sums = tensor<64x128xf32>

// CHECK-LABEL: @epilogue_in_registers
// CHECK: scf.forall ({{.*}}) in (2, 4)
// CHECK:   %[[SUMS:.*]] = fp4.scaled_matvec matrix({{.*}} : tensor<32x512xf4E2M1FN>,
// CHECK-SAME: vector({{.*}} : tensor<32x512xbf16>)
// CHECK:   linalg.copy ins(%[[SUMS]] : tensor<32x32xf32>)
// CHECK: mapping = [#gpu.warp<linear_dim_1>, #gpu.warp<linear_dim_0>]
// CHECK-NEXT: return
func.func @epilogue_in_registers(%a: tensor<128x512xf4E2M1FN>, %sa: tensor<128x32xf8E4M3FN>,
                                 %x: tensor<64x512xbf16>, %out: !sums) -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  %sums = fp4.scaled_matvec matrix(%a, %sa : tensor<128x512xf4E2M1FN>, tensor<128x32xf8E4M3FN>)
      vector(%x : tensor<64x512xbf16>) outs(%zeros : !sums) schedule(#schedule) -> !sums
  %y = linalg.copy ins(%sums : !sums) outs(%out : !sums) -> !sums
  return %y : !sums
}
