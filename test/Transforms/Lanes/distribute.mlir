// RUN: fp4-opt %s --fp4-distribute --split-input-file | FileCheck %s

#schedule = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 4, step_rows = 4,
                          step_k = 1024>
!shared = memref<4xf32, #gpu.address_space<workgroup>>

module attributes {fp4.target = "sm_90"} {
  // Each lane takes 16 bytes of each row, and six shuffles add up the four rows.
  // CHECK-LABEL: @dots
  // CHECK: gpu.launch blocks{{.*}} = %c2, {{.*}} threads{{.*}} = %c32,
  // CHECK-SAME: workgroup(%[[SHARED:[a-z0-9]*]] : memref<4xf32
  // CHECK-COUNT-4: fp4.load %arg0[{{[^]]*}}] alignment 16 streaming {{.*}} vector<4xi32>
  // CHECK-COUNT-4: fp4.load %arg1[{{[^]]*}}] alignment 2 {{.*}} vector<1xi16>
  // CHECK: fp4.lane_contract matrix({{.*}} : vector<4x1x32xf4E2M1FN>, vector<4x1x2xf8E4M3FN>)
  // CHECK-COUNT-6: gpu.shuffle xor
  // CHECK-NOT: gpu.shuffle
  // CHECK: memref.store %{{.*}}, %[[SHARED]]
  // CHECK: gpu.barrier
  // CHECK: memref.load %[[SHARED]]
  // CHECK: gpu.terminator
  func.func @dots(%codes: memref<4x512xi8>, %scales: memref<4x64xf8E4M3FN>, %out: memref<2x4xf32>) {
    %c0 = arith.constant 0 : index
    %no_code = arith.constant 0 : i8
    %no_scale = arith.constant 0.0 : f8E4M3FN
    %zeros = arith.constant dense<0.0> : vector<1x4x32xf32>
    fp4.kernel schedule(#schedule) {
      scf.forall (%tile) in (2) {
        %shared = memref.alloc() : !shared
        scf.forall (%subgroup) in (1) {
          %wide_codes = fp4.assume_aligned %codes rows 16 : memref<4x512xi8>
          %wide_scales = fp4.assume_aligned %scales rows 2 : memref<4x64xf8E4M3FN>
          %a_bytes = vector.transfer_read %wide_codes[%c0, %c0], %no_code {in_bounds = [true, true]}
              : memref<4x512xi8>, vector<4x512xi8>
          %a = vector.bitcast %a_bytes : vector<4x512xi8> to vector<4x1024xf4E2M1FN>
          %sa = vector.transfer_read %wide_scales[%c0, %c0], %no_scale {in_bounds = [true, true]}
              : memref<4x64xf8E4M3FN>, vector<4x64xf8E4M3FN>
          %x_bytes = vector.transfer_read %wide_codes[%c0, %c0], %no_code {in_bounds = [true, true]}
              : memref<4x512xi8>, vector<1x512xi8>
          %x = vector.bitcast %x_bytes : vector<1x512xi8> to vector<1x1024xf4E2M1FN>
          %sx = vector.transfer_read %wide_scales[%c0, %c0], %no_scale {in_bounds = [true, true]}
              : memref<4x64xf8E4M3FN>, vector<1x64xf8E4M3FN>
          %partials = fp4.contract matrix(%a, %sa : vector<4x1024xf4E2M1FN>, vector<4x64xf8E4M3FN>)
              vector(%x, %sx : vector<1x1024xf4E2M1FN>, vector<1x64xf8E4M3FN>)
              into(%zeros : vector<1x4x32xf32>) atom(<integer_dot, lanes = 1 x 32>)
          %sums = fp4.sum_partials %partials atom(<integer_dot, lanes = 1 x 32>)
              : vector<1x4x32xf32> to vector<4xf32>
          vector.transfer_write %sums, %shared[%c0] {in_bounds = [true]} : vector<4xf32>, !shared
        } {mapping = [#gpu.warp<linear_dim_0>]}
        scf.forall (%row) in (4) {
          %sum = memref.load %shared[%row] : !shared
          memref.store %sum, %out[%tile, %row] : memref<2x4xf32>
        } {mapping = [#gpu.thread<linear_dim_0>]}
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }
}

// -----

#schedule = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
                          step_k = 128, epilogue_in_registers = true>
!codes = memref<13x64xi8>
!scales = memref<13x8xf8E4M3FN>
!vectors = memref<8x128xbf16>
!sums = vector<8x16x1xf32>

module attributes {fp4.target = "sm_90"} {
  // A lane holds two rows, which may be past the end, and the sums of two vectors. It stores each
  // pair of rows at once.
  // CHECK-LABEL: @epilogue_in_registers
  // CHECK-NOT: workgroup(
  // CHECK-COUNT-2: fp4.load %arg0[{{.*}}] if %{{.*}} alignment 16
  // CHECK: fp4.lane_contract matrix({{.*}} : vector<2x1x32xf4E2M1FN>,
  // CHECK-SAME: into({{.*}} : vector<2x2x1xf32>)
  // CHECK-NOT: gpu.{{shuffle|barrier}}
  // CHECK-COUNT-4: arith.truncf
  // CHECK-COUNT-2: vector.store %{{.*}}, %arg3[{{.*}} vector<2xbf16>
  func.func @epilogue_in_registers(%codes: !codes, %scales: !scales, %vectors: !vectors,
                                   %out: memref<8x16xbf16>) {
    %c0 = arith.constant 0 : index
    %no_code = arith.constant 0 : i8
    %no_scale = arith.constant 0.0 : f8E4M3FN
    %zero = arith.constant 0.0 : bf16
    %sums = arith.constant dense<0.0> : !sums
    fp4.kernel schedule(#schedule) {
      scf.forall (%tile) in (2) {
        scf.forall (%subgroup) in (1) {
          %aligned = fp4.assume_aligned %codes rows 16 : !codes
          %bytes = vector.transfer_read %aligned[%c0, %c0], %no_code : !codes, vector<16x64xi8>
          %a = vector.bitcast %bytes : vector<16x64xi8> to vector<16x128xf4E2M1FN>
          %sa = vector.transfer_read %scales[%c0, %c0], %no_scale : !scales, vector<16x8xf8E4M3FN>
          %x = vector.transfer_read %vectors[%c0, %c0], %zero : !vectors, vector<8x128xbf16>
          %next = fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
              vector(%x : vector<8x128xbf16>) into(%sums : !sums) atom(<mma, lanes = 8 x 4>)
          %whole = fp4.sum_partials %next atom(<mma, lanes = 8 x 4>) : !sums to vector<8x16xf32>
          %pairs = fp4.assume_aligned %out rows 4 : memref<8x16xbf16>
          linalg.generic {indexing_maps = [affine_map<(n, m) -> (n, m)>],
                          iterator_types = ["parallel", "parallel"]}
              outs(%pairs : memref<8x16xbf16>) {
          ^bb0(%old: bf16):
            %n = linalg.index 0 : index
            %m = linalg.index 1 : index
            %sum = vector.extract %whole[%n, %m] : f32 from vector<8x16xf32>
            %result = arith.truncf %sum : f32 to bf16
            linalg.yield %result : bf16
          }
        } {mapping = [#gpu.warp<linear_dim_0>]}
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }
}

// -----

#schedule = #fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 8, rows = 64, row_subgroups = 4,
                          step_rows = 16, step_k = 128, prefetch = 2, prefetch_to_shared = true,
                          epilogue_in_registers = true, share_vectors = true>
!ring = memref<3x256x16xi8, #gpu.address_space<workgroup>>
!stages = memref<3x1x1x1x1024xbf16, #gpu.address_space<workgroup>>
!barriers = memref<1x3x2xi64, #gpu.address_space<workgroup>>

module attributes {fp4.target = "sm_90a"} {
  // The 32 lanes copy 16 rows of 64 bytes in two turns, and read back two rows each. The image is
  // copied in bulk, and never passes through registers.
  // CHECK-LABEL: @stages
  // CHECK: gpu.launch {{.*}} workgroup(%[[RING:[a-z0-9]*]] : memref<3x256x16xi8
  // CHECK: fp4.await_inputs
  // CHECK-COUNT-2: fp4.load_to_shared %arg0[{{.*}}] into %[[RING]][
  // CHECK-COUNT-2: fp4.load %[[RING]][{{.*}} vector<4xi32>
  // CHECK: fp4.copy_to_stage %arg2[{{.*}}] into %[[STAGES:[a-z0-9]*]] step
  // CHECK: memref.subview %[[STAGES]]
  // CHECK: %[[SUMS:.*]] = fp4.shared_contract {{.*}} vector({{.*}} : memref<1x1x1024xbf16
  // CHECK: fp4.finish_sums %[[SUMS]]
  func.func @stages(%codes: memref<16x64xi8>, %scales: memref<16x8xf8E4M3FN>,
                    %image: memref<1x1x1x1024xbf16>, %out: memref<8x16xf32>) {
    %c0 = arith.constant 0 : index
    %no_code = arith.constant 0 : i8
    %no_scale = arith.constant 0.0 : f8E4M3FN
    %zero = arith.constant 0.0 : bf16
    %step = arith.constant 0 : i32
    %zeros = arith.constant dense<0.0> : vector<8x16x1xf32>
    %vectors = fp4.view_image %image : memref<1x1x1x1024xbf16> to memref<8x128xbf16>
    fp4.kernel schedule(#schedule) constant_matrix {
      scf.forall (%tile) in (2) {
        %ring = memref.alloc() : !ring
        %stages = memref.alloc() : !stages
        %barriers = memref.alloc() : !barriers
        scf.forall (%subgroup) in (4) {
          %aligned = fp4.assume_aligned %codes rows 16 : memref<16x64xi8>
          %bytes = vector.transfer_read %aligned[%c0, %c0], %no_code {in_bounds = [true, true]}
              : memref<16x64xi8>, vector<16x64xi8>
          %sa = vector.transfer_read %scales[%c0, %c0], %no_scale
              : memref<16x8xf8E4M3FN>, vector<16x8xf8E4M3FN>
          %read = vector.transfer_read %vectors[%c0, %c0], %zero
              : memref<8x128xbf16>, vector<8x128xbf16>
          fp4.fill_stage %bytes into %ring sharers 1 : vector<16x64xi8>, !ring
          %staged = fp4.read_stage %ring : !ring, vector<16x64xi8>
          %a = vector.bitcast %staged : vector<16x64xi8> to vector<16x128xf4E2M1FN>
          fp4.fill_stage %read into %stages step %step of %barriers sharers 4
              : vector<8x128xbf16>, !stages, !barriers
          %x = fp4.read_stage %stages : !stages, vector<8x128xbf16>
          %partials = fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
              vector(%x : vector<8x128xbf16>)
              into(%zeros : vector<8x16x1xf32>) atom(<wgmma, lanes = 8 x 4>)
          %sums = fp4.sum_partials %partials atom(<wgmma, lanes = 8 x 4>)
              : vector<8x16x1xf32> to vector<8x16xf32>
          vector.transfer_write %sums, %out[%c0, %c0] : vector<8x16xf32>, memref<8x16xf32>
        } {mapping = [#gpu.warp<linear_dim_0>]}
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }
}
