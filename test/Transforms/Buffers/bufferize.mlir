// RUN: fp4-opt %s --fp4-bufferize | FileCheck %s --implicit-check-not=copy

module attributes {fp4.target = "sm_90"} {
  // The result becomes an argument, and a kernel's temporary goes to shared memory.
  // CHECK-LABEL: @f(
  // CHECK-SAME: %arg0: memref<?x32xf32, strided<[?, 1]>>
  // CHECK-SAME: %arg1: memref<?x32xf32, strided<[?, 1]>> {fp4.result})
  // CHECK: fp4.result_size argument 1 dim 0
  // CHECK: fp4.kernel {
  // CHECK:   scf.forall
  // CHECK:     %[[SHARED:.*]] = memref.alloc() {{.*}} memref<1x32xf32, #gpu.address_space<workgroup>>
  // CHECK:     linalg.exp {{.*}} outs(%[[SHARED]]
  // CHECK:     %[[OUT:.*]] = memref.subview %arg1
  // CHECK:     linalg.abs ins(%[[SHARED]] {{.*}} outs(%[[OUT]]
  func.func @f(%x: tensor<?x32xf32>) -> tensor<?x32xf32> {
    %c0 = arith.constant 0 : index
    %rows = tensor.dim %x, %c0 : tensor<?x32xf32>
    %empty = tensor.empty(%rows) : tensor<?x32xf32>
    %y = fp4.kernel -> tensor<?x32xf32> {
      %all = scf.forall (%row) in (%rows) shared_outs(%out = %empty) -> tensor<?x32xf32> {
        %in = tensor.extract_slice %x[%row, 0] [1, 32] [1, 1] : tensor<?x32xf32> to tensor<1x32xf32>
        %temporary = tensor.empty() : tensor<1x32xf32>
        %exp = linalg.exp ins(%in : tensor<1x32xf32>) outs(%temporary : tensor<1x32xf32>)
            -> tensor<1x32xf32>
        %part = tensor.extract_slice %out[%row, 0] [1, 32] [1, 1]
            : tensor<?x32xf32> to tensor<1x32xf32>
        %abs = linalg.abs ins(%exp : tensor<1x32xf32>) outs(%part : tensor<1x32xf32>)
            -> tensor<1x32xf32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %abs into %out[%row, 0] [1, 32] [1, 1]
              : tensor<1x32xf32> into tensor<?x32xf32>
        }
      } {mapping = [#gpu.block<linear_dim_0>]}
      fp4.yield %all : tensor<?x32xf32>
    }
    return %y : tensor<?x32xf32>
  }

  // Each thread adds to zeros of its own, though the function has equal ones.
  // CHECK-LABEL: @shared_zeros
  // CHECK-NOT: linalg.fill
  // CHECK: fp4.kernel {
  // CHECK:   scf.forall
  // CHECK:     %[[OWN:.*]] = memref.alloc() {{.*}} memref<1xf32, #gpu.address_space<private>>
  // CHECK:     linalg.fill {{.*}} outs(%[[OWN]]
  // CHECK:     linalg.reduce {{.*}} outs({{.*}}#gpu.address_space<private>
  func.func @shared_zeros(%x: tensor<8x2xf32>) -> tensor<8xf32> {
    %zero = arith.constant 0.0 : f32
    %one = tensor.empty() : tensor<1xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%one : tensor<1xf32>) -> tensor<1xf32>
    %empty = tensor.empty() : tensor<8xf32>
    %y = fp4.kernel -> tensor<8xf32> {
      %all = scf.forall (%row) in (8) shared_outs(%out = %empty) -> tensor<8xf32> {
        %in = tensor.extract_slice %x[%row, 0] [1, 2] [1, 1] : tensor<8x2xf32> to tensor<1x2xf32>
        %sum = linalg.reduce { arith.addf } ins(%in : tensor<1x2xf32>) outs(%zeros : tensor<1xf32>)
            dimensions = [1]
        %part = tensor.extract_slice %out[%row] [1] [1] : tensor<8xf32> to tensor<1xf32>
        %abs = linalg.abs ins(%sum : tensor<1xf32>) outs(%part : tensor<1xf32>) -> tensor<1xf32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %abs into %out[%row] [1] [1] : tensor<1xf32> into tensor<8xf32>
        }
      } {mapping = [#gpu.thread<linear_dim_0>]}
      fp4.yield %all : tensor<8xf32>
    }
    return %y : tensor<8xf32>
  }
}
