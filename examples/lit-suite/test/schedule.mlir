// A transform script gives the product a schedule, and then calls the pipeline.
// RUN: fp4-opt %s --transform-interpreter | FileCheck %s

// Two subgroups of 32 lanes take a row each.
// CHECK: llvm.func @fp4_f({{.*}}nvvm.maxntid = array<i32: 64, 1, 1>
module attributes {transform.with_named_sequence} {
  module @model {
    func.func @f(%w: tensor<64x1024xf4E2M1FN>, %s: tensor<64x64xf8E4M3FN>,
                 %x: tensor<1024xf32>, %init: tensor<64xf32>) -> tensor<64xf32> {
      %y = fp4.scaled_matvec matrix(%w, %s : tensor<64x1024xf4E2M1FN>, tensor<64x64xf8E4M3FN>)
          vector(%x : tensor<1024xf32>) outs(%init : tensor<64xf32>) -> tensor<64xf32>
      return %y : tensor<64xf32>
    }
  }

  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %product = transform.structured.match ops{["fp4.scaled_matvec"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %schedule = transform.param.constant #fp4.schedule<atom = <float_dot, lanes = 1 x 32>,
        rows = 2, row_subgroups = 2, step_rows = 1, step_k = 1024> -> !transform.any_param
    transform.annotate %product "schedule" = %schedule : !transform.any_op, !transform.any_param
    %model = transform.get_parent_op %product {op_name = "builtin.module"}
        : (!transform.any_op) -> !transform.any_op
    transform.apply_registered_pass "fp4-pipeline" with options = {"target" = "sm_90"} to %model
        : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
