// No pass changes the host's functions, kernels, globals or nested modules.
// RUN: split-file %s %t
// RUN: cat %t/host.mlir %t/ours.mlir > %t/both.mlir
// DEFINE: %{host} = --allow-unregistered-dialect | sed -n '/@table :/,/host.config/p'
// DEFINE: %{check} = %{host} | diff %t/before -
// RUN: fp4-opt %t/host.mlir %{host} > %t/before
// RUN: grep -q host.config %t/before
// RUN: fp4-opt %t/both.mlir --fp4-pipeline=target=cpu %{check}
// RUN: fp4-opt %t/both.mlir --fp4-pipeline=target=sm_90 %{check}
// RUN: fp4-opt %t/both.mlir --fp4-pipeline="target=gfx950 runtime=false" %{check}
// RUN: fp4-opt %t/both.mlir --fp4-pipeline=target=sm_90 --allow-unregistered-dialect | FileCheck %s

// CHECK: llvm.func @fp4_run_product
// CHECK: gpu.module @kernels_0
// CHECK: nvvm.

//--- host.mlir
memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]>
func.func private @unused(%x: i32) -> i32 {
  return %x : i32
}
func.func @host(%t: tensor<?xf32>, %m: memref<8xf32>, %i: i32) -> (tensor<?xf32>, i32) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0 : i32
  %foldable = arith.addi %i, %zero : i32
  %called = call @unused(%foldable) : (i32) -> i32
  %sum = arith.addf %t, %t : tensor<?xf32>
  %fused = math.exp %sum : tensor<?xf32>
  scf.for %j = %c0 to %c8 step %c8 {
    %invariant = arith.ceildivsi %i, %i : i32
    "host.print"(%invariant) : (i32) -> ()
  }
  linalg.copy ins(%m : memref<8xf32>) outs(%m : memref<8xf32>)
  scf.forall (%block) in (4) {
    "host.work"(%block) : (index) -> ()
  } {mapping = [#gpu.block<x>]}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c8, %gy = %c8, %gz = %c8)
             threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c8, %sz = %c8) {
    "host.work"(%tx) : (index) -> ()
    gpu.terminator
  }
  return %fused, %called : tensor<?xf32>, i32
}
gpu.module @kernels {
  gpu.func @softmax(%x: f32, %s: f8E4M3FN) kernel {
    %0 = math.exp %x : f32
    %1 = arith.extf %s : f8E4M3FN to f32
    "host.use"(%0, %1) : (f32, f32) -> ()
    gpu.return
  }
}
module @nested {
  func.func private @dead()
}
"host.config"() {threads = 4} : () -> ()

//--- ours.mlir
func.func @product(%a: tensor<2x64xf4E2M1FN>, %sa: tensor<2x4xf8E4M3FN>, %x: tensor<64xf16>)
    -> tensor<2xf32> {
  %bias = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<2x64xf4E2M1FN>, tensor<2x4xf8E4M3FN>)
      vector(%x : tensor<64xf16>) outs(%bias : tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
