//===- Updates.cpp - Results that update arguments ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Updates.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace {
class UpdateFinder {
public:
  /// The argument that `result` of `function` is an update of, or null.
  BlockArgument find(func::FuncOp function, unsigned result, int depth = 0);

private:
  BlockArgument trace(Value value, int depth);

  SymbolTableCollection symbols;
  DenseMap<std::pair<Operation *, unsigned>, BlockArgument> known;
};
} // namespace

BlockArgument UpdateFinder::find(func::FuncOp function, unsigned result,
                                 int depth) {
  // The pipeline refuses calls that are this deep, or recursive.
  constexpr int maxDepth = 512;
  if (!function || !function.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(function.front().back()) || depth > maxDepth)
    return {};
  if (auto [entry, isNew] = known.try_emplace({function, result}); !isNew)
    return entry->second;
  BlockArgument argument =
      trace(function.front().back().getOperand(result), depth);
  return known[{function, result}] = argument;
}

BlockArgument UpdateFinder::trace(Value value, int depth) {
  while (llvm::count_if(value.getUsers(), [](Operation *user) {
           return !isa<tensor::DimOp>(user);
         }) == 1) {
    Operation *op = value.getDefiningOp();
    if (auto insert = dyn_cast_or_null<tensor::InsertSliceOp>(op)) {
      value = insert.getDest();
    } else if (auto call = dyn_cast_or_null<func::CallOp>(op)) {
      BlockArgument inner =
          find(dyn_cast<func::FuncOp>(call.resolveCallableInTable(&symbols)),
               cast<OpResult>(value).getResultNumber(), depth + 1);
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
  UpdateFinder finder;
  for (auto function : module.getOps<func::FuncOp>())
    for (unsigned result : llvm::seq(function.getNumResults())) {
      BlockArgument argument = finder.find(function, result);
      updates[function.getName()].push_back(
          argument ? int64_t{argument.getArgNumber()} : -1);
    }
  return updates;
}
