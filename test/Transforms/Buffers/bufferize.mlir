// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-tile-subgroups --fp4-tile-steps --fp4-vectorize --fp4-pack --fp4-bufferize \
// RUN:   | FileCheck %s

// CHECK-LABEL: @f(
// CHECK-SAME: %arg0: memref<?x2048xi8, strided<[?, 1]>>
// CHECK-SAME: %arg5: memref<?xf32> {fp4.result})
// CHECK: fp4.result_size argument 5 dim 0
// CHECK: scf.forall
// CHECK:   memref.alloc() {{.*}} : memref<32x4xf32, #gpu.address_space<workgroup>>
// CHECK:   memref.alloc() {{.*}} : memref<1xf32, #gpu.address_space<private>>
// CHECK-NOT: copy
func.func @f(
    %a: tensor<?x4096xf4E2M1FN>, %sa: tensor<?x256xf8E4M3FN>,
    %x: tensor<4096xf4E2M1FN>, %sx: tensor<256xf8E4M3FN>, %init: tensor<?xf32>) -> tensor<?xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<?x4096xf4E2M1FN>, tensor<?x256xf8E4M3FN>)
      vector(%x, %sx : tensor<4096xf4E2M1FN>, tensor<256xf8E4M3FN>)
      outs(%init : tensor<?xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
