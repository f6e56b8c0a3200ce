// RUN: fp4-opt %s --fp4-kernel-pipeline=target=sm_90 | FileCheck %s --check-prefix=CLAMPS
// RUN: fp4-opt %s --fp4-kernel-pipeline=target=gfx942 | FileCheck %s --check-prefix=MASKS
// RUN: fp4-opt %s --fp4-kernel-pipeline=target=gfx1250 | FileCheck %s --check-prefix=MASKS

// A ring repeats the last vector only where a mask would cost instructions.
// CLAMPS: arith.minui %{{.*}}, %c299
// MASKS-NOT: arith.minui %{{.*}}, %c299
// MASKS: fp4.load_to_shared
// MASKS-NOT: arith.minui %{{.*}}, %c299
func.func @f(%w: tensor<4096x14336xf4E2M1FN>, %s: tensor<4096x896xf8E4M3FN>,
             %x: tensor<300x14336xbf16>, %init: tensor<300x4096xf32>) -> tensor<300x4096xf32> {
  %y = fp4.scaled_matvec matrix(%w, %s : tensor<4096x14336xf4E2M1FN>, tensor<4096x896xf8E4M3FN>)
      vector(%x : tensor<300x14336xbf16>) outs(%init : tensor<300x4096xf32>) -> tensor<300x4096xf32>
  return %y : tensor<300x4096xf32>
}
