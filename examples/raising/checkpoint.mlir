// An NVFP4 layer on a checkpoint's bytes, in upstream dialects alone. It compiles to one kernel,
// and the dequantized matrix is never stored.
func.func @layer(%codes: tensor<2x8xi8>, %scales: tensor<2x1xi8>, %global: f32,
                 %x: tensor<16xf32>) -> tensor<2xf32> {
  %shifts = arith.constant dense<[0, 4]> : tensor<2xi8>
  %empty = tensor.empty() : tensor<2x8x2xf32>
  %pairs = linalg.generic {
      indexing_maps = [affine_map<(m, j, h) -> (m, j)>, affine_map<(m, j, h) -> (m, j floordiv 8)>,
                       affine_map<(m, j, h) -> (h)>, affine_map<(m, j, h) -> (m, j, h)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%codes, %scales, %shifts : tensor<2x8xi8>, tensor<2x1xi8>, tensor<2xi8>)
      outs(%empty : tensor<2x8x2xf32>) {
  ^bb0(%byte: i8, %scale_byte: i8, %shift: i8, %unused: f32):
    %0 = arith.shrui %byte, %shift : i8
    %1 = arith.trunci %0 : i8 to i4
    %2 = arith.bitcast %1 : i4 to f4E2M1FN
    %3 = arith.extf %2 : f4E2M1FN to f32
    %4 = arith.bitcast %scale_byte : i8 to f8E4M3FN
    %5 = arith.extf %4 : f8E4M3FN to f32
    %6 = arith.mulf %5, %global : f32
    %7 = arith.mulf %3, %6 : f32
    linalg.yield %7 : f32
  } -> tensor<2x8x2xf32>
  %w = tensor.collapse_shape %pairs [[0], [1, 2]] : tensor<2x8x2xf32> into tensor<2x16xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %y = linalg.matvec ins(%w, %x : tensor<2x16xf32>, tensor<16xf32>)
      outs(%zeros : tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
