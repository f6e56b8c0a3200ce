// RUN: fp4-opt %s --fp4-distribute | FileCheck %s

// An AMD launch has fewer than 2^32 threads, so its workgroups loop if needed.
module attributes {fp4.target = "gfx950"} {
  // CHECK-LABEL: @too_many_threads
  // CHECK: gpu.launch blocks(%[[ID:[a-z0-9]*]], {{.*}} = %c16777215, {{.*}} threads{{.*}} = %c256,
  // CHECK:   scf.for %{{.*}} = %[[ID]] to %c16777216 step %c16777215
  func.func @too_many_threads(%buffer: memref<16777216x256xf32>, %value: f32)
      attributes {fp4.owned} {
    fp4.kernel {
      scf.forall (%i) in (16777216) {
        scf.forall (%j) in (256) {
          memref.store %value, %buffer[%i, %j] : memref<16777216x256xf32>
        } {mapping = [#gpu.thread<linear_dim_0>]}
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }

  // CHECK-LABEL: @few_enough
  // CHECK: gpu.launch blocks{{.*}} = %c16777215,
  // CHECK-NOT: step %c16777215
  func.func @few_enough(%buffer: memref<16777215x256xf32>, %value: f32)
      attributes {fp4.owned} {
    fp4.kernel {
      scf.forall (%i) in (16777215) {
        scf.forall (%j) in (256) {
          memref.store %value, %buffer[%i, %j] : memref<16777215x256xf32>
        } {mapping = [#gpu.thread<linear_dim_0>]}
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }
}
