// RUN: fp4-opt %s --fp4-specialize-strides | FileCheck %s

#schedule = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
                          step_k = 128, prefetch = 2>
!codes = memref<16x64xi8, strided<[?, 1]>>
!scales = memref<16x8xf8E4M3FN, strided<[?, 1]>>
!vectors = memref<8x128xbf16, strided<[?, 1]>>
!sums = vector<8x16x1xf32>

module attributes {fp4.target = "sm_90"} {
  // CHECK: memref.extract_aligned_pointer_as_index %arg0
  // CHECK: scf.if
  // CHECK:   scf.if
  // CHECK:     memref.reinterpret_cast {{.*}} to memref<16x64xi8, strided<[64, 1]>>
  // CHECK:     fp4.kernel {{.*}} prefetch = 2>
  // CHECK:       fp4.assume_aligned {{.*}} rows 16 : memref<16x64xi8
  // CHECK:   } else {
  // CHECK:     fp4.kernel {{.*}} prefetch = 1, resident = 256>
  // CHECK:       fp4.assume_aligned {{.*}} rows 2 : memref<16x8xf8E4M3FN
  // CHECK: } else {
  // CHECK:   fp4.kernel {{.*}} step_k = 128, resident = 256>
  // CHECK-NOT: fp4.assume_aligned
  func.func @f(%codes: !codes, %scales: !scales, %vectors: !vectors, %out: memref<8x16xf32>) {
    %c0 = arith.constant 0 : index
    %no_code = arith.constant 0 : i8
    %no_scale = arith.constant 0.0 : f8E4M3FN
    %zero = arith.constant 0.0 : bf16
    %sums = arith.constant dense<0.0> : !sums
    fp4.kernel schedule(#schedule) {
      scf.forall (%tile) in (2) {
        %bytes = vector.transfer_read %codes[%c0, %c0], %no_code : !codes, vector<16x64xi8>
        %a = vector.bitcast %bytes : vector<16x64xi8> to vector<16x128xf4E2M1FN>
        %sa = vector.transfer_read %scales[%c0, %c0], %no_scale : !scales, vector<16x8xf8E4M3FN>
        %x = vector.transfer_read %vectors[%c0, %c0], %zero : !vectors, vector<8x128xbf16>
        %next = fp4.contract matrix(%a, %sa : vector<16x128xf4E2M1FN>, vector<16x8xf8E4M3FN>)
            vector(%x : vector<8x128xbf16>) into(%sums : !sums) atom(<mma, lanes = 8 x 4>)
        %whole = fp4.sum_partials %next atom(<mma, lanes = 8 x 4>) : !sums to vector<8x16xf32>
        vector.transfer_write %whole, %out[%c0, %c0] : vector<8x16xf32>, memref<8x16xf32>
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }
}
