// RUN: fp4-opt %s --split-input-file --verify-diagnostics

func.func @image_atom(%a: vector<2x1x32xf4E2M1FN>, %sa: vector<2x1x2xf8E4M3FN>,
    %x: vector<1x1x32xbf16>, %sums: vector<2x2x1xf32>) {
  // expected-error @+1 {{expected an atom that reads its vectors where the op has them, found #fp4.atom<wgmma}}
  fp4.lane_contract matrix(%a, %sa : vector<2x1x32xf4E2M1FN>, vector<2x1x2xf8E4M3FN>)
      vector(%x : vector<1x1x32xbf16>) into(%sums : vector<2x2x1xf32>) atom(<wgmma, lanes = 8 x 4>)
  return
}

// -----

func.func @fragment(%a: vector<2x1x32xf4E2M1FN>, %sa: vector<2x1x2xf8E4M3FN>,
    %x: vector<2x1x32xbf16>, %sums: vector<2x2x1xf32>) {
  // expected-error @+1 {{expected vector of type 'vector<1x1x32xbf16>', found 'vector<2x1x32xbf16>'}}
  fp4.lane_contract matrix(%a, %sa : vector<2x1x32xf4E2M1FN>, vector<2x1x2xf8E4M3FN>)
      vector(%x : vector<2x1x32xbf16>) into(%sums : vector<2x2x1xf32>) atom(<mma, lanes = 8 x 4>)
  return
}

// -----

