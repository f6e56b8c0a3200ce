// RUN: fp4-opt %s --fp4-stage-vectors | FileCheck %s

#staged = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 4, step_rows = 4,
                        step_k = 1024, stage_vector = true>
!codes = tensor<4x1024xf4E2M1FN>
!scales = tensor<4x32xf8E8M0FNU>
!x = tensor<1024xf4E2M1FN>
!sx = tensor<32xf8E8M0FNU>
!sums = tensor<4xf32>

// CHECK-LABEL: @copied
// CHECK: scf.forall
// CHECK:   fp4.store_blocks {{.*}} : tensor<512xi8> block(16)
// CHECK:   %[[SX:.*]] = fp4.store_blocks %arg3 : tensor<32xf8E8M0FNU> block(1)
// CHECK:   fp4.scaled_matvec {{.*}} vector(%{{.*}}, %[[SX]] :
func.func @copied(%a: !codes, %sa: !scales, %x: !x, %sx: !sx, %init: !sums, %out: tensor<2x4xf32>)
    -> tensor<2x4xf32> {
  %y = fp4.kernel schedule(#staged) -> tensor<2x4xf32> {
    %all = scf.forall (%tile) in (2) shared_outs(%tiles = %out) -> tensor<2x4xf32> {
      %sums = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x, %sx : !x, !sx)
          outs(%init : !sums) schedule(#staged) -> !sums
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %sums into %tiles[%tile, 0] [1, 4] [1, 1]
            : !sums into tensor<2x4xf32>
      }
    } {mapping = [#gpu.block<linear_dim_0>]}
    fp4.yield %all : tensor<2x4xf32>
  }
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @quantized
// CHECK-NOT: fp4.store_blocks
// CHECK: scf.forall
// CHECK:   fp4.store_blocks %arg2 : tensor<1024xbf16> block(32) rule(even)
func.func @quantized(%a: !codes, %sa: !scales, %floats: tensor<1024xbf16>, %init: !sums,
                     %out: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %x, %sx = fp4.quantize %floats rule(even) : tensor<1024xbf16> to !x, !sx
  %y = fp4.kernel schedule(#staged) -> tensor<2x4xf32> {
    %all = scf.forall (%tile) in (2) shared_outs(%tiles = %out) -> tensor<2x4xf32> {
      %sums = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x, %sx : !x, !sx)
          outs(%init : !sums) schedule(#staged) -> !sums
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %sums into %tiles[%tile, 0] [1, 4] [1, 1]
            : !sums into tensor<2x4xf32>
      }
    } {mapping = [#gpu.block<linear_dim_0>]}
    fp4.yield %all : tensor<2x4xf32>
  }
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @no_product
// CHECK: fp4.store_blocks %arg0 {{.*}} -> tensor<512xi8>, tensor<32xf8E8M0FNU>
// CHECK: fp4.from_bytes
func.func @no_product(%floats: tensor<1024xbf16>) -> (!x, !sx) {
  %x, %sx = fp4.quantize %floats : tensor<1024xbf16> to !x, !sx
  return %x, %sx : !x, !sx
}
