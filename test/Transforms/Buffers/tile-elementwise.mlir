// RUN: fp4-opt %s --fp4-tile-elementwise | FileCheck %s

// CHECK: scf.forall ({{.*}}) in (3)
// CHECK:   %[[THREADS:.*]] = affine.min
// CHECK:   scf.forall ({{.*}}) in (%[[THREADS]])
// CHECK:     %[[VALUE:.*]] = memref.load %arg0[
// CHECK:     memref.store %[[VALUE]], %arg1[
// CHECK:   #gpu.thread<linear_dim_0>
// CHECK: #gpu.block<linear_dim_0>
module attributes {fp4.target = "sm_90"} {
  func.func @copy(%from: memref<7x100xf16>, %to: memref<7x100xf16>) attributes {fp4.owned} {
    linalg.copy ins(%from : memref<7x100xf16>) outs(%to : memref<7x100xf16>)
    return
  }
}
