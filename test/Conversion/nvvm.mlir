// RUN: fp4-opt %s --convert-fp4-to-nvvm | FileCheck %s

!ring = memref<3x64x16xi8, #gpu.address_space<workgroup>>
!stages = memref<2x1x2x1x1024xbf16, #gpu.address_space<workgroup>>
!stage = memref<1x1x2048xbf16, #gpu.address_space<workgroup>>
!barriers = memref<1x2x2xi64, #gpu.address_space<workgroup>>

module attributes {fp4.target = "sm_90a"} {
  gpu.module @kernels attributes {fp4.owned} {
    // CHECK-LABEL: @ring
    // CHECK: "cp.async.cg.shared.global.L2::128B [$0], [$1], 16, $2;"
    // CHECK: "@$2 cp.async.ca.shared.global.L2::128B [$0], [$1], 16;"
    // CHECK: nvvm.cp.async.commit.group
    // CHECK-NEXT: nvvm.cp.async.wait.group 2
    // CHECK-NEXT: nvvm.bar.warp.sync
    // CHECK: "@$1 prefetch.global.L2 [$0];"
    func.func @ring(%a: memref<64xi8>, %i: index, %inside: i1, %ring: !ring) {
      fp4.load_to_shared %a[%i] if %inside into %ring[%i, %i] streaming : memref<64xi8>, !ring
      fp4.load_to_shared %a[%i] if %inside into %ring[%i, %i] {unpadded} : memref<64xi8>, !ring
      fp4.await_loads pending 2 of 2
      fp4.sync_subgroup
      fp4.load_to_cache %a[%i] if %inside : memref<64xi8>
      return
    }

    // CHECK-LABEL: @overlap
    // CHECK-NEXT: nvvm.griddepcontrol launch_dependents
    // CHECK-NEXT: nvvm.griddepcontrol wait
    // CHECK-NEXT: nvvm.griddepcontrol wait
    // CHECK-NEXT: nvvm.griddepcontrol launch_dependents
    func.func @overlap() {
      fp4.await_inputs
      fp4.await_inputs in_order
      return
    }

    // CHECK-LABEL: @mma
    // CHECK: nvvm.mma.sync {{.*}}mma_type<bf16>{{.*}} shape = #nvvm.shape<m = 16, n = 8, k = 16>
    func.func @mma(%a: vector<8xbf16>, %x: vector<4xbf16>, %sums: vector<4xf32>) -> vector<4xf32> {
      %0 = fp4.multiply_tiles mma_m16n8k16 %a, %x into %sums
          : vector<8xbf16>, vector<4xbf16>, vector<4xf32>
      return %0 : vector<4xf32>
    }

    // A stage is full after one arrival and its bytes, and free after each of the four warps.
    // CHECK-LABEL: @init
    // CHECK: scf.if
    // CHECK:   mbarrier.init{{.*}}, %c1_i32
    // CHECK:   mbarrier.init{{.*}}, %c4_i32
    // CHECK:   mbarrier.init{{.*}}, %c1_i32
    // CHECK:   mbarrier.init{{.*}}, %c4_i32
    // CHECK-NEXT: nvvm.fence.proxy
    func.func @init(%barriers: !barriers) {
      fp4.init_stages %barriers sharers 4 : !barriers
      return
    }

    // CHECK-LABEL: @store
    // CHECK: nvvm.stmatrix {{.*}} : !llvm.ptr<3>, i32, i32, i32, i32
    // CHECK-NEXT: nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>
    func.func @store(%pairs: vector<8xbf16>, %stages: !stages, %i: index) {
      fp4.store_to_stage %pairs into %stages[%i, %i, %i, %i, %i] : vector<8xbf16>, !stages
      fp4.fence_stores
      return
    }

    // The first warp waits until the stage is free, and one of its lanes copies two tiles.
    // CHECK-LABEL: @copy
    // CHECK: %[[FIRST_WARP:.*]] = nvvm.vote.sync any
    // CHECK: scf.if %[[FIRST_WARP]]
    // CHECK:   mbarrier.try_wait.parity
    // CHECK:   %[[LANE:.*]] = nvvm.elect.sync
    // CHECK:   mbarrier.arrive.expect_tx{{.*}} %c4096_i32, %[[LANE]]
    // CHECK-COUNT-2: cp.async.bulk{{.*}} %c2048_i32, %{{.*}}, %[[LANE]]
    func.func @copy(%image: memref<4x1x1x1024xbf16>, %i: index, %step: i32, %stages: !stages,
                    %barriers: !barriers) {
      fp4.copy_to_stage %image[%i, %i, %i, %i] into %stages step %step of %barriers sharers 4
          : memref<4x1x1x1024xbf16>, !stages, !barriers
      return
    }

    // A branch among the instructions would make ptxas serialize them.
    // CHECK-LABEL: @wgmma
    // CHECK-NOT: scf.if
    // CHECK: mbarrier.try_wait.parity
    // CHECK: "wgmma.fence.sync.aligned;"
    // CHECK: "wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {$0, {{.*}}, $7},
    // CHECK-SAME: {$8, $9, $10, $11}, $12, 1, 1, 1, 0;"
    // CHECK: nvvm.wgmma.commit.group.sync.aligned
    // CHECK: "wgmma.wait_group.sync.aligned 1;"
    // CHECK-NOT: scf.if
    // CHECK: "@$1 mbarrier.arrive.shared::cta.b64 _, [$0];"
    // CHECK-NOT: commit
    // CHECK: "wgmma.wait_group.sync.aligned 0;"
    func.func @wgmma(%a: vector<8xbf16>, %stage: !stage, %sums: vector<8xf32>, %step: i32,
                     %barriers: !barriers) -> vector<8xf32> {
      fp4.acquire_stage %step of %barriers sharers 4 : !barriers
      %ready:2 = fp4.fence_fragments %a, %sums : vector<8xbf16>, vector<8xf32>
      %next = fp4.start_multiply wgmma_m64k16 %ready#0, %stage at 128 into %ready#1
          : vector<8xbf16>, !stage, vector<8xf32>
      fp4.await_multiplies pending 1
      fp4.release_stage %step of %barriers sharers 4 : !barriers
      %done = fp4.await_multiplies pending 0 for %next : vector<8xf32>
      return %done : vector<8xf32>
    }
  }
}
