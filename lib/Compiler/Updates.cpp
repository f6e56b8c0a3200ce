//===- Updates.cpp - Results that update arguments ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Updates.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

/// `callers` ends a recursion, which the pipeline will refuse.
static BlockArgument findUpdated(func::FuncOp function, unsigned result,
                                 SmallVector<Operation *> callers = {}) {
  if (!function || !function.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(function.front().back()) ||
      llvm::is_contained(callers, function))
    return {};
  callers.push_back(function);
  Value value = function.front().back().getOperand(result);
  while (llvm::count_if(value.getUsers(), [](Operation *user) {
           return !isa<tensor::DimOp>(user);
         }) == 1) {
    Operation *op = value.getDefiningOp();
    if (auto insert = dyn_cast_or_null<tensor::InsertSliceOp>(op)) {
      value = insert.getDest();
    } else if (auto call = dyn_cast_or_null<func::CallOp>(op)) {
      BlockArgument inner =
          findUpdated(dyn_cast<func::FuncOp>(call.resolveCallable()),
                      cast<OpResult>(value).getResultNumber(), callers);
      if (!inner)
        return {};
      value = call.getOperand(inner.getArgNumber());
    } else {
      return dyn_cast<BlockArgument>(value);
    }
  }
  return {};
}

fp4::Updates fp4::findUpdates(ModuleOp module) {
  Updates updates;
  for (auto function : module.getOps<func::FuncOp>())
    for (unsigned result : llvm::seq(function.getNumResults())) {
      BlockArgument argument = findUpdated(function, result);
      updates[function.getName()].push_back(
          argument ? int64_t{argument.getArgNumber()} : -1);
    }
  return updates;
}
