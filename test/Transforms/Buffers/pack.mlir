// RUN: fp4-opt %s --fp4-pack --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: @read(%arg0: tensor<8x32xi8>)
// CHECK: %[[SLICE:.*]] = tensor.extract_slice %arg0[2, 8] [4, 16]
// CHECK: %[[BYTES:.*]] = vector.transfer_read %[[SLICE]]{{.*}} vector<4x16xi8>
// CHECK: vector.bitcast %[[BYTES]] : vector<4x16xi8> to vector<4x32xf4E2M1FN>
func.func @read(%a: tensor<8x64xf4E2M1FN>) -> vector<4x32xf4E2M1FN> attributes {fp4.owned} {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f4E2M1FN
  %s = tensor.extract_slice %a[2, 16][4, 32][1, 1] : tensor<8x64xf4E2M1FN> to tensor<4x32xf4E2M1FN>
  %v = vector.transfer_read %s[%c0, %c0], %zero : tensor<4x32xf4E2M1FN>, vector<4x32xf4E2M1FN>
  return %v : vector<4x32xf4E2M1FN>
}

// Codes 1, 2 and 15, 0: the first of each pair is the low nibble.
// CHECK-LABEL: @constant
// CHECK: arith.constant dense<[33, 15]> : tensor<2xi8>
func.func @constant() -> tensor<4xf4E2M1FN> attributes {fp4.owned} {
  %0 = arith.constant dense<[0.5, 1.0, -6.0, 0.0]> : tensor<4xf4E2M1FN>
  return %0 : tensor<4xf4E2M1FN>
}

// -----

func.func @odd_offset(%a: tensor<64xf4E2M1FN>) -> tensor<32xf4E2M1FN> attributes {fp4.owned} {
  // expected-error @+1 {{expected whole bytes of FP4}}
  %s = tensor.extract_slice %a[1][32][1] : tensor<64xf4E2M1FN> to tensor<32xf4E2M1FN>
  return %s : tensor<32xf4E2M1FN>
}
