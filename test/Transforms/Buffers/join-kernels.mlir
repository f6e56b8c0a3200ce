// RUN: fp4-opt %s --fp4-join-kernels | FileCheck %s

// The third kernel reads what the first does, and moves up to it. The second
// needs the first one's result.
// CHECK-LABEL: @independent
// CHECK:      fp4.check_size "the number of results in the memory of argument 0,
// CHECK:      fp4.kernel {
// CHECK-NEXT:   in (8)
// CHECK:      fp4.kernel joined {
// CHECK-NEXT:   in (6)
// CHECK:      fp4.kernel {
// CHECK-NEXT:   in (7)
func.func @independent(%x: memref<8xf32>, %q: memref<8xf32>, %r: memref<8xf32>, %k: memref<8xf32>) {
  fp4.kernel {
    scf.forall (%i) in (8) {
      %0 = memref.load %x[%i] : memref<8xf32>
      memref.store %0, %q[%i] : memref<8xf32>
    } {mapping = [#gpu.block<linear_dim_0>]}
  }
  fp4.kernel {
    scf.forall (%i) in (7) {
      %0 = memref.load %q[%i] : memref<8xf32>
      memref.store %0, %r[%i] : memref<8xf32>
    } {mapping = [#gpu.block<linear_dim_0>]}
  }
  fp4.kernel {
    scf.forall (%i) in (6) {
      %0 = memref.load %x[%i] : memref<8xf32>
      memref.store %0, %k[%i] : memref<8xf32>
    } {mapping = [#gpu.block<linear_dim_0>]}
  }
  return
}

// CHECK-LABEL: @unrelated
// CHECK-NOT: joined
func.func @unrelated(%x: memref<8xf32>, %y: memref<8xf32>, %q: memref<8xf32>, %k: memref<8xf32>) {
  fp4.kernel {
    scf.forall (%i) in (8) {
      %0 = memref.load %x[%i] : memref<8xf32>
      memref.store %0, %q[%i] : memref<8xf32>
    } {mapping = [#gpu.block<linear_dim_0>]}
  }
  fp4.kernel {
    scf.forall (%i) in (6) {
      %0 = memref.load %y[%i] : memref<8xf32>
      memref.store %0, %k[%i] : memref<8xf32>
    } {mapping = [#gpu.block<linear_dim_0>]}
  }
  return
}
