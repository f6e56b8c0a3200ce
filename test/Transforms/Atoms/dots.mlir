// RUN: fp4-opt %s --fp4-expand-atoms --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=fp4.lane_contract

!codes = vector<1x1x32xf4E2M1FN>
!scales = vector<1x1x2xf8E4M3FN>
!sums = vector<1x1x1xf32>

module attributes {fp4.target = "sm_90"} {
  // The vector is decoded once, before the loop.
  // CHECK-LABEL: @integer
  // CHECK-COUNT-16: fp4.positive_part
  // CHECK-NOT: fp4.dot_bytes
  // CHECK: scf.for
  // CHECK-COUNT-16: fp4.dot_bytes
  // CHECK-NOT: fp4.dot_bytes
  func.func @integer(%rows: memref<4x!codes>, %x: !codes, %scales: !scales, %zeros: !sums) -> !sums {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %y = scf.for %row = %c0 to %c4 step %c1 iter_args(%sums = %zeros) -> !sums {
      %a = memref.load %rows[%row] : memref<4x!codes>
      %next = fp4.lane_contract matrix(%a, %scales : !codes, !scales)
          vector(%x, %scales : !codes, !scales)
          into(%sums : !sums) atom(<integer_dot, lanes = 1 x 32>)
      scf.yield %next : !sums
    }
    return %y : !sums
  }

  // A block's sum is exact in f16, and is scaled in f32.
  // CHECK-LABEL: @half
  // CHECK: arith.extf {{.*}} : vector<8xf4E2M1FN> to vector<8xf16>
  // CHECK-COUNT-7: vector.fma {{.*}} : vector<2xf16>
  // CHECK: arith.extf {{.*}} : f16 to f32
  // CHECK: math.fma {{.*}} : f32
  func.func @half(%a: !codes, %x: !codes, %scales: !scales, %sums: !sums) -> !sums {
    %next = fp4.lane_contract matrix(%a, %scales : !codes, !scales)
        vector(%x, %scales : !codes, !scales) into(%sums : !sums) atom(<half_dot, lanes = 1 x 32>)
    return %next : !sums
  }

  // CHECK-LABEL: @float
  // CHECK-COUNT-8: vector.fma {{.*}} : vector<4xf32>
  func.func @float(%a: !codes, %x: vector<1x1x32xbf16>, %scales: !scales, %sums: vector<1x1x4xf32>)
      -> vector<1x1x4xf32> {
    %next = fp4.lane_contract matrix(%a, %scales : !codes, !scales) vector(%x : vector<1x1x32xbf16>)
        into(%sums : vector<1x1x4xf32>) atom(<float_dot, lanes = 1 x 32>)
    return %next : vector<1x1x4xf32>
  }

  // CHECK-LABEL: @simd
  // CHECK-COUNT-8: {{.*}}fma{{.*}} vector<16xf32>
  func.func @simd(%a: vector<1x1x128xf4E2M1FN>, %scales: vector<1x1x8xf8E4M3FN>,
                  %x: vector<1x1x128xf32>, %sums: vector<1x1x16xf32>) -> vector<1x1x16xf32> {
    %next = fp4.lane_contract matrix(%a, %scales : vector<1x1x128xf4E2M1FN>, vector<1x1x8xf8E4M3FN>)
        vector(%x : vector<1x1x128xf32>)
        into(%sums : vector<1x1x16xf32>) atom(<simd_dot, lanes = 1 x 1>)
    return %next : vector<1x1x16xf32>
  }
}

// -----

!codes = vector<1x1x32xf4E2M1FN>
!scales = vector<1x1x2xf8E4M3FN>

module attributes {fp4.target = "gfx942"} {
  // Each block's sum is scaled, and none of the matrix's elements.
  // CHECK-LABEL: @paired
  // CHECK: arith.extf {{.*}} fastmath<nsz> : vector<8xf4E2M1FN> to vector<8xf32>
  // CHECK-NOT: arith.mulf
  // CHECK-COUNT-8: math.fma {{.*}} : vector<2xf32>
  // CHECK: math.fma {{.*}} : f32
  func.func @paired(%a: !codes, %x: vector<1x1x32xf16>, %scales: !scales, %sums: vector<1x1x4xf32>)
      -> vector<1x1x4xf32> {
    %next = fp4.lane_contract matrix(%a, %scales : !codes, !scales) vector(%x : vector<1x1x32xf16>)
        into(%sums : vector<1x1x4xf32>) atom(<float_dot, lanes = 1 x 64>)
    return %next : vector<1x1x4xf32>
  }
}
