// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-gather-experts | FileCheck %s
// RUN: fp4-opt %s --fp4-decompose | FileCheck %s --check-prefix=LINALG

// CHECK: tensor.extract
// CHECK: %[[EXISTS:.*]] = arith.cmpi ult
// CHECK: %[[EXPERT:.*]] = arith.select %[[EXISTS]]
// CHECK: tensor.extract_slice %{{.*}}[%[[EXPERT]], 0, 0]
// CHECK-NOT: experts(
// CHECK: linalg.generic
// CHECK:   arith.select %[[EXISTS]]

// LINALG: linalg.generic {{.*}} tensor<2x64x16xbf16>, tensor<2xi32>)
// LINALG: tensor.extract {{.*}} : tensor<8x64x64x16xf4E2M1FN>
// LINALG: tensor.extract {{.*}} : tensor<8x64x64xf8E4M3FN>
func.func @f(
    %a: tensor<8x64x1024xf4E2M1FN>, %sa: tensor<8x64x64xf8E4M3FN>,
    %x: tensor<2x1024xbf16>,
    %ids: tensor<2xi32>) -> tensor<2x64xf32> {
  %init = arith.constant dense<0.0> : tensor<2x64xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64x1024xf4E2M1FN>, tensor<8x64x64xf8E4M3FN>)
      vector(%x : tensor<2x1024xbf16>)
      experts(%ids : tensor<2xi32>) outs(%init : tensor<2x64xf32>) -> tensor<2x64xf32>
  return %y : tensor<2x64xf32>
}
