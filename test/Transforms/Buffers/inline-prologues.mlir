// RUN: fp4-opt %s --fp4-tile-elementwise | FileCheck %s

// A workgroup takes a row. Its two subgroups each leave one partial sum, and
// the temporary between the two ops is gone.
// CHECK-NOT: memref.alloc() : memref<3x512xf32>
// CHECK: fp4.kernel
// CHECK:   scf.forall (%{{.*}}) in (3)
// CHECK:     %[[PARTIALS:.*]] = memref.alloc() : memref<1x2xf32, #gpu.address_space<workgroup>>
// CHECK:     scf.forall (%{{.*}}) in (64)
// CHECK:       vector.transfer_read %arg0{{.*}} vector<8xf32>
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK:       memref.store %{{.*}}, %[[PARTIALS]]
// CHECK:     scf.forall (%{{.*}}) in (32)
// CHECK-COUNT-2: memref.load %[[PARTIALS]]
// CHECK:       vector.transfer_read %arg0{{.*}} vector<16xf32>
// CHECK:       vector.transfer_write %{{.*}}, %arg1
// CHECK-NOT: fp4.kernel
module attributes {fp4.target = "sm_90"} {
  func.func @normalize(%x: memref<3x512xf32>, %y: memref<3x512xf32>) attributes {fp4.owned} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c512 = arith.constant 512 : index
    %zero = arith.constant 0.0 : f32
    %vectors = memref.alloc() : memref<3x512xf32>
    linalg.generic {indexing_maps = [affine_map<(n, k) -> (n, k)>], iterator_types = ["parallel", "parallel"]}
        outs(%vectors : memref<3x512xf32>) {
    ^bb0(%out: f32):
      %n = linalg.index 0 : index
      %k = linalg.index 1 : index
      %sum = scf.parallel (%i) = (%c0) to (%c512) step (%c1) init (%zero) -> f32 {
        %term = memref.load %x[%n, %i] : memref<3x512xf32>
        scf.reduce(%term : f32) {
        ^bb0(%lhs: f32, %rhs: f32):
          %both = arith.addf %lhs, %rhs : f32
          scf.reduce.return %both : f32
        }
      }
      %value = memref.load %x[%n, %k] : memref<3x512xf32>
      %share = arith.divf %value, %sum : f32
      linalg.yield %share : f32
    }
    fp4.store_blocks %vectors : memref<3x512xf32> block(16) outs(%y : memref<3x512xf32>)
    return
  }
}
