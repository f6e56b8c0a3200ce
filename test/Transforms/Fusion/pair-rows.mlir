// RUN: fp4-opt %s --fp4-fuse-epilogues | FileCheck %s

!matrix = tensor<48x32xf4E2M1FN>
!scales = tensor<48x2xf8E4M3FN>

// The halves of three heads become two batched products with one epilogue.
// CHECK-LABEL: @halves
// CHECK: tensor.extract_slice %{{.*}}[0, 0, 0] [3, 8, 32] [1, 1, 1]
// CHECK: %[[LOW:.*]] = fp4.scaled_matvec {{.*}} vector(%[[X:.*]] : tensor<3x32xbf16>)
// CHECK: tensor.extract_slice %{{.*}}[0, 8, 0] [3, 8, 32] [1, 1, 1]
// CHECK: %[[HIGH:.*]] = fp4.scaled_matvec {{.*}} vector(%[[X]] :
// CHECK: linalg.generic {{.*}} ins(%[[LOW]], %[[HIGH]] :
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @halves(%a: !matrix, %sa: !scales, %x: tensor<32xbf16>) -> tensor<3x16xf32> {
  %zeros = arith.constant dense<0.0> : tensor<48xf32>
  %y = fp4.scaled_matvec matrix(%a, %sa : !matrix, !scales) vector(%x : tensor<32xbf16>)
      outs(%zeros : tensor<48xf32>) -> tensor<48xf32>
  %heads = tensor.expand_shape %y [[0, 1]] output_shape [3, 16] : tensor<48xf32> into tensor<3x16xf32>
  %low = tensor.extract_slice %heads[0, 0] [3, 8] [1, 1] : tensor<3x16xf32> to tensor<3x8xf32>
  %high = tensor.extract_slice %heads[0, 8] [3, 8] [1, 1] : tensor<3x16xf32> to tensor<3x8xf32>
  %swapped = tensor.concat dim(1) %high, %low : (tensor<3x8xf32>, tensor<3x8xf32>) -> tensor<3x16xf32>
  %r = arith.subf %heads, %swapped : tensor<3x16xf32>
  return %r : tensor<3x16xf32>
}

// Neighbours need no batches.
// CHECK-LABEL: @neighbours
// CHECK: tensor.extract_slice %arg0[0, 0] [24, 32] [2, 1]
// CHECK: %[[EVEN:.*]] = fp4.scaled_matvec {{.*}} vector(%arg2 :
// CHECK: tensor.extract_slice %arg0[1, 0] [24, 32] [2, 1]
// CHECK: %[[ODD:.*]] = fp4.scaled_matvec {{.*}} vector(%arg2 :
// CHECK: linalg.generic {{.*}} ins(%[[EVEN]], %[[ODD]] :
func.func @neighbours(%a: !matrix, %sa: !scales, %x: tensor<32xbf16>) -> tensor<24x2xf32> {
  %zeros = arith.constant dense<0.0> : tensor<48xf32>
  %y = fp4.scaled_matvec matrix(%a, %sa : !matrix, !scales) vector(%x : tensor<32xbf16>)
      outs(%zeros : tensor<48xf32>) -> tensor<48xf32>
  %pairs = tensor.expand_shape %y [[0, 1]] output_shape [24, 2] : tensor<48xf32> into tensor<24x2xf32>
  %even = tensor.extract_slice %pairs[0, 0] [24, 1] [1, 1] : tensor<24x2xf32> to tensor<24x1xf32>
  %odd = tensor.extract_slice %pairs[0, 1] [24, 1] [1, 1] : tensor<24x2xf32> to tensor<24x1xf32>
  %sum = arith.addf %even, %odd : tensor<24x1xf32>
  %difference = arith.subf %even, %odd : tensor<24x1xf32>
  %r = tensor.concat dim(1) %sum, %difference : (tensor<24x1xf32>, tensor<24x1xf32>) -> tensor<24x2xf32>
  return %r : tensor<24x2xf32>
}

// Rows that move by a quarter of a head have no partner, so the product stays whole.
// CHECK-LABEL: @shifted
// CHECK: fp4.scaled_matvec matrix(%arg0, %arg1 :
// CHECK-NOT: fp4.scaled_matvec
func.func @shifted(%a: !matrix, %sa: !scales, %x: tensor<32xbf16>) -> tensor<3x16xf32> {
  %zeros = arith.constant dense<0.0> : tensor<48xf32>
  %y = fp4.scaled_matvec matrix(%a, %sa : !matrix, !scales) vector(%x : tensor<32xbf16>)
      outs(%zeros : tensor<48xf32>) -> tensor<48xf32>
  %heads = tensor.expand_shape %y [[0, 1]] output_shape [3, 16] : tensor<48xf32> into tensor<3x16xf32>
  %low = tensor.extract_slice %heads[0, 0] [3, 4] [1, 1] : tensor<3x16xf32> to tensor<3x4xf32>
  %high = tensor.extract_slice %heads[0, 4] [3, 12] [1, 1] : tensor<3x16xf32> to tensor<3x12xf32>
  %r = tensor.concat dim(1) %high, %low : (tensor<3x12xf32>, tensor<3x4xf32>) -> tensor<3x16xf32>
  return %r : tensor<3x16xf32>
}
