// RUN: fp4-opt %s --fp4-select-schedule=target=sm_90a | FileCheck %s
// RUN: fp4-opt %s --fp4-select-schedule=target=sm_100a | FileCheck %s --check-prefix=BLACKWELL
// RUN: fp4-opt %s --fp4-select-schedule="target=sm_90 multiprocessors=64 explain" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REMARK
// RUN: not fp4-opt %s --fp4-select-schedule=target=sm_91 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not fp4-opt %s --fp4-select-schedule=target=cpu 2>&1 | FileCheck %s --check-prefix=CPU

// UNKNOWN: unknown target: expected one of cpu, sm_80, {{.*}}; found 'sm_91'
// CHECK: module attributes {{.*}}fp4.target = "sm_90a"

// CHECK-LABEL: @stationary
// CHECK: atom = <integer_dot, lanes = 1 x 32>, rows = 4, k_subgroups = 16, {{.*}} step_k = 1024, prefetch
// BLACKWELL: atom = <half_dot, lanes = 1 x 32>, rows = 52
// REMARK: remark: chose {{.*}} the vector is stationary {{.*}} short tiles
func.func @stationary(
    %a: tensor<7168x16384xf4E2M1FN>, %sa: tensor<7168x1024xf8E4M3FN>,
    %x: tensor<16384xf4E2M1FN>, %sx: tensor<1024xf8E4M3FN>) -> tensor<7168xf32> {
  %init = arith.constant dense<0.0> : tensor<7168xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<7168x16384xf4E2M1FN>, tensor<7168x1024xf8E4M3FN>)
      vector(%x, %sx : tensor<16384xf4E2M1FN>, tensor<1024xf8E4M3FN>)
      outs(%init : tensor<7168xf32>) -> tensor<7168xf32>
  return %y : tensor<7168xf32>
}

// CHECK-LABEL: @long_vector
// CHECK: atom = <mma_dot, lanes = 1 x 32>, rows = 28, k_subgroups = 19,
// REMARK: remark: chose {{.*}} 56 rows a workgroup to fill 64 multiprocessors
func.func @long_vector(
    %a: tensor<3584x18944xf4E2M1FN>, %sa: tensor<3584x1184xf8E4M3FN>,
    %x: tensor<18944xbf16>) -> tensor<3584xf32> {
  %init = arith.constant dense<0.0> : tensor<3584xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<3584x18944xf4E2M1FN>, tensor<3584x1184xf8E4M3FN>)
      vector(%x : tensor<18944xbf16>)
      outs(%init : tensor<3584xf32>) -> tensor<3584xf32>
  return %y : tensor<3584xf32>
}

// Two workgroups of the second would not fit a multiprocessor.
// CHECK-LABEL: @overlapped
// CHECK: rows = 32, k_subgroups = 8, {{.*}} prefetch = 2,
// CHECK: rows = 32, k_subgroups = 8, {{.*}} prefetch = 3,
func.func @overlapped(
    %a: tensor<4096x14336xf4E2M1FN>, %sa: tensor<4096x896xf8E4M3FN>,
    %x: tensor<8x14336xbf16>, %init: tensor<8x4096xf32>) -> tensor<8x4096xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<4096x14336xf4E2M1FN>, tensor<4096x896xf8E4M3FN>)
      vector(%x : tensor<8x14336xbf16>)
      outs(%init : tensor<8x4096xf32>) -> tensor<8x4096xf32>
  %z = fp4.scaled_matvec
      matrix(%a, %sa : tensor<4096x14336xf4E2M1FN>, tensor<4096x896xf8E4M3FN>)
      vector(%x : tensor<8x14336xbf16>)
      outs(%y : tensor<8x4096xf32>) {constant_matrix} -> tensor<8x4096xf32>
  return %z : tensor<8x4096xf32>
}

// CHECK-LABEL: @short_rows
// CHECK: atom = <float_dot, lanes = 4 x 8>
func.func @short_rows(
    %a: tensor<512x256xf4E2M1FN>, %sa: tensor<512x16xf8E4M3FN>,
    %x: tensor<256xf32>) -> tensor<512xf32> {
  %init = arith.constant dense<0.0> : tensor<512xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<512x256xf4E2M1FN>, tensor<512x16xf8E4M3FN>)
      vector(%x : tensor<256xf32>)
      outs(%init : tensor<512xf32>) -> tensor<512xf32>
  return %y : tensor<512xf32>
}

// CHECK-LABEL: @kept
// CHECK: <atom = <half_dot, lanes = 1 x 32>, rows = 3, step_rows = 1, step_k = 1024>
// CPU: impossible on cpu: expected an atom of 1 lanes, found 32
func.func @kept(
    %a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf4E2M1FN>, %sx: tensor<4xf8E4M3FN>) -> tensor<8xf32> {
  %init = arith.constant dense<0.0> : tensor<8xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x, %sx : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>)
      outs(%init : tensor<8xf32>)
      schedule(#fp4.schedule<atom = <half_dot, lanes = 1 x 32>, rows = 3,
                             step_rows = 1, step_k = 1024>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
