// RUN: fp4-opt %s --fp4-expand-addresses | FileCheck %s

// CHECK-LABEL: @ours
// CHECK-NOT: {{affine.apply|memref.subview}}
// CHECK: arith.muli
// CHECK-NOT: {{affine.apply|memref.subview}}
// CHECK: memref.load
func.func @ours(%a: memref<8x4xf32>, %i: index) -> f32 attributes {fp4.owned} {
  %row = affine.apply affine_map<(i) -> (2 * i)>(%i)
  %view = memref.subview %a[%row, 0] [1, 4] [1, 1]
      : memref<8x4xf32> to memref<4xf32, strided<[1], offset: ?>>
  %value = memref.load %view[%i] : memref<4xf32, strided<[1], offset: ?>>
  return %value : f32
}

// CHECK-LABEL: @the_hosts
// CHECK-NEXT: affine.apply
func.func @the_hosts(%i: index) -> index {
  %row = affine.apply affine_map<(i) -> (2 * i)>(%i)
  return %row : index
}
