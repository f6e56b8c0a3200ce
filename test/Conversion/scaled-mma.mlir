// RUN: fp4-opt %s --fp4-select-schedule=target=sm_120a --convert-fp4-to-nvvm | FileCheck %s
// RUN: fp4-opt %s --fp4-select-schedule=target=sm_100a --convert-fp4-to-nvvm \
// RUN:   | FileCheck %s --check-prefix=LACKING
// LACKING-COUNT-2: fp4.multiply_tiles

!matrix = vector<32xf4E2M1FN>
!vectors = vector<16xf4E2M1FN>
!sums = vector<4xf32>

gpu.module @kernels attributes {fp4.owned} {
  // CHECK-LABEL: @nvfp4
  // CHECK: nvvm.mma.block_scale
  // CHECK-SAME: block_scale_format<ue4m3>{{.*}}scale_vec_size<x4>{{.*}}<m = 16, n = 8, k = 64>
  func.func @nvfp4(%a: !matrix, %x: !vectors, %scales: vector<4xf8E4M3FN>, %sums: !sums) -> !sums {
    %0 = fp4.multiply_tiles mma_scale_m16n8k64 %a, %x
        scales(%scales, %scales : vector<4xf8E4M3FN>, vector<4xf8E4M3FN>) into %sums
        : !matrix, !vectors, !sums
    return %0 : !sums
  }

  // CHECK-LABEL: @mxfp4
  // CHECK: arith.extui %{{.*}} : i16 to i32
  // CHECK: nvvm.mma.block_scale {{.*}}block_scale_format<ue8m0>{{.*}}scale_vec_size<x2>
  func.func @mxfp4(%a: !matrix, %x: !vectors, %scales: vector<2xf8E8M0FNU>, %sums: !sums) -> !sums {
    %0 = fp4.multiply_tiles mma_scale_m16n8k64 %a, %x
        scales(%scales, %scales : vector<2xf8E8M0FNU>, vector<2xf8E8M0FNU>) into %sums
        : !matrix, !vectors, !sums
    return %0 : !sums
  }
}
