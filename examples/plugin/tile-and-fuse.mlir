// Tiles the activation by rows, fuses the product into it, and then tiles K by blocks.
// CHECK: scf.forall
// CHECK:   scf.for
// CHECK:     fp4.scaled_matvec matrix({{.*}} : tensor<2x32xf4E2M1FN>, tensor<2x1xf8E8M0FNU>)
// CHECK:   linalg.max {{.*}} -> tensor<2xf32>
// CHECK:   scf.forall.in_parallel
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %product = transform.structured.match ops{["fp4.scaled_matvec"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %activation = transform.structured.match ops{["linalg.max"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %tile, %rows = transform.structured.tile_using_forall %activation tile_sizes [2]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %fused, %loop = transform.structured.fuse_into_containing_op %product into %rows
        : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    %step, %blocks = transform.structured.tile_using_for %fused tile_sizes [0, 1]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
