//===- FP4HostOps.td - Ops of the launching code -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4HOSTOPS_TD
#define FP4_DIALECT_IR_FP4HOSTOPS_TD

include "fp4/Dialect/IR/FP4Dialect.td"

def FP4_CheckSizeOp : FP4_Op<"check_size"> {
  let summary = "Fails the call unless two sizes are equal";
  let description = [{
    After a failed check no kernel is launched, and the call returns an error
    that names `what` and both values.

    ```mlir
    fp4.check_size "M of outs" expected %m found %rows
    ```
  }];
  let arguments = (ins StrAttr:$what, Index:$expected, Index:$found);
  let assemblyFormat = "$what `expected` $expected `found` $found attr-dict";
  let hasCanonicalizeMethod = 1;
}

def FP4_ResultSizeOp : FP4_Op<"result_size"> {
  let summary = "States a dynamic extent of a result";
  let description = [{
    A call that asks for the shapes of the results receives `size`. Any other
    call fails unless the buffer passed as `argument` has that extent.

    ```mlir
    fp4.result_size argument 3 dim 0 is %rows
    ```
  }];
  let arguments = (ins
    ConfinedAttr<I64Attr, [IntNonNegative]>:$argument,
    ConfinedAttr<I64Attr, [IntNonNegative]>:$dim,
    Index:$size
  );
  let assemblyFormat = "`argument` $argument `dim` $dim `is` $size attr-dict";
}

def FP4_VariantOp : FP4_Op<"variant"> {
  let summary = "Hands the call to a copy of the function, for few vectors";
  let description = [{
    If `count` is at most `limit`, the rest of the function does not run, and
    `copy` runs in its place. The copy has the same type and gives the same
    results, under other schedules.

    ```mlir
    fp4.variant @linear_0 if %vectors at_most 16
    ```
  }];
  let arguments = (ins
    FlatSymbolRefAttr:$copy,
    Index:$count,
    ConfinedAttr<I64Attr, [IntPositive]>:$limit
  );
  let assemblyFormat = "$copy `if` $count `at_most` $limit attr-dict";
}

#endif // FP4_DIALECT_IR_FP4HOSTOPS_TD
