// RUN: fp4-opt %s --fp4-select-schedule=target=cpu --fp4-expand-library-calls \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NATIVE
// RUN: fp4-opt %s --fp4-select-schedule=target=cpu --fp4-expand-library-calls=baseline \
// RUN:   | FileCheck %s --implicit-check-not=math.floor --implicit-check-not="f16 to f32"

// CHECK-LABEL: @launcher
// CHECK-NOT: math.fma
// CHECK: arith.mulf {{.*}} : f64
func.func @launcher(%x: f32) -> f32 attributes {fp4.owned} {
  %0 = math.fma %x, %x, %x : f32
  return %0 : f32
}

gpu.module @kernels attributes {fp4.owned} {
  // CHECK-LABEL: @kernel
  // NATIVE: arith.extf {{.*}} : f16 to f32
  // NATIVE: math.floor
  // CHECK-NOT: arith.truncf
  // CHECK: arith.bitcast {{.*}} : i16 to bf16
  func.func @kernel(%x: f16) -> bf16 {
    %0 = arith.extf %x : f16 to f32
    %1 = math.floor %0 : f32
    %2 = arith.truncf %1 : f32 to bf16
    return %2 : bf16
  }
}
