// RUN: fp4-opt %s | fp4-opt | FileCheck %s
// RUN: fp4-opt %s --mlir-print-op-generic | fp4-opt | FileCheck %s
// RUN: fp4-opt %s --emit-bytecode | fp4-opt | FileCheck %s

// CHECK-LABEL: @single
// CHECK: fp4.scaled_matvec matrix(%arg0, %arg1 : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
// CHECK-SAME: vector(%arg2, %arg3 : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>)
// CHECK-SAME: outs(%arg4 : tensor<8xf32>) -> tensor<8xf32>
func.func @single(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf4E2M1FN>, %sx: tensor<4xf8E4M3FN>, %init: tensor<8xf32>) -> tensor<8xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x, %sx : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>)
      outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @several
// CHECK: vector(%arg2 : tensor<3x64xbf16>) outs(%arg3 : tensor<3x8xf32>)
func.func @several(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x2xf8E8M0FNU>,
    %x: tensor<3x64xbf16>, %init: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x2xf8E8M0FNU>)
      vector(%x : tensor<3x64xbf16>)
      outs(%init : tensor<3x8xf32>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}

// CHECK-LABEL: @batch
// CHECK: vector(%arg2 : tensor<?x?xf16>) outs(%arg3 : tensor<?x?xf32>)
func.func @batch(
    %a: tensor<?x?x?xf4E2M1FN>, %sa: tensor<?x?x?xf8E4M3FN>,
    %x: tensor<?x?xf16>, %init: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<?x?x?xf4E2M1FN>, tensor<?x?x?xf8E4M3FN>)
      vector(%x : tensor<?x?xf16>)
      outs(%init : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// CHECK-LABEL: @scheduled
// CHECK: schedule(#fp4.schedule<atom = <float_dot, lanes = 4 x 8>, vectors = 2, rows = 16, step_rows = 8, step_k = 256>)
func.func @scheduled(
    %a: tensor<2x8x64xf4E2M1FN>, %sa: tensor<2x8x4xf8E4M3FN>,
    %x: tensor<2x0x64xf32>, %init: tensor<2x0x8xf32>) -> tensor<2x0x8xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<2x8x64xf4E2M1FN>, tensor<2x8x4xf8E4M3FN>)
      vector(%x : tensor<2x0x64xf32>)
      outs(%init : tensor<2x0x8xf32>)
      schedule(#fp4.schedule<atom = <float_dot, lanes = 4 x 8>, rows = 16,
                             step_rows = 8, step_k = 256, vectors = 2, prefetch = 0>) -> tensor<2x0x8xf32>
  return %y : tensor<2x0x8xf32>
}
