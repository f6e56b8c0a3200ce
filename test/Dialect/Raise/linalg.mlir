// Products whose terms come through other ops. test_raising.py checks their numbers.
// RUN: fp4-opt %s --fp4-raise --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @broadcast_scales
// CHECK-NEXT: %[[Y:.*]] = fp4.scaled_matvec matrix(%arg1, %arg2 : {{.*}}) vector(%arg0 :
// CHECK-SAME: outs(%arg3
// CHECK-NEXT: return %[[Y]]
func.func @broadcast_scales(%x: tensor<?x96xbf16>, %w: tensor<20x96xf4E2M1FN>,
                            %s: tensor<20x3xf8E8M0FNU>, %bias: tensor<?x20xf32>)
    -> tensor<?x20xf32> {
  %0 = tensor.empty() : tensor<20x3x32xf8E8M0FNU>
  %1 = linalg.broadcast ins(%s : tensor<20x3xf8E8M0FNU>) outs(%0 : tensor<20x3x32xf8E8M0FNU>)
      dimensions = [2]
  %2 = tensor.expand_shape %w [[0], [1, 2]] output_shape [20, 3, 32]
      : tensor<20x96xf4E2M1FN> into tensor<20x3x32xf4E2M1FN>
  %3 = arith.scaling_extf %2, %1
      : tensor<20x3x32xf4E2M1FN>, tensor<20x3x32xf8E8M0FNU> to tensor<20x3x32xbf16>
  %4 = tensor.collapse_shape %3 [[0], [1, 2]] : tensor<20x3x32xbf16> into tensor<20x96xbf16>
  %5 = tensor.empty() : tensor<96x20xbf16>
  %6 = linalg.transpose ins(%4 : tensor<20x96xbf16>) outs(%5 : tensor<96x20xbf16>)
      permutation = [1, 0]
  %y = linalg.matmul ins(%x, %6 : tensor<?x96xbf16>, tensor<96x20xbf16>)
      outs(%bias : tensor<?x20xf32>) -> tensor<?x20xf32>
  return %y : tensor<?x20xf32>
}

// A list of blocks with no rows, a global scale that divides, and vectors as columns.
// CHECK-LABEL: @flat_blocks
// CHECK: fp4.scaled_matvec matrix({{.*}} : tensor<12x64xf4E2M1FN>, tensor<12x4xf8E4M3FN>)
// CHECK-SAME: tensor<3x64xf32>
// CHECK: arith.divf
func.func @flat_blocks(%w: tensor<48x16xf4E2M1FN>, %s: tensor<48xf8E4M3FN>, %g: f32,
                       %x: tensor<64x3xf32>) -> tensor<12x3xf32> {
  %0 = arith.extf %s : tensor<48xf8E4M3FN> to tensor<48xf32>
  %1 = tensor.splat %g : tensor<48xf32>
  %2 = arith.divf %0, %1 : tensor<48xf32>
  %3 = tensor.empty() : tensor<48x16xf32>
  %4 = linalg.broadcast ins(%2 : tensor<48xf32>) outs(%3 : tensor<48x16xf32>) dimensions = [1]
  %5 = arith.extf %w : tensor<48x16xf4E2M1FN> to tensor<48x16xf32>
  %6 = linalg.mul ins(%4, %5 : tensor<48x16xf32>, tensor<48x16xf32>)
      outs(%3 : tensor<48x16xf32>) -> tensor<48x16xf32>
  %7 = tensor.collapse_shape %6 [[0, 1]] : tensor<48x16xf32> into tensor<768xf32>
  %8 = tensor.expand_shape %7 [[0, 1]] output_shape [12, 64] : tensor<768xf32> into tensor<12x64xf32>
  %zero = arith.constant dense<0.0> : tensor<12x3xf32>
  %y = linalg.matmul ins(%8, %x : tensor<12x64xf32>, tensor<64x3xf32>)
      outs(%zero : tensor<12x3xf32>) -> tensor<12x3xf32>
  return %y : tensor<12x3xf32>
}

