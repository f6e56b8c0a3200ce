// The default schedules of each family of chips. After a change to them that you have measured,
// `scripts/update-defaults` rewrites the checks.

// RUN: fp4-opt %s --fp4-select-schedule=target=cpu | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: fp4-opt %s --fp4-select-schedule=target=sm_80 | FileCheck %s --check-prefixes=CHECK,SM80
// RUN: fp4-opt %s --fp4-select-schedule=target=sm_90 | FileCheck %s --check-prefixes=CHECK,SM90
// RUN: fp4-opt %s --fp4-select-schedule=target=sm_90a | FileCheck %s --check-prefixes=CHECK,SM90A
// RUN: fp4-opt %s --fp4-select-schedule=target=sm_100a | FileCheck %s --check-prefixes=CHECK,SM100
// RUN: fp4-opt %s --fp4-select-schedule=target=sm_120a | FileCheck %s --check-prefixes=CHECK,SM120
// RUN: fp4-opt %s --fp4-select-schedule=target=gfx942 | FileCheck %s --check-prefixes=CHECK,GFX942
// RUN: fp4-opt %s --fp4-select-schedule=target=gfx950 | FileCheck %s --check-prefixes=CHECK,GFX950
// RUN: fp4-opt %s --fp4-select-schedule=target=gfx1250 | FileCheck %s --check-prefixes=CHECK,GFX1250

// CHECK-LABEL: @one_fp4_vector
// CPU: <atom = <simd_dot, lanes = 1 x 1>, rows = 32, step_rows = 4, step_k = 128>
// SM80: <atom = <integer_dot, lanes = 1 x 32>, rows = 4, k_subgroups = 16, step_rows = 2, step_k = 1024, prefetch = 1, resident = 1024>
// SM90: <atom = <integer_dot, lanes = 1 x 32>, rows = 4, k_subgroups = 16, step_rows = 2, step_k = 1024, prefetch = 1, resident = 1024>
// SM90A: <atom = <integer_dot, lanes = 1 x 32>, rows = 4, k_subgroups = 16, step_rows = 2, step_k = 1024, prefetch = 1, resident = 1024>
// SM100: <atom = <half_dot, lanes = 1 x 32>, rows = 52, k_subgroups = 16, step_rows = 4, step_k = 1024, prefetch = 1>
// SM120: <atom = <half_dot, lanes = 1 x 32>, rows = 44, k_subgroups = 16, step_rows = 4, step_k = 1024, prefetch = 1>
// GFX942: <atom = <float_dot, lanes = 1 x 64>, rows = 24, k_subgroups = 8, step_rows = 4, step_k = 2048, prefetch = 1>
// GFX950: <atom = <float_dot, lanes = 1 x 64>, rows = 28, k_subgroups = 8, step_rows = 4, step_k = 2048, prefetch = 1>
// GFX1250: <atom = <scaled_wmma, lanes = 16 x 2>, vectors = 16, rows = 16, k_subgroups = 8, step_rows = 16, step_k = 256, prefetch = 1>
func.func @one_fp4_vector(%a: tensor<7168x16384xf4E2M1FN>, %sa: tensor<7168x1024xf8E4M3FN>,
    %x: tensor<16384xf4E2M1FN>, %sx: tensor<1024xf8E4M3FN>, %y: tensor<7168xf32>) {
  fp4.scaled_matvec matrix(%a, %sa : tensor<7168x16384xf4E2M1FN>, tensor<7168x1024xf8E4M3FN>)
      vector(%x, %sx : tensor<16384xf4E2M1FN>, tensor<1024xf8E4M3FN>) outs(%y : tensor<7168xf32>)
      -> tensor<7168xf32>
  return
}

// CHECK-LABEL: @one_bf16_vector
// CPU: <atom = <simd_dot, lanes = 1 x 1>, rows = 32, step_rows = 4, step_k = 128>
// SM80: <atom = <mma_dot, lanes = 1 x 32>, rows = 20, k_subgroups = 14, step_rows = 2, step_k = 1024, prefetch = 1, resident = 1024>
// SM90: <atom = <mma_dot, lanes = 1 x 32>, rows = 16, k_subgroups = 14, step_rows = 2, step_k = 1024, prefetch = 1, resident = 1024>
// SM90A: <atom = <mma_dot, lanes = 1 x 32>, rows = 16, k_subgroups = 14, step_rows = 2, step_k = 1024, prefetch = 1, resident = 1024>
// SM100: <atom = <mma_dot, lanes = 1 x 32>, rows = 28, k_subgroups = 14, step_rows = 2, step_k = 1024, prefetch = 2>
// SM120: <atom = <mma_dot, lanes = 1 x 32>, rows = 26, k_subgroups = 14, step_rows = 2, step_k = 1024, prefetch = 2>
// GFX942: <atom = <float_dot, lanes = 1 x 64>, rows = 16, k_subgroups = 7, step_rows = 4, step_k = 2048, prefetch = 1>
// GFX950: <atom = <float_dot, lanes = 1 x 64>, rows = 16, k_subgroups = 7, step_rows = 4, step_k = 2048, prefetch = 1>
// GFX1250: <atom = <wmma, lanes = 16 x 2>, vectors = 16, rows = 16, k_subgroups = 8, step_rows = 16, step_k = 128, prefetch = 1>
func.func @one_bf16_vector(%a: tensor<4096x14336xf4E2M1FN>, %sa: tensor<4096x896xf8E4M3FN>,
    %x: tensor<14336xbf16>, %y: tensor<4096xf32>) {
  fp4.scaled_matvec matrix(%a, %sa : tensor<4096x14336xf4E2M1FN>, tensor<4096x896xf8E4M3FN>)
      vector(%x : tensor<14336xbf16>) outs(%y : tensor<4096xf32>) -> tensor<4096xf32>
  return
}

