// RUN: fp4-opt %s --fp4-prepare-vectors --mlir-print-local-scope | FileCheck %s

#wgmma = #fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 16, rows = 64, row_subgroups = 4,
                       step_rows = 16, step_k = 256, epilogue_in_registers = true,
                       share_vectors = true>
#mma = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
                     step_k = 128>
!codes = tensor<64x320xf4E2M1FN>
!nvfp4 = tensor<64x20xf8E4M3FN>
!mxfp4 = tensor<64x10xf8E8M0FNU>

// K is padded to two steps of 256, and N to two tiles of 16. Products of the same vectors share
// the image.
// CHECK-LABEL: @padded
// CHECK: %[[IMAGE:.*]] = fp4.prepare_vectors %arg2 {{.*}} -> tensor<4x1x4x1024xf16>
// CHECK-NEXT: %[[X:.*]] = fp4.view_image %[[IMAGE]] {{.*}} to tensor<20x320xf16>
// CHECK-NEXT: fp4.scaled_matvec {{.*}} vector(%[[X]] : {{.*}} {constant_matrix}
// CHECK-NEXT: fp4.scaled_matvec {{.*}} vector(%[[X]] :
func.func @padded(%a: !codes, %sa: !nvfp4, %x: tensor<20x320xf16>, %init: tensor<20x64xf32>)
    -> tensor<20x64xf32> {
  %y = fp4.scaled_matvec matrix(%a, %sa : !codes, !nvfp4) vector(%x : tensor<20x320xf16>)
      outs(%init : tensor<20x64xf32>) schedule(#wgmma) -> tensor<20x64xf32>
  %z = fp4.scaled_matvec matrix(%a, %sa : !codes, !nvfp4) vector(%x : tensor<20x320xf16>)
      outs(%y : tensor<20x64xf32>) schedule(#wgmma) -> tensor<20x64xf32>
  return %z : tensor<20x64xf32>
}

// MXFP4's scales need the range of bf16, so an f16 vector becomes two pieces.
// CHECK-LABEL: @pieces
// CHECK: %[[N:.*]] = tensor.dim %arg2
// CHECK: affine.apply affine_map<()[s0] -> ((s0 ceildiv 16) * 2)>()[%[[N]]]
// CHECK: fp4.view_image %{{.*}}[%[[N]]] : tensor<4x2x?x1024xbf16> to tensor<?x320xbf16>
func.func @pieces(%a: !codes, %sa: !mxfp4, %x: tensor<?x320xf16>, %init: tensor<?x64xf32>)
    -> tensor<?x64xf32> {
  %y = fp4.scaled_matvec matrix(%a, %sa : !codes, !mxfp4) vector(%x : tensor<?x320xf16>)
      outs(%init : tensor<?x64xf32>) schedule(#wgmma) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// CHECK-LABEL: @dequantized
// CHECK: %[[BYTES:.*]] = fp4.to_bytes %arg0
// CHECK: fp4.prepare_vectors %[[BYTES]], %arg1
// CHECK: vector(%{{[0-9]+}} : tensor<64x320xbf16>)
func.func @dequantized(%a: !codes, %sa: !nvfp4, %init: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = fp4.scaled_matvec matrix(%a, %sa : !codes, !nvfp4) vector(%a, %sa : !codes, !nvfp4)
      outs(%init : tensor<64x64xf32>) schedule(#wgmma) -> tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}

// CHECK-LABEL: @vectors_in_registers
// CHECK-NEXT: fp4.scaled_matvec {{.*}} vector(%arg2 :
func.func @vectors_in_registers(%a: !codes, %sa: !nvfp4, %x: tensor<320xf16>, %init: tensor<64xf32>)
    -> tensor<64xf32> {
  %y = fp4.scaled_matvec matrix(%a, %sa : !codes, !nvfp4) vector(%x : tensor<320xf16>)
      outs(%init : tensor<64xf32>) schedule(#mma) -> tensor<64xf32>
  return %y : tensor<64xf32>
}
