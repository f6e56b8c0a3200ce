// RUN: fp4-opt %s | fp4-opt --mlir-print-local-scope | FileCheck %s
// RUN: fp4-opt %s --mlir-print-op-generic | fp4-opt --mlir-print-local-scope | FileCheck %s
// RUN: fp4-opt %s --emit-bytecode | fp4-opt --mlir-print-local-scope | FileCheck %s

!ring = memref<3x64x16xi8, #gpu.address_space<workgroup>>
!stages = memref<3x1x1x1x1024xbf16, #gpu.address_space<workgroup>>
!stage = memref<1x1x1024xbf16, #gpu.address_space<workgroup>>
!barriers = memref<1x3x2xi64, #gpu.address_space<workgroup>>

// CHECK-LABEL: @kernel
func.func @kernel(%x: tensor<4xf32>) {
  // CHECK: fp4.kernel chained -> tensor<4xf32> {
  fp4.kernel chained -> tensor<4xf32> {
    // CHECK: fp4.yield %arg0 :
    fp4.yield %x : tensor<4xf32>
  }
  // CHECK: fp4.kernel schedule(#fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 16,
  // CHECK-SAME: rows = 64, row_subgroups = 4, step_rows = 16, step_k = 128, prefetch = 2,
  // CHECK-SAME: resident = 256, split_k = 2, prefetch_to_shared = true, cache_matrix = true,
  // CHECK-SAME: vector_subgroups = 2, epilogue_in_registers = true, share_vectors = true>)
  // CHECK-SAME: constant_matrix {
  fp4.kernel schedule(#fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 16, rows = 64,
      row_subgroups = 4, step_rows = 16, step_k = 128, prefetch = 2, resident = 256, split_k = 2,
      prefetch_to_shared = true, cache_matrix = true, vector_subgroups = 2,
      epilogue_in_registers = true, share_vectors = true>) constant_matrix {
  }
  // CHECK: fp4.kernel schedule(#fp4.schedule<atom = <half_dot, lanes = 1 x 32>, rows = 4,
  // CHECK-SAME: k_subgroups = 2, step_rows = 4, step_k = 1024, split_k = 2, atomic = true,
  // CHECK-SAME: grid = 64, wave = 132, stage_vector = true>) {
  fp4.kernel schedule(#fp4.schedule<atom = <half_dot, lanes = 1 x 32>, rows = 4, k_subgroups = 2,
      step_rows = 4, step_k = 1024, split_k = 2, atomic = true, grid = 64, wave = 132,
      stage_vector = true>) {
  }
  return
}

// CHECK-LABEL: @before_a_product
func.func @before_a_product(%x: tensor<128xbf16>, %g: f32, %bytes: tensor<64xi8>,
    %scales: tensor<8xf8E4M3FN>, %image: tensor<1x1x1x1024xbf16>, %n: index) {
  // CHECK: fp4.store_blocks %arg0 : tensor<128xbf16> block(16) outs(%arg0 : {{.*}}) ->
  // CHECK-SAME: tensor<128xbf16>
  fp4.store_blocks %x : tensor<128xbf16> block(16) outs(%x : tensor<128xbf16>) -> tensor<128xbf16>
  // CHECK: fp4.store_blocks %arg0 : tensor<128xbf16> block(16) global_scale(%arg1) outs(%arg2,
  // CHECK-SAME: %arg3 : {{.*}}) -> tensor<64xi8>, tensor<8xf8E4M3FN>
  fp4.store_blocks %x : tensor<128xbf16> block(16) global_scale(%g)
      outs(%bytes, %scales : tensor<64xi8>, tensor<8xf8E4M3FN>) -> tensor<64xi8>, tensor<8xf8E4M3FN>
  // CHECK: fp4.prepare_vectors %arg2, %arg3 : tensor<64xi8>, tensor<8xf8E4M3FN> outs(%arg4 :
  // CHECK-SAME: {{.*}}) -> tensor<1x1x1x1024xbf16>
  fp4.prepare_vectors %bytes, %scales : tensor<64xi8>, tensor<8xf8E4M3FN>
      outs(%image : tensor<1x1x1x1024xbf16>) -> tensor<1x1x1x1024xbf16>
  // CHECK: fp4.view_image %arg4[%arg5] :
  fp4.view_image %image[%n] : tensor<1x1x1x1024xbf16> to tensor<?x128xbf16>
  return
}

