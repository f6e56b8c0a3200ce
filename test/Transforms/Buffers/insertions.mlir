// RUN: fp4-opt %s --fp4-bufferize | FileCheck %s

#each = affine_map<(i) -> (i)>

// The cache is copied only if the result is another buffer, and the op that
// computes the row writes it there.
// CHECK-LABEL: @cache
// CHECK-NOT: memref.alloc
// CHECK:     %[[DIFFER:.*]] = arith.cmpi ne
// CHECK:     scf.if %[[DIFFER]] {
// CHECK:       linalg.copy ins(%arg1 {{.*}} outs(%arg3
// CHECK:     %[[ROW:.*]] = memref.subview %arg3[%arg2, 0] [1, 8]
// CHECK:     linalg.generic {{.*}} outs(%[[ROW]]
// CHECK-NOT: linalg.copy
func.func @cache(%x: tensor<8xf32>, %cache: tensor<64x8xf32>, %at: index) -> tensor<64x8xf32>
    attributes {fp4.owned} {
  %empty = tensor.empty() : tensor<8xf32>
  %row = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%x : tensor<8xf32>) outs(%empty : tensor<8xf32>) {
  ^bb0(%value: f32, %out: f32):
    %0 = arith.negf %value : f32
    linalg.yield %0 : f32
  } -> tensor<8xf32>
  %new = tensor.insert_slice %row into %cache[%at, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<64x8xf32>
  return %new : tensor<64x8xf32>
}

// CHECK-LABEL: @old_elements
// CHECK: fp4.check_size "the number of results in the memory of argument 0,
func.func @old_elements(%cache: tensor<64xf32>) -> tensor<64xf32> attributes {fp4.owned} {
  %old = tensor.extract_slice %cache[0] [8] [1] : tensor<64xf32> to tensor<8xf32>
  %new = tensor.insert_slice %old into %cache[4] [8] [1] : tensor<8xf32> into tensor<64xf32>
  return %new : tensor<64xf32>
}