func.func @stage(%a: vector<2x1x32xf4E2M1FN>, %sa: vector<2x1x2xf8E4M3FN>,
    %x: memref<1x1x2048xbf16, #gpu.address_space<workgroup>>, %sums: vector<2x2x1xf32>) {
  // expected-error @+1 {{expected a stage of 1 x pieces x 1024 elements, which are bf16 for MXFP4, found}}
  fp4.shared_contract matrix(%a, %sa : vector<2x1x32xf4E2M1FN>, vector<2x1x2xf8E4M3FN>)
      vector(%x : memref<1x1x2048xbf16, #gpu.address_space<workgroup>>)
      into(%sums : vector<2x2x1xf32>) atom(<wgmma, lanes = 8 x 4>)
  return
}

// -----

func.func @wgmma_in_registers(%a: vector<8xbf16>, %x: vector<4xbf16>, %sums: vector<4xf32>) {
  // expected-error @+1 {{expected an instruction that takes its vectors in registers, found wgmma_m64k16}}
  fp4.multiply_tiles wgmma_m64k16 %a, %x into %sums : vector<8xbf16>, vector<4xbf16>, vector<4xf32>
  return
}

// -----

func.func @mixed_fragments(%a: vector<8xbf16>, %x: vector<4xf16>, %sums: vector<4xf32>) {
  // expected-error @+1 {{expected 16-bit fragments of one type, and no scales, found}}
  fp4.multiply_tiles mma_m16n8k16 %a, %x into %sums : vector<8xbf16>, vector<4xf16>, vector<4xf32>
  return
}

// -----

func.func @unscaled_fragments(%a: vector<32xf4E2M1FN>, %x: vector<32xf4E2M1FN>,
    %sums: vector<4xf32>) {
  // expected-error @+1 {{expected FP4 fragments with scales, found}}
  fp4.multiply_tiles mfma_scale_16x16x128 %a, %x into %sums : vector<32xf4E2M1FN>,
      vector<32xf4E2M1FN>, vector<4xf32>
  return
}

// -----

func.func @other_instruction(%a: vector<8xf16>, %x: vector<4xf16>, %sums: vector<4xf32>) {
  // expected-error @+1 {{expected matrix of type 'vector<4xf16>', found 'vector<8xf16>'}}
  fp4.multiply_tiles mfma_16x16x16 %a, %x into %sums : vector<8xf16>, vector<4xf16>, vector<4xf32>
  return
}

// -----

func.func @mma_in_shared_memory(%a: vector<8xbf16>,
    %stage: memref<1x1x1024xbf16, #gpu.address_space<workgroup>>, %sums: vector<4xf32>) {
  // expected-error @+1 {{expected an instruction that reads its vectors in shared memory, found mma_m16n8k16}}
  fp4.start_multiply mma_m16n8k16 %a, %stage at 0 into %sums : vector<8xbf16>,
      memref<1x1x1024xbf16, #gpu.address_space<workgroup>>, vector<4xf32>
  return
}

// -----

func.func @stage_type(%a: vector<8xbf16>,
    %stage: memref<1x1x1024xf16, #gpu.address_space<workgroup>>, %sums: vector<4xf32>) {
  // expected-error @+1 {{expected a stage of 'bf16', found}}
  fp4.start_multiply wgmma_m64k16 %a, %stage at 0 into %sums : vector<8xbf16>,
      memref<1x1x1024xf16, #gpu.address_space<workgroup>>, vector<4xf32>
  return
}

// -----

func.func @sums(%a: vector<8xbf16>, %stage: memref<1x1x1024xbf16, #gpu.address_space<workgroup>>,
    %sums: vector<6xf32>) {
  // expected-error @+1 {{expected a multiple of 4 sums for the atom, found 6}}
  fp4.start_multiply wgmma_m64k16 %a, %stage at 0 into %sums : vector<8xbf16>,
      memref<1x1x1024xbf16, #gpu.address_space<workgroup>>, vector<6xf32>
  return
}

// -----

func.func @indices(%a: memref<16x64xi8>, %i: index) {
  // expected-error @+1 {{expected 2 indices, found 1}}
  fp4.load %a[%i] alignment 16 : memref<16x64xi8>, vector<4xi32>
  return
}

// -----

func.func @uniform_dims(%a: memref<16x64xi8>, %i: index) {
  // expected-error @+1 {{expected fewer than 2 uniform dimensions, found 2}}
  fp4.load %a[%i, %i] alignment 16 {uniform_dims = 2} : memref<16x64xi8>, vector<4xi32>
  return
}

// -----

func.func @slots(%a: memref<16x64xi8>, %i: index,
    %ring: memref<3x64x2xi8, #gpu.address_space<workgroup>>) {
  // expected-error @+1 {{expected slots of 4, 8 or 16 bytes, found}}
  fp4.load_to_shared %a[%i, %i] into %ring[%i, %i] : memref<16x64xi8>,
      memref<3x64x2xi8, #gpu.address_space<workgroup>>
  return
}

// -----

func.func @no_image(%a: memref<16x64xi8>, %i: index, %step: i32,
    %stages: memref<3x1x1x1x1024xbf16, #gpu.address_space<workgroup>>,
    %barriers: memref<1x3x2xi64, #gpu.address_space<workgroup>>) {
  // expected-error @+1 {{expected the image of 'fp4.prepare_vectors', found 'memref<16x64xi8>'}}
  fp4.copy_to_stage %a[%i, %i] into %stages step %step of %barriers sharers 4 : memref<16x64xi8>,
      memref<3x1x1x1x1024xbf16, #gpu.address_space<workgroup>>,
      memref<1x3x2xi64, #gpu.address_space<workgroup>>
  return
}

// -----

func.func @no_barriers(%tile: vector<8x128xbf16>,
    %stages: memref<3x1x1x1x1024xbf16, #gpu.address_space<workgroup>>) {
  // expected-error @+1 {{expected a static ring of 4, 8 or 16 bytes a piece, or the stages of an image with a step; found}}
  fp4.fill_stage %tile into %stages sharers 4 : vector<8x128xbf16>,
      memref<3x1x1x1x1024xbf16, #gpu.address_space<workgroup>>
  return
}

// -----

func.func @unfilled(%ring: memref<3x64x16xi8, #gpu.address_space<workgroup>>) {
  // expected-error @+1 {{expected an 'fp4.fill_stage' of the same stages before it in its block, found none}}
  fp4.read_stage %ring : memref<3x64x16xi8, #gpu.address_space<workgroup>>, vector<16x64xi8>
  return
}

// -----

func.func @other_tile(%tile: vector<16x64xi8>,
    %ring: memref<3x64x16xi8, #gpu.address_space<workgroup>>) {
  fp4.fill_stage %tile into %ring sharers 1 : vector<16x64xi8>,
      memref<3x64x16xi8, #gpu.address_space<workgroup>>
  // expected-error @+1 {{expected the type of the tile in the stage, 'vector<16x64xi8>', found 'vector<8x64xi8>'}}
  fp4.read_stage %ring : memref<3x64x16xi8, #gpu.address_space<workgroup>>, vector<8x64xi8>
  return
}

// -----

!stages = memref<2x1x1x1x1024xbf16, #gpu.address_space<workgroup>>
func.func @f(%x: vector<1x1x32xf4E2M1FN>,
             %stages: !stages, %step: i32) {
  // expected-error @+1 {{expected scales exactly for FP4 vectors, found none}}
  fp4.convert_to_stage %x : vector<1x1x32xf4E2M1FN>
      into %stages step %step sharers 4 : !stages
  return
}

// -----

!stages = memref<2x1x1x1x1024xbf16, #gpu.address_space<workgroup>>
func.func @f(%x: vector<1x1x32xf4E2M1FN>, %sx: vector<1x1x1xf8E4M3FN>,
             %stages: !stages, %step: i32) {
  // expected-error @+1 {{expected scales of 'vector<1x1x2xf8E4M3FN>', found 'vector<1x1x1xf8E4M3FN>'}}
  fp4.convert_to_stage %x, %sx : vector<1x1x32xf4E2M1FN>, vector<1x1x1xf8E4M3FN>
      into %stages step %step sharers 4 : !stages
  return
}

// -----

!stages = memref<2x1x1x1x1024xbf16, #gpu.address_space<workgroup>>
func.func @f(%x: vector<1x1x32xf16>,
             %stages: !stages, %step: i32) {
  // expected-error @+1 {{expected static stages with whole tiles of one f16 piece or two bf16 ones, found}}
  fp4.convert_to_stage %x : vector<1x1x32xf16>
      into %stages step %step sharers 4 : !stages
  return
}

// -----

!stages = memref<2x1x1x1x8192xbf16, #gpu.address_space<workgroup>>
func.func @f(%x: vector<1x1x32xbf16>,
             %stages: !stages, %step: i32) {
  // expected-error @+1 {{expected a fragment with which 4 subgroups just fill a stage of}}
  fp4.convert_to_stage %x : vector<1x1x32xbf16>
      into %stages step %step sharers 4 : !stages
  return
}

// -----

!stages = memref<2x1x1x1x1024xbf16, #gpu.address_space<workgroup>>
func.func @f(%pairs: vector<4xbf16>, %stages: !stages, %i: index) {
  // expected-error @+1 {{expected four pairs, found 'vector<4xbf16>'}}
  fp4.store_to_stage %pairs into %stages[%i, %i, %i, %i, %i] : vector<4xbf16>, !stages
  return
}

// -----

!stages = memref<2x1x1x1x1024xbf16>
func.func @f(%pairs: vector<8xbf16>, %stages: !stages, %i: index) {
  // expected-error @+1 {{expected dense stages in workgroup memory, found}}
  fp4.store_to_stage %pairs into %stages[%i, %i, %i, %i, %i] : vector<8xbf16>, !stages
  return
}