// CHECK-LABEL: @subgroup
func.func @subgroup(%a: vector<16x128xf4E2M1FN>, %sa: vector<16x8xf8E4M3FN>, %x: vector<8x128xbf16>,
    %sums: vector<8x16x1xf32>) {
  // CHECK: fp4.contract matrix(%arg0, %arg1 : {{.*}}) vector(%arg2 : {{.*}}) into(%arg3 :
  // CHECK-SAME: {{.*}}) atom(<mma, lanes = 8 x 4>)
  fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
      vector(%x : vector<8x128xbf16>) into(%sums : vector<8x16x1xf32>) atom(<mma, lanes = 8 x 4>)
  // CHECK: fp4.sum_partials %arg3 atom(<mma, lanes = 8 x 4>) :
  fp4.sum_partials %sums atom(<mma, lanes = 8 x 4>) : vector<8x16x1xf32> to vector<16xf32>
  return
}

// CHECK-LABEL: @stages
func.func @stages(%tile: vector<16x64xi8>, %ring: !ring, %x: vector<8x128xbf16>, %stages: !stages,
    %barriers: !barriers, %step: i32, %image: memref<1x1x1x1024xbf16>, %i: index, %more: i1) {
  // CHECK: fp4.fill_stage %arg0 into %arg1 sharers 1 :
  fp4.fill_stage %tile into %ring sharers 1 : vector<16x64xi8>, !ring
  // CHECK: fp4.read_stage %arg1 :
  fp4.read_stage %ring : !ring, vector<16x64xi8>
  // CHECK: fp4.init_stages %arg4 sharers 4 :
  fp4.init_stages %barriers sharers 4 : !barriers
  // CHECK: fp4.fill_stage %arg2 into %arg3 step %arg5 of %arg4 sharers 4 :
  fp4.fill_stage %x into %stages step %step of %barriers sharers 4 : vector<8x128xbf16>, !stages,
      !barriers
  // CHECK: fp4.copy_to_stage %arg6[%arg7, %arg7, %arg7, %arg7] if %arg8 into %arg3 step %arg5
  // CHECK-SAME: of %arg4 sharers 4 :
  fp4.copy_to_stage %image[%i, %i, %i, %i] if %more into %stages step %step of %barriers sharers 4
      : memref<1x1x1x1024xbf16>, !stages, !barriers
  // CHECK: fp4.acquire_stage %arg5 of %arg4 sharers 4 :
  fp4.acquire_stage %step of %barriers sharers 4 : !barriers
  // CHECK: fp4.release_stage %arg5 of %arg4 sharers 4 :
  fp4.release_stage %step of %barriers sharers 4 : !barriers
  return
}

// CHECK-LABEL: @converted
func.func @converted(%tile: vector<8x128xbf16>, %x: vector<1x1x32xf4E2M1FN>,
    %sx: vector<1x1x2xf8E4M3FN>, %pairs: vector<8xbf16>, %stages: !stages, %step: i32, %i: index) {
  // CHECK: fp4.fill_stage %arg0 into %arg4 step %arg5 sharers 4 :
  fp4.fill_stage %tile into %stages step %step sharers 4 : vector<8x128xbf16>, !stages
  // CHECK: fp4.convert_to_stage %arg1, %arg2 : {{.*}} into %arg4 step %arg5 sharers 4 :
  fp4.convert_to_stage %x, %sx : vector<1x1x32xf4E2M1FN>, vector<1x1x2xf8E4M3FN>
      into %stages step %step sharers 4 : !stages
  // CHECK: fp4.store_to_stage %arg3 into %arg4[%arg6, %arg6, %arg6, %arg6, %arg6] :
  fp4.store_to_stage %pairs into %stages[%i, %i, %i, %i, %i] : vector<8xbf16>, !stages
  // CHECK: fp4.fence_stores
  fp4.fence_stores
  return
}

