// RUN: fp4-opt %s --fp4-gather-experts --split-input-file --verify-diagnostics | FileCheck %s

!codes = tensor<8x64x1024xf4E2M1FN>
!scales = tensor<8x64x64xf8E4M3FN>
!sums = tensor<1x64xf32>

// The function stands for one workgroup.
// CHECK: tensor.extract %arg3
// CHECK: %[[EXISTS:.*]] = arith.cmpi ult
// CHECK: %[[EXPERT:.*]] = arith.select %[[EXISTS]]
// CHECK: fp4.needs matrix if %[[EXISTS]]{{$}}
// CHECK: tensor.extract_slice %arg0[%[[EXPERT]], 0, 0]
// CHECK: tensor.extract_slice %arg1[%[[EXPERT]], 0, 0]
// CHECK-NOT: experts(
// CHECK: linalg.generic
// CHECK:   arith.select %[[EXISTS]]
func.func @f(%a: !codes, %sa: !scales, %x: tensor<1x1024xbf16>, %id: tensor<1xi32>, %out: !sums)
    -> !sums {
  %zeros = arith.constant dense<0.0> : !sums
  %sums = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<1x1024xbf16>)
      experts(%id : tensor<1xi32>) outs(%zeros : !sums)
      schedule(#fp4.schedule<atom = <mma_dot, lanes = 1 x 32>, rows = 64, step_rows = 2,
                             step_k = 1024>) -> !sums
  %y = linalg.copy ins(%sums : !sums) outs(%out : !sums) -> !sums
  return %y : !sums
}

// -----

!codes = tensor<8x64x1024xf4E2M1FN>
!scales = tensor<8x64x64xf8E4M3FN>
!sums = tensor<2x64xf32>

func.func @not_tiled(%a: !codes, %sa: !scales, %x: tensor<2x1024xbf16>, %ids: tensor<2xi32>,
                     %init: !sums) -> !sums {
  // expected-error @+1 {{expected one expert, found 'tensor<2xi32>'; run --fp4-tile-workgroups first}}
  %y = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<2x1024xbf16>)
      experts(%ids : tensor<2xi32>) outs(%init : !sums) -> !sums
  return %y : !sums
}
