// RUN: fp4-opt %s --fp4-partition=standalone --fp4-check-sizes | FileCheck %s

// CHECK-LABEL: @dynamic
// CHECK: fp4.check_size "dimension 1 of matrix (K) modulo 16"
// CHECK: fp4.check_size "dimension 0 of matrix scales (M)"
// CHECK: fp4.check_size "dimension 1 of matrix scales (K)"
// CHECK: fp4.check_size "dimension 0 of vector (K)"
// CHECK: fp4.check_size "dimension 0 of outs (M)"
// CHECK: fp4.scaled_matvec
// CHECK: fp4.check_size "dimension 0 of operand 1 of arith.mulf"
func.func @dynamic(
    %a: tensor<?x?xf4E2M1FN>, %sa: tensor<?x?xf8E4M3FN>,
    %x: tensor<?xf16>, %init: tensor<?xf32>,
    %g: tensor<?xf32>) -> tensor<?xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<?x?xf4E2M1FN>, tensor<?x?xf8E4M3FN>)
      vector(%x : tensor<?xf16>)
      outs(%init : tensor<?xf32>) -> tensor<?xf32>
  %z = arith.mulf %y, %g : tensor<?xf32>
  return %z : tensor<?xf32>
}

// CHECK-LABEL: @static
// CHECK-NOT: fp4.check_size
func.func @static(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf4E2M1FN>, %sx: tensor<4xf8E4M3FN>) -> tensor<8xf32> {
  %init = arith.constant dense<0.0> : tensor<8xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x, %sx : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>)
      outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @maps
// CHECK-NOT: of operand 0 in
// CHECK: fp4.check_size "the overrun of dimension 0 of operand 1 in linalg.generic"
func.func @maps(%static: tensor<4xf32>, %dynamic: tensor<?xf32>,
                %init: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i mod 4)>, affine_map<(i) -> (i * 2)>,
                       affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%static, %dynamic : tensor<4xf32>, tensor<?xf32>) outs(%init : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32, %out: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}
