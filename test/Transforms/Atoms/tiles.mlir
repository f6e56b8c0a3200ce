// RUN: fp4-opt %s --fp4-expand-atoms --split-input-file --verify-diagnostics | FileCheck %s

!codes = vector<2x1x32xf4E2M1FN>
!scales = vector<2x1x2xf8E4M3FN>
!sums = vector<2x2x1xf32>
!stage = memref<1x1x1024xbf16, #gpu.address_space<workgroup>>
!stages = memref<2x1x1x1x6144xbf16, #gpu.address_space<workgroup>>

module attributes {fp4.target = "sm_90a"} {
  // 128 elements of K take eight instructions.
  // CHECK-LABEL: @mma
  // CHECK-COUNT-8: fp4.multiply_tiles mma_m16n8k16 {{.*}} : vector<8xbf16>, vector<4xbf16>,
  // CHECK-NOT: fp4.multiply_tiles
  func.func @mma(%a: !codes, %scales: !scales, %x: vector<1x1x32xbf16>, %sums: !sums) -> !sums {
    %next = fp4.lane_contract matrix(%a, %scales : !codes, !scales) vector(%x : vector<1x1x32xbf16>)
        into(%sums : !sums) atom(<mma, lanes = 8 x 4>)
    return %next : !sums
  }

  // Four subgroups have six tiles of vectors, so only two of them take a second.
  // CHECK-LABEL: @convert
  // CHECK-COUNT-4: fp4.store_to_stage
  // CHECK: arith.cmpi ult, %{{.*}}, %c2
  // CHECK-NEXT: %[[HAS_TILE:.*]] = fp4.any_lane
  // CHECK-NEXT: scf.if %[[HAS_TILE]] {
  // CHECK-COUNT-4: fp4.store_to_stage
  // CHECK-NEXT: }
  // CHECK-NEXT: fp4.fence_stores
  // CHECK-NEXT: gpu.barrier
  func.func @convert(%x: !codes, %scales: !scales, %stages: !stages, %step: i32) {
    fp4.convert_to_stage %x, %scales : !codes, !scales into %stages step %step sharers 4 : !stages
    return
  }

  // The instructions start in pairs, and each pair runs while the next is decoded.
  // CHECK-LABEL: @wgmma
  // CHECK: %[[READY:.*]]:3 = fp4.fence_fragments {{.*}} vector<8xbf16>, vector<4xf32>
  // CHECK-NEXT: %[[FIRST:.*]] = fp4.start_multiply wgmma_m64k16 %[[READY]]#0, %arg2 at 0
  // CHECK-SAME: into %[[READY]]#2
  // CHECK-NEXT: fp4.start_multiply wgmma_m64k16 %[[READY]]#1, %arg2 at 128 into %[[FIRST]]
  // CHECK-NEXT: fp4.await_multiplies pending 1
  // CHECK: %[[LAST:.*]] = fp4.start_multiply {{.*}} at 896
  // CHECK-NEXT: fp4.await_multiplies pending 1
  // CHECK-NEXT: fp4.await_multiplies pending 0 for %[[LAST]]
  func.func @wgmma(%a: !codes, %scales: !scales, %stage: !stage, %sums: !sums) -> !sums {
    %next = fp4.shared_contract matrix(%a, %scales : !codes, !scales) vector(%stage : !stage)
        into(%sums : !sums) atom(<wgmma, lanes = 8 x 4>)
    %finished = fp4.finish_sums %next : !sums
    return %finished : !sums
  }
}

// -----

!codes = vector<1x1x32xf4E2M1FN>
!scales = vector<1x1x1xf8E8M0FNU>
!sums = vector<1x4x1xf32>

module attributes {fp4.target = "gfx950"} {
  // The conversion applies the scale.
  // CHECK-LABEL: @mfma
  // CHECK: arith.scaling_extf {{.*}} to vector<8xbf16>
  // CHECK-NOT: arith.mulf
  // CHECK-COUNT-8: fp4.multiply_tiles mfma_16x16x16 {{.*}} : vector<4xbf16>, vector<4xbf16>,
  // CHECK-NOT: fp4.multiply_tiles
  func.func @mfma(%a: !codes, %scales: !scales, %x: vector<1x1x32xbf16>, %sums: !sums) -> !sums {
    %next = fp4.lane_contract matrix(%a, %scales : !codes, !scales) vector(%x : vector<1x1x32xbf16>)
        into(%sums : !sums) atom(<mfma, lanes = 16 x 4>)
    return %next : !sums
  }

