// RUN: fp4-opt %s --fp4-expand-math | FileCheck %s

gpu.module @kernels attributes {fp4.owned} {
  // CHECK-LABEL: @polynomial
  // CHECK-NOT: math.tanh
  // CHECK: math.fma
  func.func @polynomial(%x: f32) -> f32 {
    %0 = math.tanh %x : f32
    return %0 : f32
  }

  // CHECK-LABEL: @each_op_rounds
  // CHECK: arith.mulf {{.*}} : f32
  // CHECK-NEXT: arith.truncf {{.*}} to bf16
  // CHECK: arith.addf {{.*}} : f32
  // CHECK-NEXT: arith.truncf {{.*}} to bf16
  func.func @each_op_rounds(%x: bf16) -> bf16 {
    %0 = arith.mulf %x, %x : bf16
    %1 = arith.addf %0, %x : bf16
    return %1 : bf16
  }
}
