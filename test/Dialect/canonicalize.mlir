// RUN: fp4-opt %s --resolve-ranked-shaped-type-result-dims --canonicalize | FileCheck %s

// CHECK-LABEL: @empty_k
// CHECK-NEXT: return %arg3
func.func @empty_k(
    %a: tensor<8x0xf4E2M1FN>, %sa: tensor<8x0xf8E4M3FN>,
    %x: tensor<0xf16>, %init: tensor<8xf32>) -> tensor<8xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x0xf4E2M1FN>, tensor<8x0xf8E4M3FN>)
      vector(%x : tensor<0xf16>)
      outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @result_size
// CHECK-NOT: fp4.scaled_matvec
// CHECK: tensor.dim %arg3
func.func @result_size(
    %a: tensor<?x64xf4E2M1FN>, %sa: tensor<?x4xf8E4M3FN>,
    %x: tensor<64xf16>, %init: tensor<?xf32>) -> index {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<?x64xf4E2M1FN>, tensor<?x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>)
      outs(%init : tensor<?xf32>) -> tensor<?xf32>
  %c0 = arith.constant 0 : index
  %m = tensor.dim %y, %c0 : tensor<?xf32>
  return %m : index
}
