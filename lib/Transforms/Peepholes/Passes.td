//===- Passes.td - Rewrites on the way to machine code -----*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_PEEPHOLES_PASSES_TD
#define FP4_LIB_TRANSFORMS_PEEPHOLES_PASSES_TD

include "mlir/Pass/PassBase.td"

def MergeConversionsPass : Pass<"fp4-merge-conversions"> {
  let summary = "Convert the four bytes of a word of FP4 in one piece of PTX";
  let description = [{
    `nvvm.convert.f4x2.to.f16x2` takes a byte, and extracting each costs an
    instruction. Given the whole word, ptxas lets each conversion select its byte
    for free. The commands run this after `--fp4-pipeline`, on the way to PTX.

    ```mlir
    // RUN: fp4-opt --fp4-merge-conversions
    // CHECK: llvm.inline_asm {{.*}}cvt.rn.f16x2.e2m1x2
    // CHECK-NOT: nvvm.convert
    llvm.func @f(%word: i32) -> vector<2xf16> {
      %eight = llvm.mlir.constant(8 : i32) : i32
      %shifted = llvm.lshr %word, %eight : i32
      %byte = llvm.trunc %shifted : i32 to i8
      %pair = nvvm.convert.f4x2.to.f16x2 %byte : i8 (f4E2M1FN) -> vector<2xf16>
      llvm.return %pair : vector<2xf16>
    }
    ```
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

#endif // FP4_LIB_TRANSFORMS_PEEPHOLES_PASSES_TD
