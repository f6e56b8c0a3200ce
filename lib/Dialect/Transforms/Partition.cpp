//===- Partition.cpp - Separate our code from the host's ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Dialect/Raise/Raise.h"
#include "Passes.h"
#include "Placement.h"
#include "TensorUtils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_PARTITIONPASS
#include "Dialect/Transforms/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

namespace {
/// Of a function and everything that it calls.
struct Summary {
  bool holdsProducts = false;
  bool isPlaceable = false;
  /// False for a declaration, and for a function that calls itself.
  bool isInlinable = false;
};

class Partitioner {
public:
  Partitioner(ModuleOp module, bool standalone)
      : module(module), symbols(module), standalone(standalone) {}

  LogicalResult run();

private:
  func::FuncOp getCallee(func::CallOp call) {
    return symbols.lookup<func::FuncOp>(call.getCallee());
  }
  Summary summarize(func::FuncOp function);
  bool isWhole(func::FuncOp function);
  bool inlineCalls(Operation *root, bool isHost);
  void eraseUnusedFunctions();

  ModuleOp module;
  SymbolTable symbols;
  bool standalone;
  DenseMap<Operation *, Summary> summaries;
  DenseSet<Operation *> inlined;
};
} // namespace

Summary Partitioner::summarize(func::FuncOp function) {
  if (!function || function.isExternal())
    return {};
  if (auto [known, isNew] = summaries.try_emplace(function); !isNew)
    return known->second;
  Summary summary{isOwned(function), function.getBody().hasOneBlock(),
                  !function.getNoInline()};
  summary.isPlaceable &=
      llvm::all_of(function.getArgumentTypes(), canPass) &&
      llvm::all_of(function.getResultTypes(), llvm::IsaPred<RankedTensorType>);
  for (Operation &op : function.getOps())
    summary.isPlaceable &= isa<func::CallOp>(op) || canPlace(&op);
  for (func::CallOp call : collectOps<func::CallOp>(function)) {
    Summary callee = summarize(getCallee(call));
    summary.holdsProducts |= callee.holdsProducts;
    summary.isPlaceable &=
        callee.isInlinable &&
        llvm::all_of(getCallee(call).getOps(), [&](Operation &op) {
          auto inner = dyn_cast<func::CallOp>(op);
          return inner ? summarize(getCallee(inner)).isPlaceable
                       : canPlace(&op);
        });
    summary.isInlinable &= callee.isInlinable;
  }
  return summaries[function] = summary;
}

/// A host cannot pass an FP4 tensor, so a function that takes one is ours, and
/// an op of it that no kernel can hold is an error.
bool Partitioner::isWhole(func::FuncOp function) {
  Summary summary = summarize(function);
  return summary.holdsProducts &&
         (summary.isPlaceable ||
          llvm::any_of(function.getArgumentTypes(), [](Type type) {
            return isa<TensorType>(type) && isFP4(type);
          }));
}

/// In the host's code, only the calls of our functions. Whether there were any.
bool Partitioner::inlineCalls(Operation *root, bool isHost) {
  InlinerInterface interface(root->getContext());
  InlinerConfig config;
  bool changedAny = false;
  for (bool changed = true; changed; changedAny |= changed) {
    changed = false;
    for (func::CallOp call : collectOps<func::CallOp>(root)) {
      func::FuncOp callee = getCallee(call);
      if (!summarize(callee).isInlinable || (isHost && !isWhole(callee)) ||
          failed(inlineCall(interface, config.getCloneCallback(), call, callee,
                            &callee.getBody())))
        continue;
      call.erase();
      inlined.insert(callee);
      changed = true;
    }
  }
  return changedAny;
}

void Partitioner::eraseUnusedFunctions() {
  for (bool changed = true; changed;) {
    changed = false;
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (function.isPrivate() &&
          (standalone || inlined.contains(function) || isWhole(function)) &&
          SymbolTable::symbolKnownUseEmpty(function, module)) {
        summaries.erase(function);
        symbols.erase(function);
        changed = true;
      }
  }
}

LogicalResult Partitioner::run() {
  SetVector<Operation *> entries;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function.isExternal() &&
        (standalone || isWhole(function)))
      entries.insert(function);
  for (Operation &op : module.getOps())
    if (!op.hasTrait<OpTrait::SymbolTable>() &&
        inlineCalls(&op, /*isHost=*/!entries.contains(&op)) &&
        entries.contains(&op))
      // A callee may have held half of a product.
      raising::raiseProducts(&op, /*explain=*/false);
  eraseUnusedFunctions();

  NamedAttrList signatures;
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(module.getOps()))) {
    // A function that the host still refers to keeps its type.
    if (entries.contains(op) &&
        (standalone || SymbolTable::symbolKnownUseEmpty(op, module))) {
      auto function = cast<func::FuncOp>(op);
      markOwned(function);
      signatures.append(function.getNameAttr(), function.getFunctionTypeAttr());
    } else if (!standalone && !op->hasTrait<OpTrait::SymbolTable>() &&
               !op->hasAttr(FP4Dialect::OwnedAttrHelper::getNameStr()) &&
               isOwned(op) && failed(outlineProducts(op, symbols))) {
      return failure();
    }
  }
  if (!signatures.empty())
    module->setAttr(FP4Dialect::SignaturesAttrHelper::getNameStr(),
                    signatures.getDictionary(module.getContext()));
  return success();
}

namespace {
struct PartitionPass : fp4::impl::PartitionPassBase<PartitionPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(Partitioner(getOperation(), standalone).run()))
      signalPassFailure();
  }
};
} // namespace
