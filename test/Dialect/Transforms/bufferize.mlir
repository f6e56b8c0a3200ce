// A host compiler bufferizes the ops with upstream's pass.
// RUN: fp4-opt %s --one-shot-bufferize=bufferize-function-boundaries --split-input-file \
// RUN:   --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @from_bytes
// CHECK-NEXT: %[[A:.*]] = fp4.from_bytes %arg0 : memref<8x32xi8
// CHECK-NEXT: fp4.scaled_matvec matrix(%[[A]], %arg1 {{.*}} outs(%arg3 : memref<8xf32
// CHECK-NEXT: return %arg3
func.func @from_bytes(
    %bytes: tensor<8x32xi8>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %init: tensor<8xf32>) -> tensor<8xf32> {
  %a = fp4.from_bytes %bytes : tensor<8x32xi8> to tensor<8x64xf4E2M1FN>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>)
      outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @foreign(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %init: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+2 {{expected operand 0 to come from 'fp4.from_bytes'}}
  // expected-error @+1 {{failed to bufferize op}}
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>)
      outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
