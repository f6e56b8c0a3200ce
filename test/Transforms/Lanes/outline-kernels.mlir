// RUN: fp4-opt %s --fp4-outline-kernels | FileCheck %s

// The element of %scale is read on the device.
// CHECK-LABEL: func.func @a.b
// CHECK-NOT: memref.load
// CHECK: gpu.launch_func @kernels::@fp4_a_b
// CHECK: gpu.module @kernels
// CHECK: gpu.func @fp4_a_b(%arg0: memref<f32>, %[[BASE:.*]]: memref<f32>, %[[STRIDE:.*]]: index) kernel
// CHECK-SAME: known_block_size = array<i32: 32, 1, 1>
// CHECK: memref.load
// CHECK: memref.reinterpret_cast %[[BASE]] to offset: [0], sizes: [4, 32], strides: [%[[STRIDE]], 1]
func.func @a.b(%scale: memref<f32>, %out: memref<4x32xf32, strided<[?, 1]>>) attributes {fp4.owned} {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  %value = memref.load %scale[] : memref<f32>
  gpu.launch blocks(%row, %by, %bz) in (%gx = %c4, %gy = %c1, %gz = %c1)
             threads(%column, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    memref.store %value, %out[%row, %column] : memref<4x32xf32, strided<[?, 1]>>
    gpu.terminator
  }
  return
}
