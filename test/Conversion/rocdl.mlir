// RUN: fp4-opt %s --fp4-select-schedule=target=gfx950 --convert-fp4-to-rocdl \
// RUN:   | FileCheck %s --check-prefixes=CHECK,CDNA4
// RUN: fp4-opt %s --fp4-select-schedule=target=gfx942 --convert-fp4-to-rocdl \
// RUN:   | FileCheck %s --check-prefixes=CHECK,CDNA3
// RUN: not fp4-opt %s --fp4-select-schedule=target=sm_90 --convert-fp4-to-rocdl 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NVIDIA

// NVIDIA: error: {{.*}}AMD{{.*}}sm_90

!ring = memref<3x64x16xi8, #gpu.address_space<workgroup>>

gpu.module @kernels attributes {fp4.owned} {
  // CHECK-LABEL: @dot
  // CHECK: llvm.call_intrinsic "llvm.amdgcn.perm"
  // CHECK: llvm.call_intrinsic "llvm.amdgcn.sdot4"
  func.func @dot(%codes: i32, %bytes: i32, %sum: i32) -> i32 {
    %0 = fp4.positive_part %codes
    %1 = fp4.dot_bytes %0, %bytes, %sum
    return %1 : i32
  }

  // A lane that must not load gets an offset past the buffer, where it reads zeros.
  // CHECK-LABEL: @load
  // CHECK-DAG: %[[PAST:.*]] = arith.constant -2147483648 : i32
  // CHECK-DAG: %[[BYTES:.*]] = arith.constant 1024 : i64
  // CHECK: %[[OFFSET:.*]] = arith.select %arg2, %{{.*}}, %[[PAST]]
  // CHECK: %[[BUFFER:.*]] = rocdl.make.buffer.rsrc {{.*}}, %[[BYTES]],
  // CHECK: rocdl.raw.ptr.buffer.load %[[BUFFER]], %[[OFFSET]], {{.*}} : vector<4xi32>
  // CHECK-NEXT: rocdl.sched.barrier
  func.func @load(%a: memref<16x64xi8>, %i: index, %inside: i1) -> vector<4xi32> {
    %0 = fp4.load %a[%i, %i] if %inside alignment 16 streaming : memref<16x64xi8>, vector<4xi32>
    return %0 : vector<4xi32>
  }

  // Its offset may need more than 32 bits, so it is left to the portable lowering.
  // CHECK-LABEL: @unbounded_load
  // CHECK-NEXT: fp4.load
  func.func @unbounded_load(%a: memref<?x64xi8>, %i: index) -> vector<4xi32> {
    %0 = fp4.load %a[%i, %i] alignment 16 : memref<?x64xi8>, vector<4xi32>
    return %0 : vector<4xi32>
  }

  // 3960 waits until at most eight loads are in flight.
  // CHECK-LABEL: @ring
  // CDNA4: rocdl.raw.ptr.buffer.load.lds
  // CDNA4: rocdl.s.waitcnt 3960
  // CDNA3: fp4.load_to_shared
  // CHECK: llvm.fence syncscope("wavefront") acq_rel
  // CHECK-NEXT: llvm.amdgcn.wave.barrier
  func.func @ring(%a: memref<16x64xi8>, %i: index, %ring: !ring) {
    fp4.load_to_shared %a[%i, %i] into %ring[%i, %i] : memref<16x64xi8>, !ring
    fp4.await_loads pending 2 of 4
    fp4.sync_subgroup
    return
  }

  // CHECK-LABEL: @registers_first
  // CDNA4-NOT: buffer.load.lds
  // CDNA4: rocdl.raw.ptr.buffer.load %
  // CDNA4: rocdl.sched.barrier
  // CDNA4: rocdl.raw.ptr.buffer.load.lds
  gpu.func @registers_first(%a: memref<16x64xi8>, %i: index, %ring: !ring) -> vector<4xi32> {
    fp4.load_to_shared %a[%i, %i] into %ring[%i, %i] : memref<16x64xi8>, !ring
    %0 = fp4.load %a[%i, %i] alignment 16 : memref<16x64xi8>, vector<4xi32>
    gpu.return %0 : vector<4xi32>
  }

  // CHECK-LABEL: @mfma
  // CHECK: rocdl.mfma.f32.16x16x16f16
  // CHECK: rocdl.mfma.f32.16x16x16bf16.1k
  func.func @mfma(%half: vector<4xf16>, %brain: vector<4xbf16>, %sums: vector<4xf32>)
      -> vector<4xf32> {
    %0 = fp4.multiply_tiles mfma_16x16x16 %half, %half into %sums
        : vector<4xf16>, vector<4xf16>, vector<4xf32>
    %1 = fp4.multiply_tiles mfma_16x16x16 %brain, %brain into %0
        : vector<4xbf16>, vector<4xbf16>, vector<4xf32>
    return %1 : vector<4xf32>
  }

  // CHECK-LABEL: @chain
  // CDNA4-NOT: 16x16x16
  // CDNA4: rocdl.mfma.f32.16x16x32.bf16
  // CDNA4-NOT: rocdl.mfma
  // CDNA3-COUNT-2: rocdl.mfma.f32.16x16x16bf16.1k
  func.func @chain(%a: vector<4xbf16>, %b: vector<4xbf16>, %sums: vector<4xf32>) -> vector<4xf32> {
    %0 = fp4.multiply_tiles mfma_16x16x16 %a, %b into %sums
        : vector<4xbf16>, vector<4xbf16>, vector<4xf32>
    %1 = fp4.multiply_tiles mfma_16x16x16 %b, %a into %0
        : vector<4xbf16>, vector<4xbf16>, vector<4xf32>
    return %1 : vector<4xf32>
  }

  // CHECK-LABEL: @carried_bytes
  // CHECK: scf.for {{.*}} -> (i8, vector<2xi8>, i8)
  gpu.func @carried_bytes(%a: vector<1xi8>, %b: vector<2xi8>, %c: vector<1xi8>, %n: index)
      -> (vector<1xi8>, vector<2xi8>, vector<1xi8>) {
    %c1 = arith.constant 1 : index
    %0:3 = scf.for %i = %c1 to %n step %c1 iter_args(%x = %a, %y = %b, %z = %c)
        -> (vector<1xi8>, vector<2xi8>, vector<1xi8>) {
      scf.yield %z, %y, %x : vector<1xi8>, vector<2xi8>, vector<1xi8>
    }
    gpu.return %0#0, %0#1, %0#2 : vector<1xi8>, vector<2xi8>, vector<1xi8>
  }

  // CDNA 3 has no negative zero among its bytes, so it only takes the first.
  // CHECK-LABEL: @to_f32
  // CDNA4-COUNT-8: rocdl.cvt.scalef32.pk.f32.fp4
  // CDNA4: rocdl.cvt.f32.fp8
  // CDNA3-COUNT-4: rocdl.cvt.pk.f32.fp8
  // CDNA3-COUNT-2: arith.extf
  func.func @to_f32(%a: vector<8xf4E2M1FN>, %b: vector<8xf4E2M1FN>, %scale: f8E4M3FN)
      -> (vector<8xf32>, vector<8xf32>, f32) {
    %0 = arith.extf %a fastmath<nsz> : vector<8xf4E2M1FN> to vector<8xf32>
    %1 = arith.extf %b : vector<8xf4E2M1FN> to vector<8xf32>
    %2 = arith.extf %scale : f8E4M3FN to f32
    return %0, %1, %2 : vector<8xf32>, vector<8xf32>, f32
  }

  // The empty assembly keeps LLVM from sinking the instruction into a divergent branch.
  // CHECK-LABEL: @scaled_mfma
  // CDNA4: rocdl.mfma.scale.f32.16x16x128.f8f6f4
  // CDNA4: llvm.inline_asm has_side_effects "", "v"
  // CDNA3: fp4.multiply_tiles
  func.func @scaled_mfma(%codes: vector<32xf4E2M1FN>, %scale: vector<1xf8E8M0FNU>,
                         %sums: vector<4xf32>) -> vector<4xf32> {
    %0 = fp4.multiply_tiles mfma_scale_16x16x128 %codes, %codes
        scales(%scale, %scale : vector<1xf8E8M0FNU>, vector<1xf8E8M0FNU>) into %sums
        : vector<32xf4E2M1FN>, vector<32xf4E2M1FN>, vector<4xf32>
    return %0 : vector<4xf32>
  }

  // CHECK-LABEL: @conversions
  // CDNA4-COUNT-4: rocdl.cvt.scalef32.pk.bf16.fp4
  // CDNA4-COUNT-4: rocdl.cvt.scalef32.pk.fp4.bf16
  // CDNA3-NEXT: arith.extf
  // CDNA3-NEXT: fp4.encode
  func.func @conversions(%codes: vector<8xf4E2M1FN>, %scale: f8E8M0FNU) -> i32 {
    %0 = arith.extf %codes : vector<8xf4E2M1FN> to vector<8xbf16>
    %1 = fp4.encode %0 over %scale : vector<8xbf16>
    return %1 : i32
  }
}
