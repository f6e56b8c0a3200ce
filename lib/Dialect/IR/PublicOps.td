//===- PublicOps.td - The reference of the public ops ------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_IR_PUBLICOPS_TD
#define FP4_LIB_DIALECT_IR_PUBLICOPS_TD

include "fp4/Dialect/IR/FP4TensorOps.td"
include "fp4/Dialect/IR/FP4FormatOps.td"

#endif // FP4_LIB_DIALECT_IR_PUBLICOPS_TD
