// RUN: fp4-opt %s --fp4-partition --allow-unregistered-dialect --split-input-file \
// RUN:   --verify-diagnostics | FileCheck %s

// Epilogues go with their product. An op of the host's ends the run, and each
// function gets its own view of the bytes.
// CHECK-LABEL: func.func @layers
// CHECK-NEXT: %[[H:.*]] = call @layers_products(%arg0, %arg1, %arg2)
// CHECK-NEXT: %[[N:.*]] = "host.norm"(%[[H]])
// CHECK-NEXT: %[[Y:.*]] = call @layers_products_0(%arg0, %arg1, %[[N]])
// CHECK-NEXT: return %[[Y]]
// CHECK: func.func private @layers_products({{.*}} attributes {fp4.called, fp4.owned}
// CHECK: fp4.from_bytes
// CHECK: fp4.scaled_matvec
// CHECK-NEXT: math.tanh
// CHECK: func.func private @layers_products_0
// CHECK: fp4.quantize
// CHECK: fp4.scaled_matvec
func.func @layers(%bytes: tensor<64x32xi8>, %s: tensor<64x4xf8E4M3FN>, %x: tensor<64xf32>)
    -> tensor<64xf32> {
  %zero = arith.constant dense<0.0> : tensor<64xf32>
  %w = fp4.from_bytes %bytes : tensor<64x32xi8> to tensor<64x64xf4E2M1FN>
  %0 = fp4.scaled_matvec matrix(%w, %s : tensor<64x64xf4E2M1FN>, tensor<64x4xf8E4M3FN>)
      vector(%x : tensor<64xf32>) outs(%zero : tensor<64xf32>) -> tensor<64xf32>
  %1 = math.tanh %0 : tensor<64xf32>
  %2 = "host.norm"(%1) : (tensor<64xf32>) -> tensor<64xf32>
  %q, %sq = fp4.quantize %2 : tensor<64xf32> to tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>
  %3 = fp4.scaled_matvec matrix(%w, %s : tensor<64x64xf4E2M1FN>, tensor<64x4xf8E4M3FN>)
      vector(%q, %sq : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>)
      outs(%zero : tensor<64xf32>) -> tensor<64xf32>
  return %3 : tensor<64xf32>
}

// -----

// A function of ours that the host calls is an entry too.
// CHECK: fp4.signatures = {product = (tensor<8x64xf4E2M1FN>,
// CHECK: func.func @product({{.*}} attributes {fp4.owned}
// CHECK: func.func @main
// CHECK-NEXT: call @main_products(%arg0, %arg1, %arg2, %arg3)
func.func @product(%w: tensor<8x64xf4E2M1FN>, %s: tensor<8x4xf8E4M3FN>, %x: tensor<64xf16>,
                   %init: tensor<8xf32>) -> tensor<8xf32> {
  %y = fp4.scaled_matvec matrix(%w, %s : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
func.func @main(%bytes: tensor<8x32xi8>, %s: tensor<8x4xf8E4M3FN>, %x: tensor<64xf16>,
                %init: tensor<8xf32>) {
  %w = fp4.from_bytes %bytes : tensor<8x32xi8> to tensor<8x64xf4E2M1FN>
  %y = call @product(%w, %s, %x, %init) : (tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>,
                                           tensor<64xf16>, tensor<8xf32>) -> tensor<8xf32>
  "host.print"(%y) : (tensor<8xf32>) -> ()
  return
}

// -----

// expected-error @+1 {{found 'memref<8x64xf4E2M1FN>', whose packing is unknown}}
func.func @foreign_memref(%w: memref<8x64xf4E2M1FN>, %s: memref<8x4xf8E4M3FN>,
                          %x: memref<64xf16>, %y: memref<8xf32>) {
  fp4.scaled_matvec matrix(%w, %s : memref<8x64xf4E2M1FN>, memref<8x4xf8E4M3FN>)
      vector(%x : memref<64xf16>) outs(%y : memref<8xf32>)
  return
}

// -----

func.func @foreign_tensor(%s: tensor<4xf8E4M3FN>) -> tensor<64xf32> {
  // expected-error @+1 {{expected the host's FP4 data as bytes given to 'fp4.from_bytes'}}
  %w = "host.load"() : () -> tensor<64xf4E2M1FN>
  %y = fp4.dequantize %w, %s : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN> to tensor<64xf32>
  return %y : tensor<64xf32>
}

// -----

func.func @escapes(%bytes: tensor<32xi8>) {
  // expected-error @+1 {{expected only fp4 ops to use it, found the host's}}
  %w = fp4.from_bytes %bytes : tensor<32xi8> to tensor<64xf4E2M1FN>
  // expected-note @+1 {{used by 'host.save'}}
  "host.save"(%w) : (tensor<64xf4E2M1FN>) -> ()
  return
}

// -----

// The sum is no result, though the host uses its size.
// CHECK-LABEL: func.func @size
// CHECK: %[[M:.*]] = tensor.dim %arg3
// CHECK: %[[Y:.*]] = call @size_products({{.*}}) -> tensor<?xf16>
// CHECK: return %[[Y]], %[[M]]
func.func @size(%bytes: tensor<?x32xi8>, %s: tensor<?x4xf8E4M3FN>, %x: tensor<64xf16>,
                %init: tensor<?xf32>) -> (tensor<?xf16>, index) {
  %w = fp4.from_bytes %bytes : tensor<?x32xi8> to tensor<?x64xf4E2M1FN>
  %sum = fp4.scaled_matvec matrix(%w, %s : tensor<?x64xf4E2M1FN>, tensor<?x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%init : tensor<?xf32>) -> tensor<?xf32>
  %c0 = arith.constant 0 : index
  %m = tensor.dim %sum, %c0 : tensor<?xf32>
  %y = arith.truncf %sum : tensor<?xf32> to tensor<?xf16>
  return %y, %m : tensor<?xf16>, index
}