// CHECK-LABEL: @one_f32_vector
// CPU: <atom = <simd_dot, lanes = 1 x 1>, rows = 32, step_rows = 4, step_k = 128>
// SM80: <atom = <float_dot, lanes = 1 x 32>, rows = 20, row_subgroups = 2, k_subgroups = 4, step_rows = 2, step_k = 1024, prefetch = 1>
// SM90: <atom = <float_dot, lanes = 1 x 32>, rows = 16, row_subgroups = 2, k_subgroups = 4, step_rows = 2, step_k = 1024, prefetch = 1>
// SM90A: <atom = <float_dot, lanes = 1 x 32>, rows = 16, row_subgroups = 2, k_subgroups = 4, step_rows = 2, step_k = 1024, prefetch = 1>
// SM100: <atom = <float_dot, lanes = 1 x 32>, rows = 16, row_subgroups = 2, k_subgroups = 4, step_rows = 2, step_k = 1024, prefetch = 1>
// SM120: <atom = <float_dot, lanes = 1 x 32>, rows = 16, row_subgroups = 2, k_subgroups = 4, step_rows = 2, step_k = 1024, prefetch = 1>
// GFX942: <atom = <float_dot, lanes = 4 x 16>, rows = 16, k_subgroups = 8, step_rows = 16, step_k = 512, prefetch = 1>
// GFX950: <atom = <float_dot, lanes = 4 x 16>, rows = 16, k_subgroups = 8, step_rows = 16, step_k = 512, prefetch = 1>
// GFX1250: <atom = <float_dot, lanes = 1 x 32>, rows = 8, row_subgroups = 2, k_subgroups = 4, step_rows = 2, step_k = 1024, prefetch = 1>
func.func @one_f32_vector(%a: tensor<4096x4096xf4E2M1FN>, %sa: tensor<4096x128xf8E8M0FNU>,
    %x: tensor<4096xf32>, %y: tensor<4096xf32>) {
  fp4.scaled_matvec matrix(%a, %sa : tensor<4096x4096xf4E2M1FN>, tensor<4096x128xf8E8M0FNU>)
      vector(%x : tensor<4096xf32>) outs(%y : tensor<4096xf32>) -> tensor<4096xf32>
  return
}

// CHECK-LABEL: @few_vectors
// CPU: <atom = <simd_outer, lanes = 1 x 1>, vectors = 16, rows = 256, step_rows = 256, step_k = 128>
// SM80: <atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 48, k_subgroups = 2, step_rows = 48, step_k = 128, prefetch = 1, resident = 128, prefetch_to_shared = true>
// SM90: <atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 32, step_rows = 32, step_k = 256, prefetch = 1, resident = 256, prefetch_to_shared = true>
// SM90A: <atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 32, step_rows = 32, step_k = 256, prefetch = 1, resident = 256, prefetch_to_shared = true>
// SM100: <atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 32, step_rows = 32, step_k = 256, prefetch = 1, resident = 256, prefetch_to_shared = true>
// SM120: <atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 32, k_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 1, resident = 256, prefetch_to_shared = true>
// GFX942: <atom = <mfma, lanes = 16 x 4>, vectors = 16, rows = 64, row_subgroups = 2, k_subgroups = 4, step_rows = 32, step_k = 256, prefetch = 1>
// GFX950: <atom = <mfma, lanes = 16 x 4>, vectors = 16, rows = 64, row_subgroups = 2, k_subgroups = 4, step_rows = 32, step_k = 256, prefetch = 1>
// GFX1250: <atom = <wmma, lanes = 16 x 2>, vectors = 16, rows = 32, k_subgroups = 8, step_rows = 32, step_k = 128, prefetch = 1>
func.func @few_vectors(%a: tensor<28672x4096xf4E2M1FN>, %sa: tensor<28672x256xf8E4M3FN>,
    %x: tensor<16x4096xbf16>, %y: tensor<16x28672xf32>) {
  fp4.scaled_matvec matrix(%a, %sa : tensor<28672x4096xf4E2M1FN>, tensor<28672x256xf8E4M3FN>)
      vector(%x : tensor<16x4096xbf16>) outs(%y : tensor<16x28672xf32>) -> tensor<16x28672xf32>
  return
}

