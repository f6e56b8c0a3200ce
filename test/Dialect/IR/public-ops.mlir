// RUN: fp4-opt %s | fp4-opt --mlir-print-local-scope | FileCheck %s
// RUN: fp4-opt %s --mlir-print-op-generic | fp4-opt --mlir-print-local-scope | FileCheck %s
// RUN: fp4-opt %s --emit-bytecode | fp4-opt --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @options
func.func @options(%a: tensor<4x8x64xf4E2M1FN>, %sa: tensor<4x8x4xf8E4M3FN>, %x: tensor<2x64xf16>,
    %ids: tensor<2xi64>, %y: tensor<2x8xf32>) {
  // CHECK: fp4.scaled_matvec matrix(%arg0, %arg1 : {{.*}}) vector(%arg2 : {{.*}}) experts(%arg3
  // CHECK-SAME: : {{.*}}) outs(%arg4 : {{.*}}) {batch_invariant, constant_matrix} -> tensor<2x8xf32>
  fp4.scaled_matvec matrix(%a, %sa : tensor<4x8x64xf4E2M1FN>, tensor<4x8x4xf8E4M3FN>)
      vector(%x : tensor<2x64xf16>) experts(%ids : tensor<2xi64>) outs(%y : tensor<2x8xf32>)
      {batch_invariant, constant_matrix} -> tensor<2x8xf32>
  return
}

// CHECK-LABEL: @buffers
func.func @buffers(%bytes: memref<8x32xi8>, %sa: memref<8x4xf8E4M3FN>, %x: memref<64xf16>,
    %y: memref<8xf32>) {
  // CHECK: fp4.from_bytes %arg0 :
  %a = fp4.from_bytes %bytes : memref<8x32xi8> to memref<8x64xf4E2M1FN>
  // CHECK: fp4.scaled_matvec matrix(%{{.*}}, %arg1 : {{.*}}) vector(%arg2 : {{.*}}) outs(%arg3
  // CHECK-SAME: : {{.*}})
  fp4.scaled_matvec matrix(%a, %sa : memref<8x64xf4E2M1FN>, memref<8x4xf8E4M3FN>)
      vector(%x : memref<64xf16>) outs(%y : memref<8xf32>)
  return
}

// CHECK-LABEL: @formats
func.func @formats(%x: tensor<64xbf16>, %g: f32, %codes: tensor<64xf4E2M1FN>,
    %scales: tensor<4xf8E4M3FN>) {
  // CHECK: fp4.quantize %arg0 rule(rceil) :
  fp4.quantize %x rule(rceil) : tensor<64xbf16> to tensor<64xf4E2M1FN>, tensor<2xf8E8M0FNU>
  // CHECK: fp4.quantize %arg0 global_scale(%arg1) :
  fp4.quantize %x global_scale(%g) : tensor<64xbf16> to tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>
  // CHECK: fp4.dequantize %arg2, %arg3 :
  fp4.dequantize %codes, %scales : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN> to tensor<64xf32>
  // CHECK: fp4.to_bytes %arg2 :
  fp4.to_bytes %codes : tensor<64xf4E2M1FN> to tensor<32xi8>
  return
}

// CHECK-LABEL: @layouts
func.func @layouts(%storage: tensor<?xf8E8M0FNU>, %rows: index, %codes: tensor<16x64xf4E2M1FN>) {
  // CHECK: fp4.unswizzle %arg0[%arg1] layout(aiter_scales) :
  fp4.unswizzle %storage[%rows] layout(aiter_scales) : tensor<?xf8E8M0FNU> to tensor<?x8xf8E8M0FNU>
  // CHECK: fp4.unswizzle %arg0[%arg1] layout(blocked_128x4) :
  fp4.unswizzle %storage[%rows] layout(blocked_128x4) : tensor<?xf8E8M0FNU> to tensor<?x8xf8E8M0FNU>
  // CHECK: fp4.swizzle %arg2 layout(aiter_codes) :
  fp4.swizzle %codes layout(aiter_codes) : tensor<16x64xf4E2M1FN> to tensor<1024xf4E2M1FN>
  return
}
