// RUN: fp4-compile %s --target=cpu:x86-64-v3 --emit=llvm | FileCheck %s
// RUN: fp4-compile %s --target=cpu:neoverse-v2 --emit=llvm | FileCheck %s

// One element at a time, an activation would take as long as a short product.
// CHECK: fdiv <{{.*}} x float>
func.func @f(%w: tensor<512x128xf4E2M1FN>, %s: tensor<512x8xf8E4M3FN>, %x: tensor<24x128xf32>,
             %init: tensor<24x512xf32>) -> tensor<24x512xf32> {
  %y = fp4.scaled_matvec matrix(%w, %s : tensor<512x128xf4E2M1FN>, tensor<512x8xf8E4M3FN>)
      vector(%x : tensor<24x128xf32>) outs(%init : tensor<24x512xf32>) -> tensor<24x512xf32>
  %z = arith.divf %y, %init : tensor<24x512xf32>
  return %z : tensor<24x512xf32>
}
