//===- FP4Ops.td - All ops of the fp4 dialect --------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4OPS_TD
#define FP4_DIALECT_IR_FP4OPS_TD

include "fp4/Dialect/IR/FP4TensorOps.td"
include "fp4/Dialect/IR/FP4FormatOps.td"
include "fp4/Dialect/IR/FP4KernelOps.td"
include "fp4/Dialect/IR/FP4ExpertOps.td"
include "fp4/Dialect/IR/FP4StageOps.td"
include "fp4/Dialect/IR/FP4LaneOps.td"
include "fp4/Dialect/IR/FP4HostOps.td"

#endif // FP4_DIALECT_IR_FP4OPS_TD
