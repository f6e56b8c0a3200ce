// RUN: fp4-opt %s --fp4-kernel-pipeline="target=cpu:x86-64-v4 explain" 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=RANGES < %t
// RUN: fp4-opt %s --fp4-pipeline=target=cpu:x86-64-v4 | FileCheck %s --check-prefix=AVX512
// RUN: fp4-opt %s --fp4-pipeline=target=cpu:x86-64-v3 | FileCheck %s --check-prefix=AVX2
// RUN: fp4-opt %s --fp4-pipeline=target=cpu:neoverse-v2 | FileCheck %s --check-prefix=PORTABLE

// RANGES: simd_dot{{.*}} for N up to 1:
// RANGES: simd_dot{{.*}} vectors = 2,{{.*}} for N up to 2:
// RANGES: simd_dot{{.*}} vectors = 4,{{.*}} for N up to 4:
// RANGES: simd_outer{{.*}} vectors = 96, rows = 128,{{.*}} for N up to 64:
// RANGES: simd_outer{{.*}} vectors = 96, rows = 256,{{.*}} for any more:

// CHECK: %[[SUMS:.*]] = memref.alloca() {{.*}} : memref<96x128xf32>
// CHECK: %[[VECTORS:.*]] = memref.alloca() {{.*}} : memref<96x128xf32>
// CHECK: %[[MATRIX:.*]] = memref.alloca() {{.*}} : memref<128x32xf32>
// CHECK: arith.extf {{.*}} : vector<16xbf16> to vector<16xf32>
// CHECK: vector.store {{.*}}, %[[VECTORS]]
// CHECK: arith.extf {{.*}} : vector<16xf4E2M1FN> to vector<16xf32>
// CHECK: vector.store {{.*}}, %[[MATRIX]]
// CHECK: scf.for {{.*}} step %c12
// CHECK: scf.for {{.*}} step %c4
// CHECK: memref.prefetch {{.*}}bf16
// CHECK: linalg.matmul
// CHECK: memref.load %[[SUMS]]

// The block that loops along K carries the counter and a tile of sums.
// AVX512: ^bb{{[0-9]+\(%[0-9]+: i64(, %[0-9]+: vector<16xf32>){24}\)}}
// AVX2: ^bb{{[0-9]+\(%[0-9]+: i64(, %[0-9]+: vector<8xf32>){12}\)}}
// PORTABLE: ^bb{{[0-9]+\(%[0-9]+: i64(, %[0-9]+: vector<4xf32>){12}\)}}
func.func @f(%w: tensor<4096x512xf4E2M1FN>, %s: tensor<4096x32xf8E4M3FN>,
             %x: tensor<?x512xbf16>, %init: tensor<?x4096xf32>) -> tensor<?x4096xf32> {
  %y = fp4.scaled_matvec matrix(%w, %s : tensor<4096x512xf4E2M1FN>, tensor<4096x32xf8E4M3FN>)
      vector(%x : tensor<?x512xbf16>) outs(%init : tensor<?x4096xf32>) -> tensor<?x4096xf32>
  return %y : tensor<?x4096xf32>
}
