// RUN: fp4-opt %s --fp4-stage-steps | FileCheck %s

#rings = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
                       step_k = 128, prefetch = 2, prefetch_to_shared = true>
#shared = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 64, row_subgroups = 4,
                        step_rows = 16, step_k = 128, prefetch = 1, epilogue_in_registers = true,
                        share_vectors = true>
#image = #fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 8, rows = 64, row_subgroups = 4,
                       step_rows = 16, step_k = 128, prefetch = 3, epilogue_in_registers = true,
                       share_vectors = true>
#converted = #fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 8, rows = 64, row_subgroups = 4,
                           step_rows = 16, step_k = 128, prefetch = 3, epilogue_in_registers = true,
                           share_vectors = true, convert_vectors = true>
!codes = memref<16x64xi8>
!scales = memref<16x8xf8E4M3FN>
!vectors = memref<8x128xbf16>
!sums = vector<8x16x1xf32>

module attributes {fp4.target = "sm_90a"} {
  // The scales are not known to be aligned, so they stay in registers.
  // CHECK-LABEL: @ring_of_a_subgroup
  // CHECK: %[[RING:.*]] = memref.alloc() : memref<3x64x16xi8, #gpu.address_space<workgroup>>
  // CHECK-NOT: memref.alloc
  // CHECK: %[[CODES:.*]] = vector.transfer_read {{.*}} vector<16x64xi8>
  // CHECK: fp4.sync_subgroup
  // CHECK-NEXT: fp4.fill_stage %[[CODES]] into %[[RING]] sharers 1
  // CHECK-NEXT: fp4.await_loads pending 0 of 2
  // CHECK-NEXT: fp4.sync_subgroup
  // CHECK-NEXT: %[[STAGED:.*]] = fp4.read_stage %[[RING]]
  // CHECK-NEXT: %[[A:.*]] = vector.bitcast %[[STAGED]]
  // CHECK-NEXT: fp4.contract matrix(%[[A]],
  func.func @ring_of_a_subgroup(%codes: !codes, %scales: !scales, %vectors: !vectors, %sums: !sums) {
    %c0 = arith.constant 0 : index
    %no_code = arith.constant 0 : i8
    %no_scale = arith.constant 0.0 : f8E4M3FN
    %zero = arith.constant 0.0 : bf16
    fp4.kernel schedule(#rings) {
      scf.forall (%tile) in (2) {
        %aligned = fp4.assume_aligned %codes rows 16 : !codes
        %bytes = vector.transfer_read %aligned[%c0, %c0], %no_code : !codes, vector<16x64xi8>
        %a = vector.bitcast %bytes : vector<16x64xi8> to vector<16x128xf4E2M1FN>
        %sa = vector.transfer_read %scales[%c0, %c0], %no_scale : !scales, vector<16x8xf8E4M3FN>
        %x = vector.transfer_read %vectors[%c0, %c0], %zero : !vectors, vector<8x128xbf16>
        %next = fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
            vector(%x : vector<8x128xbf16>) into(%sums : !sums) atom(<mma, lanes = 8 x 4>)
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }

  // CHECK-LABEL: @ring_of_a_workgroup
  // CHECK: %[[RING:.*]] = memref.alloc() : memref<2x128x16xi8, #gpu.address_space<workgroup>>
  // CHECK: %[[X:.*]] = vector.transfer_read {{.*}} vector<8x128xbf16>
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: fp4.fill_stage %[[X]] into %[[RING]] sharers 4
  // CHECK-NEXT: fp4.await_loads pending 0 of 1
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: %[[STAGED:.*]] = fp4.read_stage %[[RING]]
  // CHECK-NEXT: fp4.contract {{.*}} vector(%[[STAGED]] :
  func.func @ring_of_a_workgroup(%codes: !codes, %scales: !scales, %vectors: !vectors, %sums: !sums) {
    %c0 = arith.constant 0 : index
    %no_code = arith.constant 0 : i8
    %no_scale = arith.constant 0.0 : f8E4M3FN
    %zero = arith.constant 0.0 : bf16
    fp4.kernel schedule(#shared) {
      scf.forall (%tile) in (2) {
        %aligned = fp4.assume_aligned %vectors rows 16 : !vectors
        %bytes = vector.transfer_read %codes[%c0, %c0], %no_code : !codes, vector<16x64xi8>
        %a = vector.bitcast %bytes : vector<16x64xi8> to vector<16x128xf4E2M1FN>
        %sa = vector.transfer_read %scales[%c0, %c0], %no_scale : !scales, vector<16x8xf8E4M3FN>
        %x = vector.transfer_read %aligned[%c0, %c0], %zero : !vectors, vector<8x128xbf16>
        %next = fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
            vector(%x : vector<8x128xbf16>) into(%sums : !sums) atom(<mma, lanes = 8 x 4>)
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }

  // CHECK-LABEL: @stages_of_an_image
  // CHECK: %[[STAGES:.*]] = memref.alloc() : memref<4x1x1x1x1024xbf16,
  // CHECK: %[[BARRIERS:.*]] = memref.alloc() : memref<1x4x2xi64,
  // CHECK: %[[X:.*]] = vector.transfer_read {{.*}} vector<8x128xbf16>
  // CHECK-NEXT: fp4.init_stages %[[BARRIERS]] sharers 4
  // CHECK-NEXT: gpu.barrier
  // CHECK: fp4.fill_stage %[[X]] into %[[STAGES]] step %[[STEP:.*]] of %[[BARRIERS]] sharers 4
  // CHECK-NEXT: fp4.acquire_stage %[[STEP]] of %[[BARRIERS]]
  // CHECK-NEXT: %[[STAGED:.*]] = fp4.read_stage %[[STAGES]]
  // CHECK-NEXT: fp4.contract {{.*}} vector(%[[STAGED]] :
  // CHECK-NEXT: fp4.release_stage %[[STEP]] of %[[BARRIERS]]
  func.func @stages_of_an_image(%codes: !codes, %scales: !scales, %image: memref<1x1x1x1024xbf16>,
                                %sums: !sums) {
    %c0 = arith.constant 0 : index
    %no_code = arith.constant 0 : i8
    %no_scale = arith.constant 0.0 : f8E4M3FN
    %zero = arith.constant 0.0 : bf16
    %vectors = fp4.view_image %image : memref<1x1x1x1024xbf16> to !vectors
    fp4.kernel schedule(#image) {
      scf.forall (%tile) in (2) {
        %bytes = vector.transfer_read %codes[%c0, %c0], %no_code : !codes, vector<16x64xi8>
        %a = vector.bitcast %bytes : vector<16x64xi8> to vector<16x128xf4E2M1FN>
        %sa = vector.transfer_read %scales[%c0, %c0], %no_scale : !scales, vector<16x8xf8E4M3FN>
        %x = vector.transfer_read %vectors[%c0, %c0], %zero : !vectors, vector<8x128xbf16>
        %next = fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
            vector(%x : vector<8x128xbf16>) into(%sums : !sums) atom(<wgmma, lanes = 8 x 4>)
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }

  // The steps in flight wait in the ring, so two stages of the image are enough.
  // CHECK-LABEL: @converted_vectors
  // CHECK: %[[RING:.*]] = memref.alloc() : memref<4x128x16xi8,
  // CHECK: %[[STAGES:.*]] = memref.alloc() : memref<2x1x1x1x1024xbf16,
  // CHECK-NOT: fp4.init_stages
  // CHECK: %[[X:.*]] = fp4.read_stage %[[RING]]
  // CHECK: fp4.fill_stage %[[X]] into %[[STAGES]] step %{{.*}} sharers 4
  // CHECK-NEXT: %[[STAGED:.*]] = fp4.read_stage %[[STAGES]]
  // CHECK-NEXT: fp4.contract {{.*}} vector(%[[STAGED]] :
  func.func @converted_vectors(%codes: !codes, %scales: !scales, %vectors: !vectors, %sums: !sums) {
    %c0 = arith.constant 0 : index
    %no_code = arith.constant 0 : i8
    %no_scale = arith.constant 0.0 : f8E4M3FN
    %zero = arith.constant 0.0 : bf16
    fp4.kernel schedule(#converted) {
      scf.forall (%tile) in (2) {
        %aligned = fp4.assume_aligned %vectors rows 16 : !vectors
        %bytes = vector.transfer_read %codes[%c0, %c0], %no_code : !codes, vector<16x64xi8>
        %a = vector.bitcast %bytes : vector<16x64xi8> to vector<16x128xf4E2M1FN>
        %sa = vector.transfer_read %scales[%c0, %c0], %no_scale : !scales, vector<16x8xf8E4M3FN>
        %x = vector.transfer_read %aligned[%c0, %c0], %zero : !vectors, vector<8x128xbf16>
        %next = fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
            vector(%x : vector<8x128xbf16>) into(%sums : !sums) atom(<wgmma, lanes = 8 x 4>)
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }
}