// CHECK-LABEL: @lane
func.func @lane(%a: vector<2x1x32xf4E2M1FN>, %sa: vector<2x1x2xf8E4M3FN>, %x: vector<1x1x32xbf16>,
    %stage: !stage, %sums: vector<2x2x1xf32>) {
  // CHECK: fp4.lane_contract matrix(%arg0, %arg1 : {{.*}}) vector(%arg2 : {{.*}}) into(%arg4 :
  // CHECK-SAME: {{.*}}) atom(<mma, lanes = 8 x 4>) {unfinished}
  fp4.lane_contract matrix(%a, %sa : vector<2x1x32xf4E2M1FN>, vector<2x1x2xf8E4M3FN>)
      vector(%x : vector<1x1x32xbf16>) into(%sums : vector<2x2x1xf32>) atom(<mma, lanes = 8 x 4>)
      {unfinished}
  // CHECK: fp4.shared_contract matrix(%arg0, %arg1 : {{.*}}) vector(%arg3 : {{.*}}) into(%arg4
  // CHECK-SAME: : {{.*}}) atom(<wgmma, lanes = 8 x 4>) {in_flight}
  fp4.shared_contract matrix(%a, %sa : vector<2x1x32xf4E2M1FN>, vector<2x1x2xf8E4M3FN>)
      vector(%stage : !stage) into(%sums : vector<2x2x1xf32>) atom(<wgmma, lanes = 8 x 4>)
      {in_flight}
  // CHECK: fp4.finish_sums %arg4 :
  fp4.finish_sums %sums : vector<2x2x1xf32>
  return
}

// CHECK-LABEL: @memory
func.func @memory(%a: memref<16x64xi8>, %i: index, %inside: i1, %ring: !ring) {
  // CHECK: fp4.assume_aligned %arg0 rows 16 :
  fp4.assume_aligned %a rows 16 : memref<16x64xi8>
  // CHECK: fp4.load %arg0[%arg1, %arg1] if %arg2 alignment 16 streaming {coherent,
  // CHECK-SAME: uniform_dims = 1 : i64, unpadded} :
  fp4.load %a[%i, %i] if %inside alignment 16 streaming {coherent, uniform_dims = 1 : i64, unpadded}
      : memref<16x64xi8>, vector<4xi32>
  // CHECK: fp4.load_to_shared %arg0[%arg1, %arg1] if %arg2 into %arg3[%arg1, %arg1] streaming :
  fp4.load_to_shared %a[%i, %i] if %inside into %ring[%i, %i] streaming : memref<16x64xi8>, !ring
  // CHECK: fp4.load_to_cache %arg0[%arg1, %arg1] if %arg2 :
  fp4.load_to_cache %a[%i, %i] if %inside : memref<16x64xi8>
  // CHECK: fp4.await_loads pending 2 of 4
  fp4.await_loads pending 2 of 4
  // CHECK: fp4.sync_subgroup
  fp4.sync_subgroup
  // CHECK: fp4.any_lane %arg2
  fp4.any_lane %inside
  // CHECK: fp4.await_inputs in_order
  fp4.await_inputs in_order
  // CHECK: fp4.start_next_kernel
  fp4.start_next_kernel
  return
}

// CHECK-LABEL: @arithmetic
func.func @arithmetic(%sum: f32, %values: vector<8xbf16>, %scale: f8E8M0FNU, %bits: i32) {
  // CHECK: fp4.atomic_add %arg0, %arg0
  fp4.atomic_add %sum, %sum
  // CHECK: fp4.encode %arg1 over %arg2 :
  fp4.encode %values over %scale : vector<8xbf16>
  // CHECK: fp4.positive_part %arg3
  fp4.positive_part %bits
  // CHECK: fp4.select_bits 255, %arg3, %arg3
  fp4.select_bits 255, %bits, %bits
  // CHECK: fp4.dot_bytes %arg3, %arg3, %arg3
  fp4.dot_bytes %bits, %bits, %bits
  return
}

