// Upstream's transform ops drive the op's interfaces, in stock mlir-opt too.
// RUN: fp4-opt %s --transform-interpreter --canonicalize | FileCheck %s
// RUN: mlir-opt %s --load-dialect-plugin=%fp4_plugin --transform-interpreter --canonicalize \
// RUN:   | FileCheck %s

// CHECK-DAG: #[[ELEMENTS:.*]] = affine_map<(d0) -> (d0 * 32)>
// CHECK: scf.forall (%[[ROW:.*]]) in (4)
// CHECK:   %[[PARTIALS:.*]] = scf.forall (%[[BLOCK:.*]]) = (0) to (8) step (2)
// CHECK-SAME:  -> (tensor<3x16x4xf32>)
// CHECK:     %[[K:.*]] = affine.apply #[[ELEMENTS]](%[[BLOCK]])
// CHECK:     tensor.extract_slice %{{.*}}[0, %[[K]]] [16, 64]
// CHECK:     tensor.extract_slice %{{.*}}[0, %[[BLOCK]]] [16, 2]
// CHECK:     fp4.scaled_matvec {{.*}} -> tensor<3x16xf32>
// CHECK:   linalg.reduce ins(%[[PARTIALS]] : tensor<3x16x4xf32>) {{.*}} dimensions = [2]
func.func @f(
    %a: tensor<64x256xf4E2M1FN>, %sa: tensor<64x8xf8E8M0FNU>,
    %x: tensor<3x256xbf16>, %init: tensor<3x64xf32>) -> tensor<3x64xf32> {
  %y = fp4.scaled_matvec
      matrix(%a, %sa : tensor<64x256xf4E2M1FN>, tensor<64x8xf8E8M0FNU>)
      vector(%x : tensor<3x256xbf16>)
      outs(%init : tensor<3x64xf32>) -> tensor<3x64xf32>
  return %y : tensor<3x64xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %op = transform.structured.match ops{["fp4.scaled_matvec"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %tile, %rows = transform.structured.tile_using_forall %op tile_sizes [0, 16]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %fill, %split, %merge, %blocks = transform.structured.tile_reduction_using_forall %tile
        by tile_sizes = [0, 0, 2]
        : (!transform.any_op)
        -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
