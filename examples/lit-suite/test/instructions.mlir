// Blackwell converts FP4 in hardware, and multiplies pairs of f16.
// RUN: fp4-opt %s --fp4-pipeline=target=sm_100a | FileCheck %s
// CHECK: nvvm.convert.f4x2.to.f16x2
// CHECK: llvm.intr.fma{{.*}}vector<2xf16>

// RUN: fp4-compile %s --target=sm_100a | FileCheck %s --check-prefix=PTX
// PTX: cvt.rn.f16x2.e2m1x2
// PTX: fma.rn.f16x2
func.func @f(%w: tensor<4096x4096xf4E2M1FN>, %s: tensor<4096x256xf8E4M3FN>,
             %x: tensor<4096xf4E2M1FN>, %sx: tensor<256xf8E4M3FN>,
             %init: tensor<4096xf32>) -> tensor<4096xf32> {
  %y = fp4.scaled_matvec matrix(%w, %s : tensor<4096x4096xf4E2M1FN>, tensor<4096x256xf8E4M3FN>)
      vector(%x, %sx : tensor<4096xf4E2M1FN>, tensor<256xf8E4M3FN>)
      outs(%init : tensor<4096xf32>) -> tensor<4096xf32>
  return %y : tensor<4096xf32>
}
