//===- Partition.cpp - Separate our code from the host's ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Dialect/Raise/Raise.h"
#include "Dialect/Utils/TensorUtils.h"
#include "Passes.h"
#include "Placement.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_PARTITIONPASS
#include "Transforms/Partition/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// Inlining can double a function at each level of calls.
static constexpr int64_t maxOps = 1 << 18, maxCallDepth = 256;

namespace {
/// Of a function and everything that it calls.
struct Summary {
  bool holdsProducts = false;
  bool isPlaceable = false;
  /// False for a declaration, and for a function that calls itself or is past a
  /// limit.
  bool isInlinable = false;
  /// Each stops counting once it is past its limit.
  int64_t ops = 0, callDepth = 0;
};

class Partitioner {
public:
  Partitioner(ModuleOp module, const PartitionPassOptions &options)
      : module(module), symbols(module), standalone(options.standalone),
        relaxed(options.relaxed), strict(options.strict) {}

  LogicalResult run();

private:
  func::FuncOp getCallee(func::CallOp call) {
    return symbols.lookup<func::FuncOp>(call.getCallee());
  }
  Summary summarize(func::FuncOp function, int64_t callers = 0);
  LogicalResult checkLimits(func::FuncOp function);
  bool isWhole(func::FuncOp function);
  void inlineCalls(Operation *root, bool isHost);
  bool isUnused(Operation *function) {
    return !hasUnknownUses &&
           useCounts.lookup(SymbolTable::getSymbolName(function)) == 0;
  }
  void eraseUnusedFunctions();

  ModuleOp module;
  SymbolTable symbols;
  bool standalone, relaxed, strict;
  DenseMap<Operation *, Summary> summaries;
  DenseSet<Operation *> inlined;
  DenseMap<StringAttr, int64_t> useCounts;
  bool hasUnknownUses = false;
};
} // namespace

Summary Partitioner::summarize(func::FuncOp function, int64_t callers) {
  if (!function || function.isExternal())
    return {};
  if (callers > maxCallDepth)
    return {false, false, false, 0, callers};
  if (auto [known, isNew] = summaries.try_emplace(function); !isNew)
    return known->second;
  Summary summary{isOwned(function), function.getBody().hasOneBlock(),
                  !function.getNoInline()};
  summary.isPlaceable &=
      llvm::all_of(function.getArgumentTypes(), canPass) &&
      llvm::all_of(function.getResultTypes(), llvm::IsaPred<RankedTensorType>);
  for (Operation &op : function.getOps())
    summary.isPlaceable &= isa<func::CallOp>(op) || canPlace(&op);
  function.walk([&](Operation *) { ++summary.ops; });
  for (func::CallOp call : collectOps<func::CallOp>(function)) {
    Summary callee = summarize(getCallee(call), callers + 1);
    summary.ops = std::min(summary.ops + callee.ops, maxOps + 1);
    summary.callDepth = std::max(summary.callDepth, callee.callDepth + 1);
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
  summary.isInlinable &=
      summary.ops <= maxOps && summary.callDepth <= maxCallDepth;
  return summaries[function] = summary;
}

LogicalResult Partitioner::checkLimits(func::FuncOp function) {
  Summary summary = summarize(function);
  if (summary.callDepth > maxCallDepth)
    return emitError(function.getLoc(), "expected calls at most ")
           << maxCallDepth << " deep, found more";
  if (summary.ops > maxOps)
    return emitError(function.getLoc(), "expected at most ")
           << maxOps << " ops, with those of its calls, found more";
  return success();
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

/// In the host's code, only the calls of our functions.
void Partitioner::inlineCalls(Operation *root, bool isHost) {
  InlinerInterface interface(root->getContext());
  InlinerConfig config;
  for (bool changed = true; changed;) {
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
}

void Partitioner::eraseUnusedFunctions() {
  auto allUses = SymbolTable::getSymbolUses(&module.getBodyRegion());
  hasUnknownUses = !allUses;
  if (hasUnknownUses)
    return;
  for (SymbolTable::SymbolUse use : *allUses)
    ++useCounts[use.getSymbolRef().getRootReference()];

  SetVector<func::FuncOp> worklist(llvm::from_range,
                                   module.getOps<func::FuncOp>());
  while (!worklist.empty()) {
    func::FuncOp function = worklist.pop_back_val();
    if (!function.isPrivate() || !isUnused(function) ||
        !(standalone || inlined.contains(function) || isWhole(function)))
      continue;
    if (auto uses = SymbolTable::getSymbolUses(function))
      for (SymbolTable::SymbolUse use : *uses) {
        StringAttr name = use.getSymbolRef().getRootReference();
        if (--useCounts[name] == 0)
          if (auto used = symbols.lookup<func::FuncOp>(name))
            worklist.insert(used);
      }
    summaries.erase(function);
    symbols.erase(function);
  }
}

/// Rewrites each `linalg.softmax` as the reductions that define it.
static void decomposeSoftmax(func::FuncOp function) {
  for (auto op : llvm::to_vector(function.getOps<linalg::SoftmaxOp>())) {
    IRRewriter b(op);
    if (!op.hasPureTensorSemantics())
      continue;
    if (FailureOr<SmallVector<Value>> results = op.decomposeOperation(b);
        succeeded(results))
      b.replaceOp(op, *results);
  }
}

LogicalResult Partitioner::run() {
  raising::raiseProducts(module, relaxed);
  SetVector<Operation *> entries;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function.isExternal() &&
        (standalone || isWhole(function)))
      entries.insert(function);
  for (Operation *entry : entries)
    if (failed(checkLimits(cast<func::FuncOp>(entry))))
      return failure();
  for (Operation &op : module.getOps())
    if (!op.hasTrait<OpTrait::SymbolTable>())
      inlineCalls(&op, /*isHost=*/!entries.contains(&op));
  eraseUnusedFunctions();
  // A callee may have held half of a product. Without a host, a product that
  // is left would become a plain reduction, and lose its speed in silence.
  if (failed(raising::raiseAndExplain(module, relaxed, strict || standalone)))
    return failure();

  NamedAttrList signatures;
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(module.getOps()))) {
    // A function that the host still refers to keeps its type.
    if (entries.contains(op) && (standalone || isUnused(op))) {
      auto function = cast<func::FuncOp>(op);
      markOwned(function);
      decomposeSoftmax(function);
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
    if (failed(
            Partitioner(getOperation(), {standalone, relaxed, strict}).run()))
      signalPassFailure();
  }
};
} // namespace
