// RUN: fp4-opt %s --fp4-vectorize --split-input-file --verify-diagnostics | FileCheck %s

#schedule = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 16, step_rows = 4,
                          step_k = 1024>
!x = tensor<1024xf4E2M1FN>
!sx = tensor<64xf8E4M3FN>

// The vector is read before the loop over rows.
// CHECK-LABEL: @stationary
// CHECK: %[[X:.*]] = vector.transfer_read %arg2{{.*}} vector<1x1024xf4E2M1FN>
// CHECK: scf.for
// CHECK:   %[[A:.*]] = vector.transfer_read {{.*}}[true, true]{{.*}} vector<4x1024xf4E2M1FN>
// CHECK:   %[[PARTIALS:.*]] = fp4.contract matrix(%[[A]], {{.*}} vector(%[[X]],
// CHECK-SAME: : vector<1x4x32xf32>)
// CHECK:   %[[SUMS:.*]] = fp4.sum_partials %[[PARTIALS]]
// CHECK:   vector.transfer_write %[[SUMS]]
func.func @stationary(%matrix: tensor<16x1024xf4E2M1FN>, %scales: tensor<16x64xf8E4M3FN>, %x: !x,
                      %sx: !sx, %out: tensor<16xf32>) -> tensor<16xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0.0 : f32
  %y = scf.for %row = %c0 to %c16 step %c4 iter_args(%all = %out) -> tensor<16xf32> {
    %a = tensor.extract_slice %matrix[%row, 0] [4, 1024] [1, 1]
        : tensor<16x1024xf4E2M1FN> to tensor<4x1024xf4E2M1FN>
    %sa = tensor.extract_slice %scales[%row, 0] [4, 64] [1, 1]
        : tensor<16x64xf8E4M3FN> to tensor<4x64xf8E4M3FN>
    %part = tensor.extract_slice %all[%row] [4] [1] : tensor<16xf32> to tensor<4xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%part : tensor<4xf32>) -> tensor<4xf32>
    %sums = fp4.scaled_matvec matrix(%a, %sa : tensor<4x1024xf4E2M1FN>, tensor<4x64xf8E4M3FN>)
        vector(%x, %sx : !x, !sx) outs(%zeros : tensor<4xf32>) schedule(#schedule) -> tensor<4xf32>
    %next = tensor.insert_slice %sums into %all[%row] [4] [1] : tensor<4xf32> into tensor<16xf32>
    scf.yield %next : tensor<16xf32>
  }
  return %y : tensor<16xf32>
}

// Three rows of a step's four are masked, and the lanes meet only after the loop along K.
// CHECK-LABEL: @along_k
// CHECK: %[[PARTIALS:.*]] = scf.for {{.*}} -> (vector<1x4x32xf32>)
// CHECK:   vector.transfer_read {{.*}}[false, true]{{.*}} vector<4x1024xf4E2M1FN>
// CHECK:   vector.transfer_read {{.*}}[false, true]{{.*}} vector<4x64xf8E4M3FN>
// CHECK:   %[[NEXT:.*]] = fp4.contract
// CHECK:   scf.yield %[[NEXT]]
// CHECK: fp4.sum_partials %[[PARTIALS]]
func.func @along_k(%matrix: tensor<1x4096xf4E2M1FN>, %scales: tensor<1x256xf8E4M3FN>, %x: !x,
                   %sx: !sx, %out: tensor<1xf32>) -> tensor<1xf32> {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%out : tensor<1xf32>) -> tensor<1xf32>
  %y = scf.for %block = %c0 to %c256 step %c64 iter_args(%sums = %zeros) -> tensor<1xf32> {
    %k = affine.apply affine_map<(block) -> (block * 16)>(%block)
    %a = tensor.extract_slice %matrix[0, %k] [1, 1024] [1, 1]
        : tensor<1x4096xf4E2M1FN> to tensor<1x1024xf4E2M1FN>
    %sa = tensor.extract_slice %scales[0, %block] [1, 64] [1, 1]
        : tensor<1x256xf8E4M3FN> to tensor<1x64xf8E4M3FN>
    %next = fp4.scaled_matvec matrix(%a, %sa : tensor<1x1024xf4E2M1FN>, tensor<1x64xf8E4M3FN>)
        vector(%x, %sx : !x, !sx) outs(%sums : tensor<1xf32>) schedule(#schedule) -> tensor<1xf32>
    scf.yield %next : tensor<1xf32>
  }
  return %y : tensor<1xf32>
}

// -----

#schedule = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
                          step_k = 128, epilogue_in_registers = true>
!sums = tensor<8x16xf32>

// CHECK-LABEL: @epilogue_in_registers
// CHECK: %[[SUMS:.*]] = fp4.sum_partials
// CHECK-NOT: vector.transfer_write
// CHECK: linalg.generic
// CHECK:   %[[SUM:.*]] = vector.extract %[[SUMS]][
// CHECK:   math.exp %[[SUM]]
func.func @epilogue_in_registers(%a: tensor<16x128xf4E2M1FN>, %sa: tensor<16x8xf8E4M3FN>,
                                 %x: tensor<8x128xbf16>, %out: !sums) -> !sums {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !sums
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !sums) -> !sums
  %sums = fp4.scaled_matvec matrix(%a, %sa : tensor<16x128xf4E2M1FN>, tensor<16x8xf8E4M3FN>)
      vector(%x : tensor<8x128xbf16>) outs(%zeros : !sums) schedule(#schedule) -> !sums
  %y = linalg.exp ins(%sums : !sums) outs(%out : !sums) -> !sums
  return %y : !sums
}

// -----

#schedule = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 4, step_rows = 4, step_k = 1024>

func.func @not_tiled(%a: tensor<8x64xf4E2M1FN>, %sa: tensor<8x4xf8E4M3FN>, %x: tensor<64xf32>)
    -> tensor<8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  // expected-error @+1 {{expected at most one step, 4 in dimension 0 of matrix scales, found 'tensor<8x4xf8E4M3FN>'}}
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<8x64xf4E2M1FN>, tensor<8x4xf8E4M3FN>)
      vector(%x : tensor<64xf32>) outs(%zeros : tensor<8xf32>) schedule(#schedule) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