// CHECK-LABEL: @many_vectors
// CPU: <atom = <simd_outer, lanes = 1 x 1>, vectors = 96, rows = 256, step_rows = 256, step_k = 128>
// SM80: <atom = <mma, lanes = 8 x 4>, vectors = 64, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 128, split_k = 5, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// SM90: <atom = <mma, lanes = 8 x 4>, vectors = 64, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 128, split_k = 2, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// SM90A: <atom = <wgmma, lanes = 8 x 4>, vectors = 128, rows = 128, row_subgroups = 8, step_rows = 16, step_k = 128, prefetch = 4, resident = 256, split_k = 4, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// SM100: <atom = <mma, lanes = 8 x 4>, vectors = 128, rows = 256, row_subgroups = 8, step_rows = 32, step_k = 128, prefetch = 2, resident = 256, split_k = 9, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// SM120: <atom = <mma, lanes = 8 x 4>, vectors = 64, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 128, split_k = 5, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// GFX942: <atom = <mfma, lanes = 16 x 4>, vectors = 64, rows = 256, row_subgroups = 8, step_rows = 32, step_k = 128, prefetch = 2, split_k = 9, epilogue_in_registers = true, share_vectors = true>
// GFX950: <atom = <mfma, lanes = 16 x 4>, vectors = 64, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 256, split_k = 4, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// GFX1250: <atom = <wmma, lanes = 16 x 2>, vectors = 64, rows = 256, row_subgroups = 8, step_rows = 32, step_k = 64, prefetch = 2, resident = 256, split_k = 8, epilogue_in_registers = true, share_vectors = true>
func.func @many_vectors(%a: tensor<4096x14336xf4E2M1FN>, %sa: tensor<4096x896xf8E4M3FN>,
    %x: tensor<128x14336xbf16>, %y: tensor<128x4096xf32>) {
  fp4.scaled_matvec matrix(%a, %sa : tensor<4096x14336xf4E2M1FN>, tensor<4096x896xf8E4M3FN>)
      vector(%x : tensor<128x14336xbf16>) outs(%y : tensor<128x4096xf32>) -> tensor<128x4096xf32>
  return
}

// CHECK-LABEL: @prompt
// CPU: <atom = <simd_outer, lanes = 1 x 1>, vectors = 96, rows = 256, step_rows = 256, step_k = 128>
// SM80: <atom = <mma, lanes = 8 x 4>, vectors = 128, rows = 256, row_subgroups = 8, step_rows = 32, step_k = 128, prefetch = 2, resident = 256, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// SM90: <atom = <mma, lanes = 8 x 4>, vectors = 128, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 256, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// SM90A: <atom = <wgmma, lanes = 8 x 4>, vectors = 128, rows = 256, row_subgroups = 8, step_rows = 32, step_k = 128, prefetch = 4, resident = 256, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true, convert_vectors = true>
// SM100: <atom = <mma, lanes = 8 x 4>, vectors = 128, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 256, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// SM120: <atom = <scaled_mma, lanes = 8 x 4>, vectors = 64, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 256, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// GFX942: <atom = <mfma, lanes = 16 x 4>, vectors = 128, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, epilogue_in_registers = true, share_vectors = true>
// GFX950: <atom = <scaled_mfma, lanes = 16 x 4>, vectors = 128, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true>
// GFX1250: <atom = <scaled_wmma, lanes = 16 x 2>, vectors = 112, rows = 256, row_subgroups = 8, step_rows = 32, step_k = 128, prefetch = 2, epilogue_in_registers = true, share_vectors = true>
func.func @prompt(%a: tensor<28672x4096xf4E2M1FN>, %sa: tensor<28672x128xf8E8M0FNU>,
    %x: tensor<2048x4096xf4E2M1FN>, %sx: tensor<2048x128xf8E8M0FNU>, %y: tensor<2048x28672xf32>) {
  fp4.scaled_matvec matrix(%a, %sa : tensor<28672x4096xf4E2M1FN>, tensor<28672x128xf8E8M0FNU>)
      vector(%x, %sx : tensor<2048x4096xf4E2M1FN>, tensor<2048x128xf8E8M0FNU>)
      outs(%y : tensor<2048x28672xf32>) -> tensor<2048x28672xf32>
  return
}

