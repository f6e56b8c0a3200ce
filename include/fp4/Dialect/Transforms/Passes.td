//===- Passes.td - Raising and decomposition ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_TRANSFORMS_PASSES_TD
#define FP4_DIALECT_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaisePass : Pass<"fp4-raise"> {
  let summary = "Recognize block-scaled products written in upstream dialects";
  let description = [{
    Rewrites as `fp4.scaled_matvec` each `linalg` reduction whose terms are a
    code, times its block's scale, times an element of a vector. It follows the
    terms back through elementwise producers, broadcasts, transposes and
    reshapes, so the order of loops, operands and multiplications is free.
    Factors that do not vary along K, such as a global scale, move after the sum.
    TOSA's three block-scaled ops become the fp4 ops of the same meaning.

    A reduction of FP4 data that computes anything else is left, with a remark.

    ```mlir
    // RUN: fp4-opt --fp4-raise
    // CHECK: fp4.scaled_matvec matrix(%arg0, %arg1 : {{.*}}) vector(%arg2
    func.func @f(%w: tensor<8x64xf4E2M1FN>, %s: tensor<8x2xf8E8M0FNU>,
                 %x: tensor<64xf32>, %init: tensor<8xf32>) -> tensor<8xf32> {
      %y = linalg.generic {
          indexing_maps = [affine_map<(m, k) -> (m, k)>,
                           affine_map<(m, k) -> (m, k floordiv 32)>,
                           affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>],
          iterator_types = ["parallel", "reduction"]}
          ins(%w, %s, %x : tensor<8x64xf4E2M1FN>, tensor<8x2xf8E8M0FNU>, tensor<64xf32>)
          outs(%init : tensor<8xf32>) {
      ^bb0(%code: f4E2M1FN, %scale: f8E8M0FNU, %element: f32, %sum: f32):
        %weight = arith.scaling_extf %code, %scale : f4E2M1FN, f8E8M0FNU to f32
        %term = arith.mulf %weight, %element : f32
        %next = arith.addf %sum, %term : f32
        linalg.yield %next : f32
      } -> tensor<8xf32>
      return %y : tensor<8xf32>
    }
    ```
  }];
  let options = [
    Option<"relaxed", "relaxed", "bool", "false",
           "Leave out roundings to 16 bits, and take E8M0 codes 0 and 255 as "
           "the format defines them">,
    Option<"strict", "strict", "bool", "false",
           "Make it an error to leave a reduction of FP4 data">
  ];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

def DecomposePass : Pass<"fp4-decompose"> {
  let summary = "Rewrite the fp4 ops on tensors as `linalg`";
  let description = [{
    The executable definition of `fp4.scaled_matvec`: one `linalg.generic` whose
    loops are the op's, and one more for the element within a block. The other
    public ops become generics too, so that only upstream's ops are left. It is
    no part of `--fp4-pipeline`.

    ```mlir
    // RUN: fp4-opt --fp4-decompose
    // CHECK: iterator_types = ["parallel", "reduction", "reduction"]
    func.func @f(%w: tensor<8x64xf4E2M1FN>, %s: tensor<8x2xf8E8M0FNU>,
                 %x: tensor<64xf32>, %init: tensor<8xf32>) -> tensor<8xf32> {
      %y = fp4.scaled_matvec matrix(%w, %s : tensor<8x64xf4E2M1FN>, tensor<8x2xf8E8M0FNU>)
          vector(%x : tensor<64xf32>) outs(%init : tensor<8xf32>) -> tensor<8xf32>
      return %y : tensor<8xf32>
    }
    ```
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

#endif // FP4_DIALECT_TRANSFORMS_PASSES_TD
