//===- Variants.cpp - A function's copy for one vector --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Whole functions are copied, so that the passes between these two see no
// control flow around tensors.
//
//===----------------------------------------------------------------------===//

#include "Passes.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_COPYFORONEVECTORPASS
#define GEN_PASS_DEF_DISPATCHVARIANTSPASS
#include "Transforms/Schedule/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static constexpr StringLiteral variantName =
    FP4Dialect::VariantAttrHelper::getNameStr();

static bool gainsFromOneVector(ScaledMatvecOp op) {
  return op.hasVectorLoop() && !op.getSchedule() && !op.getBatchInvariant() &&
         !op.getExperts() &&
         !op.getVector().getType().getElementType().isF32() &&
         ShapedType::isDynamic(op.getStaticLoopRanges()[op.getVectorLoop()]);
}

/// The argument and the dimension that count the vectors of such a product.
static std::optional<std::pair<unsigned, unsigned>>
findVectorCount(func::FuncOp function) {
  for (auto op : llvm::make_filter_range(function.getOps<ScaledMatvecOp>(),
                                         gainsFromOneVector)) {
    auto quantize = op.getVector().getDefiningOp<QuantizeOp>();
    if (auto argument = dyn_cast<BlockArgument>(
            quantize ? Value(quantize.getInput()) : op.getVector()))
      return std::pair(argument.getArgNumber(), op.getVectorLoop());
  }
  return std::nullopt;
}

static LogicalResult dispatch(func::FuncOp function, ArrayAttr variant,
                              SymbolTable &symbols) {
  auto getNumber = [&](unsigned index) {
    auto number =
        variant.size() == 3 ? dyn_cast<IntegerAttr>(variant[index]) : nullptr;
    return number ? number.getValue().getLimitedValue() : UINT64_MAX;
  };
  uint64_t argument = getNumber(1), dim = getNumber(2);
  auto name = argument < function.getNumArguments()
                  ? dyn_cast<StringAttr>(variant[0])
                  : nullptr;
  auto copy = name ? symbols.lookup<func::FuncOp>(name) : nullptr;
  auto counted =
      copy ? dyn_cast<MemRefType>(function.getArgumentTypes()[argument])
           : nullptr;
  if (!counted || dim >= static_cast<uint64_t>(counted.getRank()) ||
      copy == function ||
      copy.getFunctionType() != function.getFunctionType() ||
      function.getNumResults() != 0 || !function.getBody().hasOneBlock() ||
      !copy.getBody().hasOneBlock())
    return function.emitOpError("expected a bufferized function and its copy; "
                                "run --fp4-bufferize first");

  Block &entry = function.front();
  Operation *ret = entry.getTerminator();
  IRRewriter b(ret);
  Location loc = function.getLoc();
  auto one = arith::ConstantIndexOp::create(b, loc, 1);
  Value count = memref::DimOp::create(b, loc, entry.getArgument(argument),
                                      static_cast<int64_t>(dim));
  auto choice = scf::IfOp::create(
      b, loc,
      arith::CmpIOp::create(b, loc, arith::CmpIPredicate::eq, count, one),
      /*withElseRegion=*/true);
  Block *general = choice.elseBlock();
  general->getOperations().splice(general->begin(), entry.getOperations(),
                                  entry.begin(), one->getIterator());
  b.eraseOp(copy.front().getTerminator());
  b.inlineBlockBefore(&copy.front(), choice.thenYield(), entry.getArguments());
  symbols.erase(copy);
  function->removeAttr(variantName);
  return success();
}

namespace {
struct CopyForOneVectorPass
    : fp4::impl::CopyForOneVectorPassBase<CopyForOneVectorPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    Builder b(&getContext());
    for (auto function :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      std::optional<std::pair<unsigned, unsigned>> count =
          findVectorCount(function);
      if (!count)
        continue;
      func::FuncOp copy = function.clone();
      copy.setPrivate();
      for (auto op : llvm::make_filter_range(copy.getOps<ScaledMatvecOp>(),
                                             gainsFromOneVector))
        op->setAttr(FP4Dialect::SingleVectorAttrHelper::getNameStr(),
                    b.getUnitAttr());
      function->setAttr(variantName,
                        b.getArrayAttr({symbols.insert(copy),
                                        b.getI64IntegerAttr(count->first),
                                        b.getI64IntegerAttr(count->second)}));
    }
  }
};

struct DispatchVariantsPass
    : fp4::impl::DispatchVariantsPassBase<DispatchVariantsPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    // Each step erases a function, so the search starts anew.
    while (true) {
      auto functions = getOperation().getOps<func::FuncOp>();
      auto found = llvm::find_if(functions, [](func::FuncOp op) {
        return op->hasAttrOfType<ArrayAttr>(variantName);
      });
      if (found == functions.end())
        return;
      if (failed(dispatch(*found,
                          (*found)->getAttrOfType<ArrayAttr>(variantName),
                          symbols)))
        return signalPassFailure();
    }
  }
};
} // namespace
