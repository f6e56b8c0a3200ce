// RUN: fp4-opt %s --fp4-expand-reductions | FileCheck %s

// Each output starts from its own element of `outs`.
// CHECK-LABEL: @sum_of_columns
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel"]}
// CHECK:   %[[COLUMN:.*]] = linalg.index 0
// CHECK:   %[[START:.*]] = tensor.extract %arg1[%[[COLUMN]]]
// CHECK:   scf.for %[[ROW:.*]] = {{.*}} iter_args(%{{.*}} = %[[START]])
// CHECK:     tensor.extract %arg0[%[[ROW]], %[[COLUMN]]]
// CHECK:     arith.addf
func.func @sum_of_columns(%x: tensor<?x4xf32>, %init: tensor<4xf32>) -> tensor<4xf32>
    attributes {fp4.owned} {
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<?x4xf32>) outs(%init : tensor<4xf32>)
      dimensions = [0]
  return %sums : tensor<4xf32>
}

// CHECK-LABEL: @of_a_host_compiler
// CHECK-NEXT: linalg.reduce
func.func @of_a_host_compiler(%x: tensor<8x4xf32>, %init: tensor<4xf32>) -> tensor<4xf32> {
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<8x4xf32>) outs(%init : tensor<4xf32>)
      dimensions = [0]
  return %sums : tensor<4xf32>
}
