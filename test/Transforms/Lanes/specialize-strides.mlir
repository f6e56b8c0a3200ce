// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   --fp4-tile-subgroups --fp4-tile-steps --fp4-vectorize --fp4-pack --fp4-bufferize \
// RUN:   --fp4-specialize-strides | FileCheck %s

// CHECK: memref.extract_aligned_pointer_as_index %arg0
// CHECK: scf.if
// CHECK:   scf.if
// CHECK:     memref.reinterpret_cast {{.*}} to memref<128x2048xi8, strided<[2048, 1]>>
// CHECK:     fp4.assume_aligned {{.*}} rows 16 : memref<4x512xi8
// CHECK:   } else {
// CHECK:     fp4.kernel {{.*}} prefetch = 1
// CHECK:     fp4.assume_aligned {{.*}} rows 2 : memref<4x64xf8E4M3FN
// CHECK: } else {
// CHECK:   fp4.kernel {{.*}} step_k = 1024, resident = 256>
// CHECK-NOT: fp4.assume_aligned
func.func @stationary(
    %a: tensor<128x4096xf4E2M1FN>, %sa: tensor<128x256xf8E4M3FN>,
    %x: tensor<4096xf4E2M1FN>, %sx: tensor<256xf8E4M3FN>) -> tensor<128xf16> {
  %init = arith.constant dense<0.0> : tensor<128xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<128x4096xf4E2M1FN>, tensor<128x256xf8E4M3FN>)
      vector(%x, %sx : tensor<4096xf4E2M1FN>, tensor<256xf8E4M3FN>)
      outs(%init : tensor<128xf32>)
      schedule(#fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 32, row_subgroups = 2, k_subgroups = 4,
                             step_rows = 4, step_k = 1024, prefetch = 2>) -> tensor<128xf32>
  %z = arith.truncf %y : tensor<128xf32> to tensor<128xf16>
  return %z : tensor<128xf16>
}
