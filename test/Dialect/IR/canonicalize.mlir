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

// An extent that one operand states reaches the others and the result.
// CHECK-LABEL: @static_shapes
// CHECK: %[[Y:.*]] = fp4.scaled_matvec matrix(%arg0, %{{.*}} : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
// CHECK-SAME: tensor<?x64xf16>) outs(%{{.*}} : tensor<?x8xf32>) -> tensor<?x8xf32>
// CHECK: tensor.cast %[[Y]] : tensor<?x8xf32> to tensor<?x?xf32>
func.func @static_shapes(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<?x?xf8E4M3FN>,
                         %x: tensor<?x?xf16>, %init: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = tensor.cast %a : tensor<8x64xf4E2M1FN> to tensor<?x?xf4E2M1FN>
  %y = fp4.scaled_matvec matrix(%0, %sa : tensor<?x?xf4E2M1FN>, tensor<?x?xf8E4M3FN>)
      vector(%x : tensor<?x?xf16>) outs(%init : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// CHECK-LABEL: @through_formats
// CHECK-NEXT: %[[Q:.*]], %[[S:.*]] = fp4.quantize %arg0 : tensor<2x64xf16> to tensor<2x64xf4E2M1FN>, tensor<2x2xf8E8M0FNU>
// CHECK-NEXT: %[[SW:.*]] = fp4.swizzle %[[S]] {{.*}} to tensor<512xf8E8M0FNU>
// CHECK-NEXT: %[[UN:.*]] = fp4.unswizzle %[[SW]] layout{{.*}} to tensor<2x2xf8E8M0FNU>
// CHECK-NEXT: %[[Y:.*]] = fp4.dequantize %[[Q]], %[[UN]] {{.*}} to tensor<2x64xf32>
// CHECK-NEXT: tensor.cast %[[Y]]
func.func @through_formats(%x: tensor<2x64xf16>) -> tensor<?x?xf32> {
  %c2 = arith.constant 2 : index
  %0 = tensor.cast %x : tensor<2x64xf16> to tensor<?x?xf16>
  %q, %s = fp4.quantize %0 : tensor<?x?xf16> to tensor<?x?xf4E2M1FN>, tensor<?x?xf8E8M0FNU>
  %1 = fp4.to_bytes %q : tensor<?x?xf4E2M1FN> to tensor<?x?xi8>
  %2 = fp4.from_bytes %1 : tensor<?x?xi8> to tensor<?x?xf4E2M1FN>
  %3 = fp4.swizzle %s layout(blocked_128x4) : tensor<?x?xf8E8M0FNU> to tensor<?xf8E8M0FNU>
  %4 = fp4.unswizzle %3[%c2, %c2] layout(blocked_128x4)
      : tensor<?xf8E8M0FNU> to tensor<?x?xf8E8M0FNU>
  %y = fp4.dequantize %2, %4 : tensor<?x?xf4E2M1FN>, tensor<?x?xf8E8M0FNU> to tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// A static type would be invalid, so the run-time check has to report this.
// CHECK-LABEL: @partial_block
// CHECK: fp4.quantize {{.*}} tensor<?xf16>
func.func @partial_block(%x: tensor<40xf16>) -> tensor<?xf4E2M1FN> {
  %0 = tensor.cast %x : tensor<40xf16> to tensor<?xf16>
  %q, %s = fp4.quantize %0 : tensor<?xf16> to tensor<?xf4E2M1FN>, tensor<?xf8E8M0FNU>
  return %q : tensor<?xf4E2M1FN>
}

// CHECK-LABEL: @memref_cast
// CHECK-NOT: memref.cast
// CHECK: vector(%arg2 : memref<64xf16>)
func.func @memref_cast(%bytes: memref<8x32xi8>, %sa: memref<8x4xf8E4M3FN>, %x: memref<64xf16>,
                       %y: memref<8xf32>) {
  %a = fp4.from_bytes %bytes : memref<8x32xi8> to memref<8x64xf4E2M1FN>
  %0 = memref.cast %x : memref<64xf16> to memref<?xf16>
  fp4.scaled_matvec matrix(%a, %sa : memref<8x64xf4E2M1FN>, memref<8x4xf8E4M3FN>)
      vector(%0 : memref<?xf16>) outs(%y : memref<8xf32>)
  return
}
