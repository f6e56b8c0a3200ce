//===- InternalOps.td - The reference of the other ops -----*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_DIALECT_IR_INTERNALOPS_TD
#define FP4_LIB_DIALECT_IR_INTERNALOPS_TD

include "fp4/Dialect/IR/FP4KernelOps.td"
include "fp4/Dialect/IR/FP4ExpertOps.td"
include "fp4/Dialect/IR/FP4StageOps.td"
include "fp4/Dialect/IR/FP4LaneOps.td"
include "fp4/Dialect/IR/FP4HostOps.td"

#endif // FP4_LIB_DIALECT_IR_INTERNALOPS_TD
