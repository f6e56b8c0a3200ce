// RUN: fp4-opt %s --split-input-file --verify-diagnostics

func.func @two_grids() {
  // expected-error @+1 {{expected one op with a region, for the workgroups, found 2}}
  fp4.kernel {
    scf.forall (%i) in (4) {}
    scf.forall (%i) in (4) {}
  }
  return
}

// -----

func.func @yield(%x: tensor<4xf16>) {
  // expected-error @+1 {{expected to yield ('tensor<4xf32>'), found ('tensor<4xf16>')}}
  fp4.kernel -> tensor<4xf32> {
    fp4.yield %x : tensor<4xf16>
  }
  return
}

// -----

func.func @nested() {
  fp4.kernel {
    // expected-error @+1 {{expected to be launched by a function, found it in another kernel}}
    fp4.kernel {}
  }
  return
}

// -----

func.func @no_schedule(%a: vector<16x128xf4E2M1FN>, %sa: vector<16x8xf8E4M3FN>,
    %x: vector<8x128xbf16>, %sums: vector<8x16x1xf32>) {
  fp4.kernel {
    // expected-error @+1 {{expected its kernel to have a schedule, found none}}
    fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
        vector(%x : vector<8x128xbf16>) into(%sums : vector<8x16x1xf32>) atom(<mma, lanes = 8 x 4>)
  }
  return
}

// -----

func.func @unscheduled_product(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>,
    %x: tensor<64xf16>, %y: tensor<8xf32>) {
  fp4.kernel schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16,
      step_rows = 16, step_k = 128>) {
    // expected-error @+1 {{expected a copy of its kernel's schedule}}
    fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
        vector(%x : tensor<64xf16>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
  }
  return
}

// -----

func.func @other_atom(%a: vector<16x128xf4E2M1FN>, %sa: vector<16x8xf8E4M3FN>,
    %x: vector<8x128xbf16>, %sums: vector<8x16x1xf32>) {
  fp4.kernel schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16,
      step_rows = 16, step_k = 128>) {
    // expected-error @+1 {{expected the atom of its kernel's schedule, #fp4.atom<mma, lanes = 8 x 4>, found #fp4.atom<wgmma}}
    fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
        vector(%x : vector<8x128xbf16>) into(%sums : vector<8x16x1xf32>)
        atom(<wgmma, lanes = 8 x 4>)
  }
  return
}

// -----

func.func @other_step(%a: vector<16x128xf4E2M1FN>, %sa: vector<16x8xf8E4M3FN>,
    %x: vector<8x128xbf16>, %sums: vector<8x16x1xf32>) {
  fp4.kernel schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16,
      step_rows = 16, step_k = 256>) {
    // expected-error @+1 {{expected the step of its kernel's schedule, 'vector<16x256xf4E2M1FN>', found 'vector<16x128xf4E2M1FN>'}}
    fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
        vector(%x : vector<8x128xbf16>) into(%sums : vector<8x16x1xf32>) atom(<mma, lanes = 8 x 4>)
  }
  return
}

// -----

func.func @other_vectors(%a: vector<16x128xf4E2M1FN>, %sa: vector<16x8xf8E4M3FN>,
    %x: vector<8x128xbf16>, %sums: vector<8x16x1xf32>) {
  fp4.kernel schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 16,
      step_rows = 16, step_k = 128>) {
    // expected-error @+1 {{expected a subgroup's vectors of its kernel's schedule, 16, found 8}}
    fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
        vector(%x : vector<8x128xbf16>) into(%sums : vector<8x16x1xf32>) atom(<mma, lanes = 8 x 4>)
  }
  return
}

// -----

func.func @block_ranks(%x: memref<32xf16>, %out: memref<1x32xf16>) {
  // expected-error @+1 {{expected one or two outputs of the source's rank, found 'memref<1x32xf16>'}}
  fp4.store_blocks %x : memref<32xf16> block(16) outs(%out : memref<1x32xf16>)
  return
}

// -----

