// Two layers, around a reduction and a loop that are the host's.
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  // The rows are (0.5, 1, 0, ...) times 1, and (..., 0, -6) times 2.
  %bytes = arith.constant dense<[[0x21, 0, 0, 0, 0, 0, 0, 0],
                                 [0, 0, 0, 0, 0, 0, 0, -16]]> : tensor<2x8xi8>
  %scales = arith.constant dense<[[1.0], [2.0]]> : tensor<2x1xf8E4M3FN>
  %w = fp4.from_bytes %bytes : tensor<2x8xi8> to tensor<2x16xf4E2M1FN>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %one = arith.constant 1.0 : f32

  // Each turn maps t to the sum of |(1.5 t, -12 t)|.
  %last = scf.for %turn = %c0 to %c2 step %c1 iter_args(%t = %one) -> f32 {
    %x = tensor.splat %t : tensor<16xf32>
    %y = fp4.scaled_matvec matrix(%w, %scales : tensor<2x16xf4E2M1FN>, tensor<2x1xf8E4M3FN>)
        vector(%x : tensor<16xf32>) outs(%zeros : tensor<2xf32>) -> tensor<2xf32>
    %magnitudes = math.absf %y : tensor<2xf32>
    %zero = arith.constant dense<0.0> : tensor<f32>
    %sum = linalg.reduce { arith.addf } ins(%magnitudes : tensor<2xf32>)
        outs(%zero : tensor<f32>) dimensions = [0]
    %next = tensor.extract %sum[] : tensor<f32>
    scf.yield %next : f32
  }
  "toy.expect"(%last) {value = 182.25 : f32} : (f32) -> ()

  // A dynamic number of vectors, and scales that are bytes.
  %n = arith.fptoui %last : f32 to i32
  %count = arith.index_cast %n : i32 to index
  %vectors = tensor.generate %count {
  ^bb0(%row: index, %column: index):
    %integer = arith.index_cast %row : index to i32
    %element = arith.uitofp %integer : i32 to f32
    tensor.yield %element : f32
  } : tensor<?x16xf32>
  %raw = tensor.generate {
  ^bb0(%row: index, %column: index):
    %four = arith.constant 0x48 : i8
    tensor.yield %four : i8
  } : tensor<2x1xi8>
  %fours = arith.bitcast %raw : tensor<2x1xi8> to tensor<2x1xf8E4M3FN>
  %bias = tensor.splat %one[%count] : tensor<?x2xf32>
  %z = fp4.scaled_matvec matrix(%w, %fours : tensor<2x16xf4E2M1FN>, tensor<2x1xf8E4M3FN>)
      vector(%vectors : tensor<?x16xf32>) outs(%bias : tensor<?x2xf32>) -> tensor<?x2xf32>
  %rows = tensor.dim %z, %c0 : tensor<?x2xf32>
  %final = arith.subi %rows, %c1 : index
  %corner = tensor.extract %z[%final, %c1] : tensor<?x2xf32>
  // 1 + 181 * -6 * 4
  "toy.expect"(%corner) {value = -4343.0 : f32} : (f32) -> ()
  return
}
