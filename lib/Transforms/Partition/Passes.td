//===- Passes.td - Our code and the host compiler's --------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_PARTITION_PASSES_TD
#define FP4_LIB_TRANSFORMS_PARTITION_PASSES_TD

include "mlir/Pass/PassBase.td"

def PartitionPass : Pass<"fp4-partition", "::mlir::ModuleOp"> {
  let summary = "Separate what the pipeline compiles from the host's code";
  let description = [{
    It first raises products, as `--fp4-raise` does, and again after inlining.
    A public function that holds fp4 ops, and only ops that a kernel can hold, is
    compiled whole, with its callees inlined. From any other function, each run
    of fp4 ops and their elementwise consumers moves into a private function,
    which the host's code calls. That includes products on memrefs. Later passes
    change only the functions that this one marks with `fp4.owned`.

    ```mlir
    // RUN: fp4-opt --fp4-partition --allow-unregistered-dialect
    // CHECK: %[[Y:.*]] = call @f_products
    // CHECK-NEXT: "host.sample"(%[[Y]])
    func.func @f(%bytes: tensor<8x32xi8>, %s: tensor<8x2xf8E8M0FNU>,
                 %x: tensor<64xf32>, %init: tensor<8xf32>) -> i32 {
      %w = fp4.from_bytes %bytes : tensor<8x32xi8> to tensor<8x64xf4E2M1FN>
      %y = fp4.scaled_matvec matrix(%w, %s : tensor<8x64xf4E2M1FN>, tensor<8x2xf8E8M0FNU>)
          vector(%x : tensor<64xf32>) outs(%init : tensor<8xf32>) -> tensor<8xf32>
      %token = "host.sample"(%y) : (tensor<8xf32>) -> i32
      return %token : i32
    }
    ```
  }];
  let options = [
    Option<"standalone", "standalone", "bool", "false",
           "There is no host: compile every public function whole">,
    Option<"relaxed", "relaxed", "bool", "false", "As for `--fp4-raise`">,
    Option<"strict", "strict", "bool", "false", "As for `--fp4-raise`">
  ];
  let dependentDialects = ["::mlir::bufferization::BufferizationDialect",
                           "::mlir::fp4::FP4Dialect", "::mlir::func::FuncDialect"];
}

def CheckOpsPass : Pass<"fp4-check-ops", "::mlir::func::FuncOp"> {
  let summary = "Reject ops and types that the pipeline cannot place";
  let description = [{
    LLVM ends the process on an instruction that it cannot select, so anything
    not known to work on every target is refused here, at its own location.
  }];
}

def ExpandReductionsPass : Pass<"fp4-expand-reductions", "::mlir::func::FuncOp"> {
  let summary = "Make each remaining reduction a loop in a parallel op";
  let description = [{
    Each output of a `linalg` reduction is then one thread's, which adds its
    terms in the order that the op states. This runs after fusion, so that no
    consumer repeats the loop.

    ```mlir
    // RUN: fp4-opt --fp4-expand-reductions
    // CHECK: linalg.generic {{.*}} iterator_types = ["parallel"]}
    // CHECK: scf.for {{.*}} iter_args
    // CHECK-NEXT: tensor.extract %arg0
    // CHECK-NEXT: arith.addf
    func.func @f(%x: tensor<4x64xf32>, %init: tensor<4xf32>) -> tensor<4xf32>
        attributes {fp4.owned} {
      %sums = linalg.reduce { arith.addf } ins(%x : tensor<4x64xf32>)
          outs(%init : tensor<4xf32>) dimensions = [1]
      return %sums : tensor<4xf32>
    }
    ```
  }];
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::scf::SCFDialect"];
}

#endif // FP4_LIB_TRANSFORMS_PARTITION_PASSES_TD
