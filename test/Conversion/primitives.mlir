// RUN: fp4-opt %s --fp4-select-schedule=target=sm_80 --convert-fp4-to-nvvm --convert-fp4-to-llvm \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NVVM,NO-E4M3,NO-E2M1
// RUN: fp4-opt %s --fp4-select-schedule=target=sm_90 --convert-fp4-to-nvvm --convert-fp4-to-llvm \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NVVM,E4M3,NO-E2M1
// RUN: fp4-opt %s --fp4-select-schedule=target=sm_100a --convert-fp4-to-nvvm --convert-fp4-to-llvm \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NVVM,E4M3,E2M1
// RUN: fp4-opt %s --convert-fp4-to-llvm \
// RUN:   | FileCheck %s --check-prefixes=CHECK,PORTABLE,NO-E4M3,NO-E2M1

gpu.module @kernels attributes {fp4.owned} {
  // CHECK-LABEL: @dot
  // NVVM: nvvm.prmt
  // NVVM: nvvm.dot.accumulate.4way
  // PORTABLE: vector.reduction <add>
  func.func @dot(%codes: i32, %bytes: i32, %sum: i32) -> i32 {
    %0 = fp4.positive_part %codes
    %1 = fp4.dot_bytes %0, %bytes, %sum
    return %1 : i32
  }

  // CHECK-LABEL: @load
  // NVVM: "@$5 ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {$0, $1, $2, $3}, [$4];"
  // PORTABLE: scf.if
  // PORTABLE: llvm.load {{.*}} invariant {alignment = 16 : i64}
  func.func @load(%a: memref<64xi8>, %i: index, %inside: i1) -> vector<4xi32> {
    %0 = fp4.load %a[%i] if %inside alignment 16 streaming : memref<64xi8>, vector<4xi32>
    return %0 : vector<4xi32>
  }

  // CHECK-LABEL: @select
  // NVVM: "lop3.b32 $0, $1, $2, $3, 0xCA;"
  // PORTABLE: arith.ori
  func.func @select(%a: i32, %b: i32) -> i32 {
    %0 = fp4.select_bits 255, %a, %b
    return %0 : i32
  }

  // CHECK-LABEL: @scales
  // E4M3: nvvm.convert.f8x2.to.f16x2
  // NO-E4M3-NOT: nvvm
  // NO-E4M3: arith.bitcast {{.*}} to vector<2xf16>
  func.func @scales(%s: vector<2xf8E4M3FN>) -> vector<2xf32> {
    %0 = arith.extf %s : vector<2xf8E4M3FN> to vector<2xf32>
    return %0 : vector<2xf32>
  }

  // CHECK-LABEL: @codes
  // E2M1-COUNT-4: nvvm.convert.f4x2.to.f16x2
  // NO-E2M1-NOT: nvvm.convert
  // NO-E2M1: arith.minui
  func.func @codes(%c: vector<8xf4E2M1FN>) -> vector<8xf16> {
    %0 = arith.extf %c : vector<8xf4E2M1FN> to vector<8xf16>
    return %0 : vector<8xf16>
  }
}
