// RUN: fp4-opt %s --fp4-decompose --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @scaled
// CHECK: tensor.expand_shape %arg0 {{.*}} into tensor<8x4x16xf4E2M1FN>
// CHECK: tensor.expand_shape %arg2 {{.*}} into tensor<4x16xf4E2M1FN>
// CHECK: linalg.generic
// CHECK-SAME: -> (d0, d1, d2)>, {{.*}} -> (d0, d1)>, {{.*}} -> (d1, d2)>, {{.*}} -> (d1)>, {{.*}} -> (d0)>
// CHECK-SAME: ["parallel", "reduction", "reduction"]
// CHECK-COUNT-3: arith.mulf
// CHECK-NEXT: arith.addf
func.func @scaled(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf4E2M1FN>, %sx: tensor<4xf8E4M3FN>, %init: tensor<8xf32>) -> tensor<8xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x, %sx : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>)
      outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @dynamic
// CHECK: tensor.expand_shape %arg0 {{.*}} into tensor<?x?x?x32xf4E2M1FN>
// CHECK: ["parallel", "parallel", "parallel", "reduction", "reduction"]
// CHECK-COUNT-2: arith.mulf
// CHECK-NEXT: arith.addf
func.func @dynamic(
    %a: tensor<?x?x?xf4E2M1FN>, %sa: tensor<?x?x?xf8E8M0FNU>,
    %x: tensor<?x?x?xf32>, %init: tensor<?x?x?xf32>) -> tensor<?x?x?xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<?x?x?xf4E2M1FN>, tensor<?x?x?xf8E8M0FNU>)
      vector(%x : tensor<?x?x?xf32>)
      outs(%init : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
  return %y : tensor<?x?x?xf32>
}

// CHECK-LABEL: @formats
// CHECK-NOT: fp4.
// CHECK: return
func.func @formats(%x: tensor<?x?xbf16>) -> tensor<?x?xf32> {
  %q, %s = fp4.quantize %x : tensor<?x?xbf16> to tensor<?x?xf4E2M1FN>, tensor<?x?xf8E8M0FNU>
  %y = fp4.dequantize %q, %s : tensor<?x?xf4E2M1FN>, tensor<?x?xf8E8M0FNU> to tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// CHECK-LABEL: @experts
// CHECK: linalg.generic {{.*}} tensor<2x64x16xbf16>, tensor<2xi32>)
// CHECK: tensor.extract {{.*}} : tensor<8x64x64x16xf4E2M1FN>
// CHECK: tensor.extract {{.*}} : tensor<8x64x64xf8E4M3FN>
func.func @experts(
    %a: tensor<8x64x1024xf4E2M1FN>, %sa: tensor<8x64x64xf8E4M3FN>,
    %x: tensor<2x1024xbf16>, %ids: tensor<2xi32>, %init: tensor<2x64xf32>) -> tensor<2x64xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64x1024xf4E2M1FN>, tensor<8x64x64xf8E4M3FN>)
      vector(%x : tensor<2x1024xbf16>)
      experts(%ids : tensor<2xi32>) outs(%init : tensor<2x64xf32>) -> tensor<2x64xf32>
  return %y : tensor<2x64xf32>
}
