//===- Passes.td - Choosing schedules ----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_SCHEDULE_PASSES_TD
#define FP4_LIB_TRANSFORMS_SCHEDULE_PASSES_TD

include "mlir/Pass/PassBase.td"

def CopyForOneVectorPass : Pass<"fp4-copy-for-one-vector", "::mlir::ModuleOp"> {
  let summary = "Does nothing; `--fp4-select-schedule=ranges` makes the copies";
}

def DispatchVariantsPass : Pass<"fp4-dispatch-variants", "::mlir::ModuleOp"> {
  let summary = "Replace each `fp4.variant` by a branch around its copy";
  let dependentDialects = ["::mlir::fp4::FP4Dialect", "::mlir::scf::SCFDialect"];
}

def SelectSchedulePass : Pass<"fp4-select-schedule", "::mlir::ModuleOp"> {
  let summary = "Choose a schedule for each product";
  let description = [{
    The only heuristics in the pipeline. Records the target on the module, gives
    each `fp4.scaled_matvec` without a schedule one that suits its shape and the
    chip, and checks that every schedule is possible on that chip.

    With `ranges`, a function whose N is dynamic gets a copy for each range of N
    that is better served by other schedules, and an `fp4.variant` for each copy.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"", "The chip">,
    Option<"multiprocessors", "multiprocessors", "unsigned", "0",
           "The device's multiprocessors (0: the chip's usual number)">,
    Option<"explain", "explain", "bool", "false",
           "Explain each choice in a remark">,
    Option<"ranges", "ranges", "bool", "false",
           "Schedule a dynamic N once for each of a few ranges">
  ];
  let dependentDialects = ["::mlir::fp4::FP4Dialect"];
}

#endif // FP4_LIB_TRANSFORMS_SCHEDULE_PASSES_TD
