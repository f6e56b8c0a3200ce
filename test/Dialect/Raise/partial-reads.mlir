// RUN: fp4-opt %s --fp4-raise --verify-diagnostics | FileCheck %s

// The loop may read only the start of this vector.
// CHECK-LABEL: @longer_vector
// CHECK-NOT: fp4.scaled_matvec
func.func @longer_vector(%w: tensor<8x32xf4E2M1FN>, %s: tensor<8x2xf8E4M3FN>, %x: tensor<?xf32>,
                         %init: tensor<8xf32>) -> tensor<8xf32> {
  %a = fp4.dequantize %w, %s : tensor<8x32xf4E2M1FN>, tensor<8x2xf8E4M3FN> to tensor<8x32xf32>
  // expected-remark @+1 {{expected the loops to run through all of the vector}}
  %y = linalg.generic {
      indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%a : tensor<8x32xf32>) outs(%init : tensor<8xf32>) {
  ^bb0(%element: f32, %sum: f32):
    %k = linalg.index 1 : index
    %factor = tensor.extract %x[%k] : tensor<?xf32>
    %term = arith.mulf %element, %factor : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}
