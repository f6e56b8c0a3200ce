// RUN: fp4-opt %s --fp4-pipeline=standalone --split-input-file --verify-diagnostics

func.func @overlapping(%a: tensor<4x4xf32>, %init: tensor<7xf32>) -> tensor<7xf32> {
  // expected-error @+1 {{expected each output to be written once}}
  %0 = linalg.generic {
      indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m + k)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%a : tensor<4x4xf32>) outs(%init : tensor<7xf32>) {
  ^bb0(%term: f32, %sum: f32):
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<7xf32>
  return %0 : tensor<7xf32>
}

// -----

// expected-note @+1 {{pass the weights as 'i8' and view them with 'fp4.from_bytes'}}
func.func @tiled(%w: tensor<8x32xf4E2M1FN>, %s: tensor<8x1xf8E8M0FNU>, %x: tensor<32xf32>,
                 %init: tensor<8xf32>, %turns: index) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{'scf.for' op cannot be placed in a kernel}}
  %0 = scf.for %turn = %c0 to %turns step %c1 iter_args(%sums = %init) -> tensor<8xf32> {
    %y = fp4.scaled_matvec matrix(%w, %s : tensor<8x32xf4E2M1FN>, tensor<8x1xf8E8M0FNU>)
        vector(%x : tensor<32xf32>) outs(%sums : tensor<8xf32>) -> tensor<8xf32>
    scf.yield %y : tensor<8xf32>
  }
  return %0 : tensor<8xf32>
}

// -----

func.func private @elsewhere(tensor<4xf32>) -> tensor<4xf32>
func.func @call(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{found 'func.call'}}
  %0 = call @elsewhere(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @needs_a_library(%a: tensor<4xf64>) -> tensor<4xf64> {
  // expected-error @+1 {{found 'math.exp' giving 'f64'}}
  %0 = math.exp %a : tensor<4xf64>
  return %0 : tensor<4xf64>
}

// -----

func.func @elementwise_fp4(%a: tensor<4xf4E2M1FN>) -> tensor<4xf32> {
  // expected-error @+1 {{expected FP4 elements to be used by fp4 ops alone}}
  %0 = arith.extf %a : tensor<4xf4E2M1FN> to tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @+1 {{found 'memref<4xf4E2M1FN>', whose packing is unknown}}
func.func @foreign_memref(%a: memref<4xf4E2M1FN>) {
  return
}

// -----

func.func @size_on_device(%n: tensor<index>) -> tensor<?xf32> {
  // expected-error @+1 {{expected sizes that the host knows, found one read from a tensor}}
  %size = tensor.extract %n[] : tensor<index>
  %one = arith.constant 1.0 : f32
  %0 = tensor.splat %one[%size] : tensor<?xf32>
  return %0 : tensor<?xf32>
}
