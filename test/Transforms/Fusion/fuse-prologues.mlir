// RUN: fp4-opt %s --split-input-file --fp4-fuse-prologues | FileCheck %s

#each = affine_map<(n, k) -> (n, k)>
#row = affine_map<(n, k) -> (n)>

// The mean is computed once, before the variance that needs it.
// CHECK-LABEL: @layer_norm
// CHECK:      %[[VECTORS:.*]] = linalg.generic {{[^%]*}} outs(
// CHECK:        %[[SUM:.*]] = scf.parallel
// CHECK:          arith.addf
// CHECK:        %[[SQUARES:.*]] = scf.parallel
// CHECK-NOT:      scf.parallel
// CHECK:          arith.subf %{{.*}}, %[[SUM]]
// CHECK-NOT:    scf.parallel
// CHECK:        arith.divf %{{.*}}, %[[SQUARES]]
// CHECK-NOT:  linalg.generic
// CHECK:      fp4.scaled_matvec {{.*}} vector(%[[VECTORS]]
func.func @layer_norm(%a: tensor<8x32xf4E2M1FN>, %sa: tensor<8x2xf8E4M3FN>,
                      %x: tensor<3x32xf32>, %init: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %empty = tensor.empty() : tensor<3x32xf32>
  %sum = linalg.reduce {arith.addf} ins(%x : tensor<3x32xf32>) outs(%zeros : tensor<3xf32>) dimensions = [1]
  %centred = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%x, %sum : tensor<3x32xf32>, tensor<3xf32>) outs(%empty : tensor<3x32xf32>) {
  ^bb0(%value: f32, %mean: f32, %out: f32):
    %0 = arith.subf %value, %mean : f32
    linalg.yield %0 : f32
  } -> tensor<3x32xf32>
  %squares = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%centred : tensor<3x32xf32>) outs(%zeros : tensor<3xf32>) {
  ^bb0(%value: f32, %out: f32):
    %0 = arith.mulf %value, %value : f32
    %1 = arith.addf %out, %0 : f32
    linalg.yield %1 : f32
  } -> tensor<3xf32>
  %normed = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%centred, %squares : tensor<3x32xf32>, tensor<3xf32>) outs(%empty : tensor<3x32xf32>) {
  ^bb0(%value: f32, %scale: f32, %out: f32):
    %0 = arith.divf %value, %scale : f32
    linalg.yield %0 : f32
  } -> tensor<3x32xf32>
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<8x32xf4E2M1FN>, tensor<8x2xf8E4M3FN>)
      vector(%normed : tensor<3x32xf32>) outs(%init : tensor<3x8xf32>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}

// -----

#each = affine_map<(n, k) -> (n, k)>

// A bf16 sum must keep its order, and one for each column is not a vector's own.
// CHECK-LABEL: @kept
// CHECK:     %[[NARROW:.*]] = linalg.reduce
// CHECK:     %[[COLUMNS:.*]] = linalg.reduce
// CHECK-NOT: scf.parallel
// CHECK-DAG: tensor.extract %[[NARROW]]
// CHECK-DAG: tensor.extract %[[COLUMNS]]
func.func @kept(%a: tensor<8x32xf4E2M1FN>, %sa: tensor<8x2xf8E4M3FN>, %x: tensor<3x32xf32>,
                %z: tensor<3x32xbf16>, %init: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %rows = arith.constant dense<0.0> : tensor<3xbf16>
  %columns = arith.constant dense<0.0> : tensor<32xf32>
  %narrow = linalg.reduce {arith.addf} ins(%z : tensor<3x32xbf16>) outs(%rows : tensor<3xbf16>) dimensions = [1]
  %across = linalg.reduce {arith.addf} ins(%x : tensor<3x32xf32>) outs(%columns : tensor<32xf32>) dimensions = [0]
  %empty = tensor.empty() : tensor<3x32xf32>
  %h = linalg.generic {indexing_maps = [affine_map<(n, k) -> (n)>, affine_map<(n, k) -> (k)>, #each],
                       iterator_types = ["parallel", "parallel"]}
      ins(%narrow, %across : tensor<3xbf16>, tensor<32xf32>) outs(%empty : tensor<3x32xf32>) {
  ^bb0(%row: bf16, %column: f32, %out: f32):
    %0 = arith.extf %row : bf16 to f32
    %1 = arith.mulf %0, %column : f32
    linalg.yield %1 : f32
  } -> tensor<3x32xf32>
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<8x32xf4E2M1FN>, tensor<8x2xf8E4M3FN>)
      vector(%h : tensor<3x32xf32>) outs(%init : tensor<3x8xf32>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}
