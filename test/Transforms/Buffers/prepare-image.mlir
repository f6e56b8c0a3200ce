// RUN: fp4-opt %s --fp4-tile-elementwise | FileCheck %s --implicit-check-not=fp4.prepare_vectors

module attributes {fp4.target = "sm_90a"} {
  // A thread transposes four words of one vector.
  // CHECK: fp4.kernel {
  // CHECK:   scf.forall
  // CHECK:     scf.forall
  // CHECK-COUNT-4: vector.transfer_read %arg0[
  // CHECK-COUNT-4: vector.transfer_write %{{.*}}, %arg1[{{.*}} vector<8xbf16>
  // CHECK:     #gpu.thread<linear_dim_0>
  // CHECK:   #gpu.block<linear_dim_0>
  func.func @f(%x: memref<30x256xbf16>, %image: memref<2x1x4x1024xbf16>) {
    fp4.prepare_vectors %x : memref<30x256xbf16> outs(%image : memref<2x1x4x1024xbf16>)
    return
  }
}