// CHECK-LABEL: @one_token_of_experts
// CPU: <atom = <simd_dot, lanes = 1 x 1>, rows = 32, step_rows = 4, step_k = 128>
// SM80: <atom = <mma_dot, lanes = 1 x 32>, rows = 8, row_subgroups = 2, k_subgroups = 2, step_rows = 2, step_k = 1024, prefetch = 1, resident = 1024>
// SM90: <atom = <mma_dot, lanes = 1 x 32>, rows = 8, row_subgroups = 2, k_subgroups = 2, step_rows = 2, step_k = 1024, prefetch = 1, resident = 1024>
// SM90A: <atom = <mma_dot, lanes = 1 x 32>, rows = 8, row_subgroups = 2, k_subgroups = 2, step_rows = 2, step_k = 1024, prefetch = 1, resident = 1024>
// SM100: <atom = <mma_dot, lanes = 1 x 32>, rows = 24, row_subgroups = 2, k_subgroups = 2, step_rows = 2, step_k = 1024, prefetch = 2>
// SM120: <atom = <mma_dot, lanes = 1 x 32>, rows = 20, row_subgroups = 2, k_subgroups = 2, step_rows = 2, step_k = 1024, prefetch = 2>
// GFX942: <atom = <float_dot, lanes = 8 x 8>, rows = 64, k_subgroups = 8, step_rows = 32, step_k = 256, prefetch = 1>
// GFX950: <atom = <float_dot, lanes = 8 x 8>, rows = 64, k_subgroups = 8, step_rows = 32, step_k = 256, prefetch = 1>
// GFX1250: <atom = <wmma, lanes = 16 x 2>, vectors = 16, rows = 16, k_subgroups = 8, step_rows = 16, step_k = 128, prefetch = 1>
func.func @one_token_of_experts(%a: tensor<128x1536x2048xf4E2M1FN>,
    %sa: tensor<128x1536x128xf8E4M3FN>, %x: tensor<1x8x2048xbf16>, %ids: tensor<1x8xi32>,
    %y: tensor<1x8x1536xf32>) {
  fp4.scaled_matvec matrix(%a, %sa : tensor<128x1536x2048xf4E2M1FN>, tensor<128x1536x128xf8E4M3FN>)
      vector(%x : tensor<1x8x2048xbf16>) experts(%ids : tensor<1x8xi32>)
      outs(%y : tensor<1x8x1536xf32>) -> tensor<1x8x1536xf32>
  return
}

// CHECK-LABEL: @many_tokens_of_experts
// CPU: <atom = <simd_outer, lanes = 1 x 1>, vectors = 48, rows = 64, step_rows = 64, step_k = 128, group_experts = true>
// SM80: <atom = <mma, lanes = 8 x 4>, vectors = 40, rows = 256, row_subgroups = 8, step_rows = 32, step_k = 128, prefetch = 2, resident = 256, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true, group_experts = true>
// SM90: <atom = <mma, lanes = 8 x 4>, vectors = 40, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 384, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true, group_experts = true>
// SM90A: <atom = <wgmma, lanes = 8 x 4>, vectors = 48, rows = 192, row_subgroups = 12, step_rows = 16, step_k = 128, prefetch = 3, resident = 768, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true, group_experts = true>
// SM100: <atom = <mma, lanes = 8 x 4>, vectors = 40, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 384, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true, group_experts = true>
// SM120: <atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, resident = 256, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true, group_experts = true>
// GFX942: <atom = <mfma, lanes = 16 x 4>, vectors = 32, rows = 256, row_subgroups = 8, step_rows = 32, step_k = 128, prefetch = 2, resident = 1024, epilogue_in_registers = true, share_vectors = true, group_experts = true>
// GFX950: <atom = <mfma, lanes = 16 x 4>, vectors = 48, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, prefetch = 2, prefetch_to_shared = true, epilogue_in_registers = true, share_vectors = true, group_experts = true>
// GFX1250: <atom = <wmma, lanes = 16 x 2>, vectors = 48, rows = 256, row_subgroups = 8, step_rows = 32, step_k = 64, prefetch = 2, epilogue_in_registers = true, share_vectors = true, group_experts = true>
func.func @many_tokens_of_experts(%a: tensor<128x1536x2048xf4E2M1FN>,
    %sa: tensor<128x1536x128xf8E4M3FN>, %x: tensor<512x8x2048xbf16>, %ids: tensor<512x8xi32>,
    %y: tensor<512x8x1536xf32>) {
  fp4.scaled_matvec matrix(%a, %sa : tensor<128x1536x2048xf4E2M1FN>, tensor<128x1536x128xf8E4M3FN>)
      vector(%x : tensor<512x8x2048xbf16>) experts(%ids : tensor<512x8xi32>)
      outs(%y : tensor<512x8x1536xf32>) -> tensor<512x8x1536xf32>
  return
}
