// RUN: fp4-opt %s --fp4-prefetch --split-input-file --verify-diagnostics | FileCheck %s

#schedule = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 1, step_rows = 1,
                          step_k = 1024, prefetch = 2>
!codes = vector<1x1x32xf4E2M1FN>
!scales = vector<1x1x2xf8E4M3FN>
!sums = vector<1x1x1xf32>

// Two steps are in flight before the loop, which takes three steps at a time, each after the load
// of a later one.
// CHECK-LABEL: @unrolled
// CHECK: %[[FIRST:.*]] = fp4.load
// CHECK: %[[SECOND:.*]] = fp4.load
// CHECK: scf.for {{.*}} step %c3 iter_args({{.*}} = %[[FIRST]], {{.*}} = %[[SECOND]])
// CHECK:   fp4.load {{.*}} if
// CHECK:   fp4.lane_contract
// CHECK:   fp4.load {{.*}} if
// CHECK:   fp4.lane_contract
// CHECK:   fp4.load {{.*}} if
// CHECK:   fp4.lane_contract
// CHECK-NOT: fp4.lane_contract
func.func @unrolled(%matrix: memref<?x512xi8>, %steps: index, %x: !codes, %scales: !scales,
                    %zeros: !sums, %out: memref<!sums>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  fp4.kernel schedule(#schedule) {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
               threads(%lane, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      %y = scf.for %step = %c0 to %steps step %c1 iter_args(%sums = %zeros) -> !sums {
        %words = fp4.load %matrix[%step, %lane] alignment 16 : memref<?x512xi8>, vector<4xi32>
        %flat = vector.bitcast %words : vector<4xi32> to vector<32xf4E2M1FN>
        %a = vector.shape_cast %flat : vector<32xf4E2M1FN> to !codes
        %next = fp4.lane_contract matrix(%a, %scales : !codes, !scales)
            vector(%x, %scales : !codes, !scales)
            into(%sums : !sums) atom(<integer_dot, lanes = 1 x 32>)
        scf.yield %next : !sums
      }
      memref.store %y, %out[] : memref<!sums>
      gpu.terminator
    }
  }
  return
}

// -----

#schedule = #fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 8, rows = 64, row_subgroups = 4,
                          step_rows = 16, step_k = 128, prefetch = 2, epilogue_in_registers = true,
                          share_vectors = true>
!codes = vector<2x1x32xf4E2M1FN>
!scales = vector<2x1x2xf8E4M3FN>
!sums = vector<2x2x1xf32>
!image = memref<?x1x1x1024xbf16>
!stages = memref<3x1x1x1x1024xbf16, #gpu.address_space<workgroup>>
!stage = memref<1x1x1024xbf16, #gpu.address_space<workgroup>>
!barriers = memref<1x3x2xi64, #gpu.address_space<workgroup>>

// A step's instructions stay in flight, so it releases the stage of the step before. It then
// refills that stage.
// CHECK-LABEL: @rolled
// CHECK: fp4.copy_to_stage {{.*}} step %c0_i32
// CHECK: fp4.copy_to_stage {{.*}} step %c1_i32
// CHECK: scf.for %[[K:.*]] = %c0 to %arg1 step %c1
// CHECK:   %[[AHEAD:.*]] = arith.addi %[[K]], %c2
// CHECK:   fp4.acquire_stage %[[STEP:[0-9]+]]
// CHECK:   fp4.shared_contract {{.*}} {in_flight}
// CHECK:   %[[BEFORE:.*]] = arith.subi %[[STEP]], %c1_i32
// CHECK:   fp4.release_stage %[[BEFORE]]
// CHECK:   fp4.copy_to_stage %arg0[%[[AHEAD]], {{.*}} if
// CHECK-NEXT: scf.yield
func.func @rolled(%image: !image, %steps: index, %a: !codes, %scales: !scales, %zeros: !sums,
                  %stages: !stages, %stage: !stage, %barriers: !barriers, %out: memref<!sums>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  fp4.kernel schedule(#schedule) {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
               threads(%lane, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      %y = scf.for %k = %c0 to %steps step %c1 iter_args(%sums = %zeros) -> !sums {
        %step = arith.index_cast %k : index to i32
        fp4.copy_to_stage %image[%k, %c0, %c0, %c0] into %stages step %step of %barriers sharers 4
            : !image, !stages, !barriers
        fp4.acquire_stage %step of %barriers sharers 4 : !barriers
        %next = fp4.shared_contract matrix(%a, %scales : !codes, !scales) vector(%stage : !stage)
            into(%sums : !sums) atom(<wgmma, lanes = 8 x 4>)
        fp4.release_stage %step of %barriers sharers 4 : !barriers
        scf.yield %next : !sums
      }
      memref.store %y, %out[] : memref<!sums>
      gpu.terminator
    }
  }
  return
}

// -----

#schedule = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 1, step_rows = 1,
                          step_k = 1024, prefetch = 2, prefetch_to_shared = true>
!codes = vector<1x1x32xf4E2M1FN>
!scales = vector<1x1x2xf8E4M3FN>
!sums = vector<1x1x1xf32>
!ring = memref<2x32x16xi8, #gpu.address_space<workgroup>>

func.func @short_ring(%matrix: memref<?x512xi8>, %steps: index, %x: !codes, %scales: !scales,
                      %zeros: !sums, %ring: !ring) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  fp4.kernel schedule(#schedule) {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
               threads(%lane, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      // expected-error @+1 {{cannot be prefetched: expected loads that depend on the step alone, and rings of prefetch + 1 = 3 stages}}
      scf.for %step = %c0 to %steps step %c1 {
        fp4.load_to_shared %matrix[%step, %lane] into %ring[%c0, %lane] : memref<?x512xi8>, !ring
        fp4.lane_contract matrix(%x, %scales : !codes, !scales) vector(%x, %scales : !codes, !scales)
            into(%zeros : !sums) atom(<integer_dot, lanes = 1 x 32>)
      }
      gpu.terminator
    }
  }
  return
}

// -----

#schedule = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 1, step_rows = 1,
                          step_k = 1024>

func.func @not_distributed() {
  // expected-error @+1 {{expected a 'gpu.launch'; run --fp4-distribute first}}
  fp4.kernel schedule(#schedule) {
    scf.forall (%tile) in (2) {}
  }
  return
}
