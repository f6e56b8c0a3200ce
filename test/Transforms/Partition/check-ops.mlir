// RUN: fp4-opt %s --fp4-pipeline=standalone --split-input-file --verify-diagnostics

func.func @reduction(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{'linalg.matmul' op cannot be placed in a kernel: expected only parallel loops, found a reduction}}
  %0 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>)
                     outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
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
