// RUN: fp4-opt %s --fp4-outline-kernels | FileCheck %s

// One launch has the workgroups of both kernels, and the larger shared memory.
// CHECK: gpu.launch_func {{.*}} blocks in (%c5,
// CHECK-NOT: gpu.launch_func
// CHECK: gpu.func {{.*}} workgroup(%[[MEMORY:.*]] : memref<64xi8,
// CHECK:   %[[ID:.*]] = gpu.block_id x
// CHECK:   scf.if
// CHECK:     memref.view %[[MEMORY]]{{.*}} to memref<4xf32
// CHECK:   arith.subi %[[ID]], %c2
// CHECK:   scf.if
// CHECK:     memref.view %[[MEMORY]]{{.*}} to memref<16xf32
module attributes {fp4.target = "sm_90"} {
  func.func @pair(%value: f32) attributes {fp4.owned} {
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    fp4.kernel {
      gpu.launch blocks(%x, %y, %z) in (%gx = %c2, %gy = %c1, %gz = %c1)
          threads(%i, %j, %k) in (%bx = %c1, %by = %c1, %bz = %c1)
          workgroup(%sums : memref<4xf32, #gpu.address_space<workgroup>>) {
        memref.store %value, %sums[%x] : memref<4xf32, #gpu.address_space<workgroup>>
        gpu.terminator
      }
    }
    fp4.kernel joined {
      gpu.launch blocks(%x, %y, %z) in (%gx = %c3, %gy = %c1, %gz = %c1)
          threads(%i, %j, %k) in (%bx = %c1, %by = %c1, %bz = %c1)
          workgroup(%sums : memref<16xf32, #gpu.address_space<workgroup>>) {
        memref.store %value, %sums[%x] : memref<16xf32, #gpu.address_space<workgroup>>
        gpu.terminator
      }
    }
    return
  }
}