// Bytes decoded by a table, with a flat and dynamic K.
// CHECK-LABEL: @table
// CHECK-NEXT: %[[W:.*]] = fp4.from_bytes %arg0
// CHECK-NEXT: fp4.scaled_matvec matrix(%[[W]], %arg1
func.func @table(%w: tensor<?x?xi8>, %s: tensor<?x?xf8E8M0FNU>, %x: tensor<?xf32>,
                 %init: tensor<?xf32>) -> tensor<?xf32> {
  %values = arith.constant dense<[0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0,
                                  -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0]> : tensor<16xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(k, m) -> (k)>, affine_map<(k, m) -> (m)>],
                       iterator_types = ["reduction", "parallel"]}
      ins(%x : tensor<?xf32>) outs(%init : tensor<?xf32>) {
  ^bb0(%element: f32, %sum: f32):
    %k = linalg.index 0 : index
    %m = linalg.index 1 : index
    %c2 = arith.constant 2 : index
    %mask = arith.constant 15 : i8
    %column = arith.divui %k, %c2 : index
    %block = affine.apply affine_map<(k) -> (k floordiv 32)>(%k)
    %shift = affine.apply affine_map<(k) -> (k mod 2 * 4)>(%k)
    %byte = tensor.extract %w[%m, %column] : tensor<?x?xi8>
    %narrow = arith.index_cast %shift : index to i8
    %moved = arith.shrsi %byte, %narrow : i8
    %nibble = arith.andi %moved, %mask : i8
    %code = arith.index_cast %nibble : i8 to index
    %value = tensor.extract %values[%code] : tensor<16xf32>
    %scale = tensor.extract %s[%m, %block] : tensor<?x?xf8E8M0FNU>
    %wide = arith.extf %scale : f8E8M0FNU to f32
    %scaled = arith.mulf %wide, %element : f32
    %next = math.fma %value, %scaled, %sum : f32
    linalg.yield %next : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// An elementwise product, and then a sum.
// CHECK-LABEL: @reduce
// CHECK: fp4.scaled_matvec
// CHECK-NOT: linalg.reduce
func.func @reduce(%w: tensor<6x3x16xf4E2M1FN>, %s: tensor<6x3xf8E4M3FN>, %g: tensor<f32>,
                  %x: tensor<48xf32>) -> tensor<6xf32> {
  %codes = tensor.collapse_shape %w [[0], [1, 2]]
      : tensor<6x3x16xf4E2M1FN> into tensor<6x48xf4E2M1FN>
  %0 = fp4.dequantize %codes, %s : tensor<6x48xf4E2M1FN>, tensor<6x3xf8E4M3FN> to tensor<6x48xf16>
  %1 = arith.extf %0 : tensor<6x48xf16> to tensor<6x48xf32>
  %empty = tensor.empty() : tensor<6x48xf32>
  %2 = linalg.broadcast ins(%x : tensor<48xf32>) outs(%empty : tensor<6x48xf32>) dimensions = [0]
  %3 = linalg.broadcast ins(%g : tensor<f32>) outs(%empty : tensor<6x48xf32>) dimensions = [0, 1]
  %4 = arith.mulf %1, %3 : tensor<6x48xf32>
  %5 = arith.mulf %2, %4 : tensor<6x48xf32>
  %zero = arith.constant dense<0.0> : tensor<6xf32>
  %y = linalg.reduce { arith.addf } ins(%5 : tensor<6x48xf32>) outs(%zero : tensor<6xf32>)
      dimensions = [1]
  return %y : tensor<6xf32>
}

// A vector that is itself a product stays one operand.
// CHECK-LABEL: @gated
// CHECK: %[[X:.*]] = arith.mulf %arg2, %arg3
// CHECK-NEXT: fp4.scaled_matvec {{.*}} vector(%[[X]] :
func.func @gated(%w: tensor<8x32xf4E2M1FN>, %s: tensor<8x2xf8E4M3FN>, %gate: tensor<32xf32>,
                 %up: tensor<32xf32>, %init: tensor<8xf32>) -> tensor<8xf32> {
  %a = fp4.dequantize %w, %s : tensor<8x32xf4E2M1FN>, tensor<8x2xf8E4M3FN> to tensor<8x32xf32>
  %x = arith.mulf %gate, %up : tensor<32xf32>
  %y = linalg.matvec ins(%a, %x : tensor<8x32xf32>, tensor<32xf32>)
      outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
