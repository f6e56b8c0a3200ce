// RUN: fp4-opt %s --fp4-pipeline="target=gfx950 runtime=false" --gpu-module-to-binary=format=isa \
// RUN:   | FileCheck %s
// CHECK: gpu.binary @kernels {{.*}}#rocdl.target<O = 3, chip = "gfx950"{{.*}}v_mfma

// RUN: fp4-opt %s --fp4-pipeline="target=sm_100a runtime=false" --gpu-module-to-binary=format=isa \
// RUN:   | FileCheck %s --check-prefix=PTX
// PTX: gpu.binary @kernels {{.*}}cvt.rn.f16x2.e2m1x2

// RUN: not fp4-opt %s --fp4-pipeline="target=sm_90 target=sm_80" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TWICE
// TWICE: expected the option 'target' once, found it repeated
func.func @f(%a: tensor<64x1024xf4E2M1FN>, %sa: tensor<64x32xf8E8M0FNU>,
             %x: tensor<8x1024xf4E2M1FN>, %sx: tensor<8x32xf8E8M0FNU>,
             %init: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<64x1024xf4E2M1FN>, tensor<64x32xf8E8M0FNU>)
      vector(%x, %sx : tensor<8x1024xf4E2M1FN>, tensor<8x32xf8E8M0FNU>)
      outs(%init : tensor<8x64xf32>) -> tensor<8x64xf32>
  return %y : tensor<8x64xf32>
}
