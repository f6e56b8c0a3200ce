// RUN: fp4-opt %s --fp4-tile-elementwise | FileCheck %s --implicit-check-not=fp4.group_experts

module attributes {fp4.target = "sm_90"} {
  // One launch counts the vectors in shared memory, and writes both tables.
  // CHECK: fp4.kernel
  // CHECK:   memref.alloc() {{.*}}xi32, #gpu.address_space<workgroup>>
  // CHECK:   memref.load %arg0[
  // CHECK:   memref.atomic_rmw addi
  // CHECK-DAG: memref.store %{{.*}}, %arg1[
  // CHECK-DAG: memref.store %{{.*}}, %arg2[
  // CHECK: #gpu.block<linear_dim_0>
  // CHECK-NOT: fp4.kernel
  func.func @f(%ids: memref<16x2xi32>, %experts: memref<8xi32>, %sources: memref<8x8xi32>) {
    fp4.group_experts %ids : memref<16x2xi32> of 4
        outs(%experts, %sources : memref<8xi32>, memref<8x8xi32>)
    return
  }
}
