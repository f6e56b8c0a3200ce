// RUN: fp4-opt %s --fp4-fuse-epilogues | FileCheck %s

// CHECK-LABEL: @chain
// CHECK: %[[ZEROS:.*]] = linalg.fill
// CHECK: %[[SUM:.*]] = fp4.scaled_matvec {{.*}} outs(%[[ZEROS]]
// CHECK: linalg.generic {{.*}} ins(%[[SUM]], %arg3 :
// CHECK: arith.addf
// CHECK-NEXT: math.tanh
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.truncf
// CHECK-NOT: linalg.generic
func.func @chain(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %init: tensor<8xf32>) -> tensor<8xf16> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>)
      outs(%init : tensor<8xf32>) -> tensor<8xf32>
  %t = math.tanh %y : tensor<8xf32>
  %m = arith.mulf %y, %t : tensor<8xf32>
  %z = arith.truncf %m : tensor<8xf32> to tensor<8xf16>
  return %z : tensor<8xf16>
}

// CHECK-LABEL: @no_consumer
// CHECK: %[[SUM:.*]] = fp4.scaled_matvec
// CHECK: %[[STORED:.*]] = linalg.copy ins(%[[SUM]] :
// CHECK: return %[[STORED]]
func.func @no_consumer(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>) -> tensor<8xf32> {
  %init = arith.constant dense<0.0> : tensor<8xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>)
      outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