// CHECK-LABEL: @matrix_units
func.func @matrix_units(%a: vector<8xbf16>, %x: vector<4xbf16>, %codes: vector<32xf4E2M1FN>,
    %scale: vector<1xf8E8M0FNU>, %stage: !stage, %sums: vector<4xf32>) {
  // CHECK: fp4.multiply_tiles mma_m16n8k16 %arg0, %arg1 into %arg5 :
  fp4.multiply_tiles mma_m16n8k16 %a, %x into %sums : vector<8xbf16>, vector<4xbf16>, vector<4xf32>
  // CHECK: fp4.multiply_tiles mfma_16x16x16 %arg1, %arg1 into %arg5 :
  fp4.multiply_tiles mfma_16x16x16 %x, %x into %sums : vector<4xbf16>, vector<4xbf16>, vector<4xf32>
  // CHECK: fp4.multiply_tiles mfma_scale_16x16x128 %arg2, %arg2 scales(%arg3, %arg3 : {{.*}})
  // CHECK-SAME: into %arg5 :
  fp4.multiply_tiles mfma_scale_16x16x128 %codes, %codes
      scales(%scale, %scale : vector<1xf8E8M0FNU>, vector<1xf8E8M0FNU>) into %sums
      : vector<32xf4E2M1FN>, vector<32xf4E2M1FN>, vector<4xf32>
  // CHECK: fp4.fence_fragments %arg0, %arg5 :
  fp4.fence_fragments %a, %sums : vector<8xbf16>, vector<4xf32>
  // CHECK: fp4.start_multiply wgmma_m64k16 %arg0, %arg4 at 128 into %arg5 :
  fp4.start_multiply wgmma_m64k16 %a, %stage at 128 into %sums : vector<8xbf16>, !stage,
      vector<4xf32>
  // CHECK: fp4.await_multiplies pending 1
  fp4.await_multiplies pending 1
  // CHECK: fp4.await_multiplies pending 0 for %arg5 :
  fp4.await_multiplies pending 0 for %sums : vector<4xf32>
  return
}

// CHECK-LABEL: @host
func.func @host(%m: index, %rows: index) {
  // CHECK: fp4.check_size "M of outs" expected %arg0 found %arg1
  fp4.check_size "M of outs" expected %m found %rows
  // CHECK: fp4.result_size argument 2 dim 0 is %arg0
  fp4.result_size argument 2 dim 0 is %m
  // CHECK: fp4.variant @host if %arg0 at_most 16
  fp4.variant @host if %m at_most 16
  return
}

// CHECK-LABEL: @experts
func.func @experts(%ids: tensor<16xi64>, %experts: tensor<9xi32>, %sources: tensor<9x8xi32>,
    %x: tensor<16x64xf32>, %needed: i1) {
  // CHECK: fp4.group_experts %arg0 : tensor<16xi64> of 4 outs(%arg1, %arg2 :
  fp4.group_experts %ids : tensor<16xi64> of 4
      outs(%experts, %sources : tensor<9xi32>, tensor<9x8xi32>) -> tensor<9xi32>, tensor<9x8xi32>
  // CHECK: %[[TILES:.*]] = fp4.view_grouped %arg3 by %arg2 :
  %tiles = fp4.view_grouped %x by %sources : tensor<16x64xf32>, tensor<9x8xi32> to tensor<9x8x64xf32>
  // CHECK: fp4.ungroup %[[TILES]] by %arg2 : {{.*}} outs(%arg3 :
  fp4.ungroup %tiles by %sources : tensor<9x8x64xf32>, tensor<9x8xi32>
      outs(%x : tensor<16x64xf32>) -> tensor<16x64xf32>
  // CHECK: fp4.needs matrix if %arg4 tile if %arg4
  fp4.needs matrix if %needed tile if %needed
  return
}
