// RUN: fp4-opt %s --fp4-kernel-pipeline=target=sm_90 | FileCheck %s
// RUN: fp4-compile %s --target=sm_90 | FileCheck %s --check-prefix=PTX
// RUN: fp4-compile %s --target=sm_100a | FileCheck %s --check-prefix=BLACKWELL

// Three steps of codes, scales and vectors for eight subgroups are more than a
// kernel can declare. A step is 4 + 1 + 8 loads a lane.
// CHECK: gpu.launch_func {{.*}} dynamic_shared_memory_size
// CHECK: gpu.dynamic_shared_memory
// CHECK-DAG: to memref<3x1024x16xi8, #gpu.address_space<workgroup>>
// CHECK-DAG: to memref<3x256x4xi8, #gpu.address_space<workgroup>>
// CHECK-DAG: to memref<3x2048x16xi8, #gpu.address_space<workgroup>>
// CHECK-COUNT-26: fp4.load_to_shared
// CHECK: scf.for
// CHECK-COUNT-13: fp4.load_to_shared
// CHECK: fp4.await_loads pending 2 of 13
// CHECK-NEXT: fp4.sync_subgroup
// Large scales take a branch of their own.
// CHECK: fp4.any_lane
// CHECK-NEXT: scf.if
// CHECK: fp4.multiply_tiles

// PTX: .extern .shared .align 16
// PTX: cp.async.cg.shared.global.L2::128B [{{.*}}], [{{.*}}], 16;
// PTX: cp.async.ca.shared.global.L2::128B [{{.*}}], [{{.*}}], 4;
// PTX: cp.async.wait_group 2;

// BLACKWELL: cvt.rn.f16x2.e2m1x2
// BLACKWELL: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
func.func @f(
    %a: tensor<4096x8192xf4E2M1FN>, %sa: tensor<4096x256xf8E8M0FNU>,
    %x: tensor<16x8192xbf16>) -> tensor<16x4096xf32> {
  %init = arith.constant dense<0.0> : tensor<16x4096xf32>
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<4096x8192xf4E2M1FN>, tensor<4096x256xf8E8M0FNU>)
      vector(%x : tensor<16x8192xbf16>)
      outs(%init : tensor<16x4096xf32>)
      schedule(#fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 32, k_subgroups = 8,
                             step_rows = 32, step_k = 128, prefetch = 2, prefetch_to_shared = true>)
      -> tensor<16x4096xf32>
  return %y : tensor<16x4096xf32>
}