func.func @block_types(%x: memref<32xf16>, %out: memref<32xf32>) {
  // expected-error @+1 {{expected a copy of whole bytes, or floats into bytes and the block's scales; found}}
  fp4.store_blocks %x : memref<32xf16> block(16) outs(%out : memref<32xf32>)
  return
}

// -----

func.func @image_source(%x: tensor<8x128xf32>, %image: tensor<1x1x1x1024xbf16>) {
  // expected-error @+1 {{expected 16-bit floats, or bytes with their scales; found}}
  fp4.prepare_vectors %x : tensor<8x128xf32> outs(%image : tensor<1x1x1x1024xbf16>)
      -> tensor<1x1x1x1024xbf16>
  return
}

// -----

func.func @image_shape(%x: tensor<1x1x1x512xbf16>) {
  // expected-error @+1 {{expected an image of [L x] K/128 x pieces x N/8 x 1024 16-bit floats for vectors of rank 2, found}}
  fp4.view_image %x : tensor<1x1x1x512xbf16> to tensor<8x128xbf16>
  return
}

// -----

func.func @image_sizes(%x: tensor<1x1x1x1024xbf16>) {
  // expected-error @+1 {{expected 1 dynamic sizes, found 0}}
  fp4.view_image %x : tensor<1x1x1x1024xbf16> to tensor<?x128xbf16>
  return
}

// -----

func.func @vector_scales(%a: vector<16x128xf4E2M1FN>, %sa: vector<16x8xf8E4M3FN>,
    %x: vector<8x128xf4E2M1FN>, %sums: vector<8x16x1xf32>) {
  // expected-error @+1 {{expected vector scales of 'f8E4M3FN' with an FP4 vector, and none with any other}}
  fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
      vector(%x : vector<8x128xf4E2M1FN>) into(%sums : vector<8x16x1xf32>)
      atom(<mma, lanes = 8 x 4>)
  return
}

// -----

func.func @vector_format(%a: vector<16x128xf4E2M1FN>, %sa: vector<16x8xf8E4M3FN>,
    %x: vector<8x128xf32>, %sums: vector<8x16x1xf32>) {
  // expected-error @+1 {{expected an FP4 or 16-bit vector for the atom, found 'vector<8x128xf32>'}}
  fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
      vector(%x : vector<8x128xf32>) into(%sums : vector<8x16x1xf32>) atom(<mma, lanes = 8 x 4>)
  return
}

// -----

func.func @partial_atom(%a: vector<16x128xf4E2M1FN>, %sa: vector<16x8xf8E4M3FN>,
    %x: vector<4x128xbf16>, %sums: vector<4x16x1xf32>) {
  // expected-error @+1 {{expected a multiple of 8 vectors for the atom, found 4}}
  fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
      vector(%x : vector<4x128xbf16>) into(%sums : vector<4x16x1xf32>) atom(<mma, lanes = 8 x 4>)
  return
}

// -----

func.func @scale_shape(%a: vector<16x128xf4E2M1FN>, %sa: vector<16x4xf8E4M3FN>,
    %x: vector<8x128xbf16>, %sums: vector<8x16x1xf32>) {
  // expected-error @+1 {{expected matrix scales of type 'vector<16x8xf8E4M3FN>', found 'vector<16x4xf8E4M3FN>'}}
  fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x4xf8E4M3FN>)
      vector(%x : vector<8x128xbf16>) into(%sums : vector<8x16x1xf32>) atom(<mma, lanes = 8 x 4>)
  return
}

// -----

func.func @partials(%x: vector<8x16x2xf32>) {
  // expected-error @+1 {{expected partial sums of type 'vector<8x16x1xf32>', found 'vector<8x16x2xf32>'}}
  fp4.sum_partials %x atom(<mma, lanes = 8 x 4>) : vector<8x16x2xf32> to vector<8x16xf32>
  return
}

// -----

func.func @sums(%x: vector<8x16x1xf32>) {
  // expected-error @+1 {{expected a result of type 'vector<16xf32>', found 'vector<8xf32>'}}
  fp4.sum_partials %x atom(<mma, lanes = 8 x 4>) : vector<8x16x1xf32> to vector<8xf32>
  return
}