  // CHECK-LABEL: @scaled_mfma
  // CHECK-NOT: arith.extf
  // CHECK: fp4.multiply_tiles mfma_scale_16x16x128 {{.*}} scales(
  // CHECK-NOT: fp4.multiply_tiles
  func.func @scaled_mfma(%a: !codes, %scales: !scales, %x: !codes, %sums: !sums) -> !sums {
    %next = fp4.lane_contract matrix(%a, %scales : !codes, !scales)
        vector(%x, %scales : !codes, !scales) into(%sums : !sums) atom(<scaled_mfma, lanes = 16 x 4>)
    return %next : !sums
  }
}

// -----

!matrix = vector<2x4x8xf4E2M1FN>
!vector = vector<1x4x8xf4E2M1FN>
!sums = vector<2x2x1xf32>

module attributes {fp4.target = "sm_120a"} {
  // The stored words are the operands. A lane only picks one of its rows' scales.
  // CHECK-LABEL: @scaled_mma
  // CHECK-NOT: arith.xori
  // CHECK: arith.select {{.*}} : i16
  // CHECK-NOT: arith.xori
  // CHECK: %[[FIRST:.*]] = fp4.multiply_tiles mma_scale_m16n8k64 {{.*}} vector<2xf8E8M0FNU>)
  // CHECK-SAME: vector<32xf4E2M1FN>, vector<16xf4E2M1FN>, vector<4xf32>
  // CHECK: fp4.multiply_tiles mma_scale_m16n8k64 {{.*}} into %[[FIRST]]
  // CHECK-NOT: fp4.multiply_tiles
  func.func @scaled_mma(%a: !matrix, %sa: vector<2x1x4xf8E8M0FNU>, %x: !vector,
                        %sx: vector<1x1x4xf8E8M0FNU>, %sums: !sums) -> !sums {
    %next = fp4.lane_contract matrix(%a, %sa : !matrix, vector<2x1x4xf8E8M0FNU>)
        vector(%x, %sx : !vector, vector<1x1x4xf8E8M0FNU>)
        into(%sums : !sums) atom(<scaled_mma, lanes = 8 x 4>)
    return %next : !sums
  }
}

// -----

!codes = vector<1x2x32xf4E2M1FN>
!sums = vector<1x8x1xf32>

module attributes {fp4.target = "gfx1250"} {
  // 128 elements of K take four instructions.
  // CHECK-LABEL: @wmma
  // CHECK-COUNT-4: fp4.multiply_tiles wmma_16x16x32 {{.*}} : vector<16xbf16>, vector<16xbf16>,
  // CHECK-NOT: fp4.multiply_tiles
  func.func @wmma(%a: !codes, %scales: vector<1x2x2xf8E4M3FN>, %x: vector<1x2x32xbf16>,
                  %sums: !sums) -> !sums {
    %next = fp4.lane_contract matrix(%a, %scales : !codes, vector<1x2x2xf8E4M3FN>)
        vector(%x : vector<1x2x32xbf16>) into(%sums : !sums) atom(<wmma, lanes = 16 x 2>)
    return %next : !sums
  }

  // The signs of E4M3 scales move to the codes.
  // CHECK-LABEL: @scaled_wmma
  // CHECK-DAG: %[[MAGNITUDES:.*]] = arith.constant 9187201950435737471 : i64
  // CHECK-COUNT-8: arith.xori
  // CHECK: arith.andi %{{.*}}, %[[MAGNITUDES]]
  // CHECK: fp4.multiply_tiles wmma_scale_16x16x128 {{.*}} vector<8xf8E4M3FN>)
  // CHECK-NOT: fp4.multiply_tiles
  func.func @scaled_wmma(%a: !codes, %scales: vector<1x1x8xf8E4M3FN>, %x: !codes, %sums: !sums)
      -> !sums {
    %next = fp4.lane_contract matrix(%a, %scales : !codes, vector<1x1x8xf8E4M3FN>)
        vector(%x, %scales : !codes, vector<1x1x8xf8E4M3FN>)
        into(%sums : !sums) atom(<scaled_wmma, lanes = 16 x 2>)
    return %next : !sums
  }
}

// -----

!codes = vector<2x1x32xf4E2M1FN>
!scales = vector<2x1x2xf8E4M3FN>
!sums = vector<2x2x1xf32>

module attributes {fp4.target = "sm_90"} {
  func.func @never_finished(%a: !codes, %scales: !scales, %x: vector<1x1x32xbf16>, %sums: !sums)
      -> !sums {
    // expected-error @+1 {{expected an 'fp4.finish_sums' exactly if its sums are unfinished}}
    %next = fp4.lane_contract matrix(%a, %scales : !codes, !scales) vector(%x : vector<1x1x32xbf16>)
        into(%sums : !sums) atom(<mma, lanes = 8 x 4>) {unfinished}
    return %next : !sums
  }
}
