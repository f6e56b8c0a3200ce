// RUN: fp4-opt %s --fp4-select-schedule="target=sm_90a ranges" | FileCheck %s
// RUN: fp4-opt %s --fp4-copy-for-one-vector --fp4-select-schedule=target=sm_90a \
// RUN:   | FileCheck %s --check-prefix=WHOLE --implicit-check-not=fp4.variant

!codes = tensor<4096x4096xf4E2M1FN>
!scales = tensor<4096x256xf8E4M3FN>
!sums = tensor<?x4096xf32>

// The function itself serves the largest N.
// CHECK-LABEL: func.func @dynamic
// CHECK: %[[N:.*]] = tensor.dim %arg2, %c0
// CHECK: fp4.variant @[[ONE:.*]] if %[[N]] at_most 1{{$}}
// CHECK: fp4.variant @[[FEW:.*]] if %[[N]] at_most {{16|32}}{{$}}
// CHECK: fp4.scaled_matvec {{.*}} = <wgmma,
// WHOLE: fp4.scaled_matvec {{.*}} = <mma,
func.func @dynamic(%a: !codes, %sa: !scales, %x: tensor<?x4096xbf16>, %init: !sums) -> !sums {
  %y = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<?x4096xbf16>)
      outs(%init : !sums) -> !sums
  return %y : !sums
}

// CHECK-LABEL: func.func @scheduled
// CHECK-NEXT: fp4.scaled_matvec
func.func @scheduled(%a: !codes, %sa: !scales, %x: tensor<?x4096xbf16>, %init: !sums) -> !sums {
  %y = fp4.scaled_matvec matrix(%a, %sa : !codes, !scales) vector(%x : tensor<?x4096xbf16>)
      outs(%init : !sums)
      schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
                             step_k = 128>) -> !sums
  return %y : !sums
}

// CHECK: func.func private @[[ONE]](
// CHECK-NEXT: fp4.scaled_matvec {{.*}} = <mma_dot,
// CHECK: func.func private @[[FEW]](
// CHECK-NEXT: fp4.scaled_matvec {{.*}} = <mma,
