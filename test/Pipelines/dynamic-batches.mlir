// RUN: fp4-opt %s --fp4-fuse-epilogues --fp4-select-schedule=target=sm_90 --fp4-tile-workgroups \
// RUN:   | FileCheck %s
// RUN: fp4-opt %s --fp4-kernel-pipeline=target=sm_90 | FileCheck %s --check-prefix=KERNEL

// Ragged rows take one wave of workgroups, which the batches share, so their
// number decides the rows.
// CHECK: arith.divui %c264
// CHECK: %[[ROWS:.*]] = affine.min
// CHECK: scf.forall {{.*}} step (1, %[[ROWS]])
// CHECK: wave = 264

// The epilogue's load of `outs` starts before the products.
// KERNEL: gpu.func
// KERNEL: memref.load
// KERNEL: fp4.dot_bytes
func.func @f(
    %a: tensor<?x7170x2048xf4E2M1FN>, %sa: tensor<?x7170x128xf8E4M3FN>,
    %x: tensor<?x2048xf4E2M1FN>, %sx: tensor<?x128xf8E4M3FN>,
    %init: tensor<?x7170xf32>) -> tensor<?x7170xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<?x7170x2048xf4E2M1FN>, tensor<?x7170x128xf8E4M3FN>)
      vector(%x, %sx : tensor<?x2048xf4E2M1FN>, tensor<?x128xf8E4M3FN>)
      outs(%init : tensor<?x7170xf32>) -> tensor<?x7170xf32>
  return %y : tensor<?x7170xf32>
}
