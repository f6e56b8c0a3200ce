// RUN: fp4-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected split_k = 1 with group_experts, found 2}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, split_k = 2, group_experts = true>

// -----

// expected-error @+1 {{expected grid = 0 with group_experts, found 8}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, grid = 8, group_experts = true>

// -----

// expected-error @+1 {{expected stage_vector = false with group_experts, found true}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, stage_vector = true, group_experts = true>

// -----

func.func @indices(%ids: memref<16xf32>, %experts: memref<9xi32>, %sources: memref<9x8xi32>) {
  // expected-error @+1 {{expected integer indices of rank 1 or 2, found 'memref<16xf32>'}}
  fp4.group_experts %ids : memref<16xf32> of 4
      outs(%experts, %sources : memref<9xi32>, memref<9x8xi32>)
  return
}

// -----

func.func @sources(%ids: memref<16xi32>, %experts: memref<9xi32>, %sources: memref<9x?xi32>) {
  // expected-error @+1 {{expected sources of tiles x a static number of 'i32', found 'memref<9x?xi32>'}}
  fp4.group_experts %ids : memref<16xi32> of 4
      outs(%experts, %sources : memref<9xi32>, memref<9x?xi32>)
  return
}

// -----

func.func @experts(%ids: memref<16xi32>, %experts: memref<8xi32>, %sources: memref<9x8xi32>) {
  // expected-error @+1 {{expected an 'i32' expert for each tile of 'memref<9x8xi32>', found 'memref<8xi32>'}}
  fp4.group_experts %ids : memref<16xi32> of 4
      outs(%experts, %sources : memref<8xi32>, memref<9x8xi32>)
  return
}

// -----

func.func @rows(%x: tensor<64xf16>, %sources: tensor<9x8xi32>) {
  // expected-error @+1 {{expected a row for each vector, of rank 2 or 3, found 'tensor<64xf16>'}}
  fp4.view_grouped %x by %sources : tensor<64xf16>, tensor<9x8xi32> to tensor<9x8x64xf16>
  return
}

// -----

func.func @tiles(%tiles: tensor<9x4x64xf32>, %sources: tensor<9x8xi32>, %y: tensor<16x64xf32>) {
  // expected-error @+1 {{expected tiles like 'tensor<9x8x64xf32>', found 'tensor<9x4x64xf32>'}}
  fp4.ungroup %tiles by %sources : tensor<9x4x64xf32>, tensor<9x8xi32> outs(%y : tensor<16x64xf32>)
      -> tensor<16x64xf32>
  return
}
