//===- Variants.cpp - Copies of a function, for ranges of N ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Whole functions are copied, so that the passes from schedule selection to
// bufferization see no control flow around tensors.
//
//===----------------------------------------------------------------------===//

#include "Variants.h"

#include "Passes.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_COPYFORONEVECTORPASS
#define GEN_PASS_DEF_DISPATCHVARIANTSPASS
#include "Transforms/Schedule/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

ArrayRef<int64_t> fp4::getModelCounts() {
  static constexpr int64_t counts[] = {1,   2,   4,   8,   16,  32,   64,
                                       128, 192, 256, 384, 512, 1024, 2048};
  return counts;
}

SmallVector<ScaledMatvecOp> fp4::findOpenProducts(func::FuncOp function) {
  return llvm::filter_to_vector(
      function.getOps<ScaledMatvecOp>(), [](ScaledMatvecOp op) {
        return op.getResult() && !op.getSchedule() && findCountedLoop(op);
      });
}

/// Dimension `dim` of `tensor`, traced back through the ops that made it as far
/// as they allow.
static Value traceExtent(OpBuilder &b, Value tensor, int64_t dim) {
  Location loc = tensor.getLoc();
  ReifiedRankedShapedTypeDims shapes;
  auto result = dyn_cast<OpResult>(tensor);
  if (!result || failed(reifyResultShapes(b, result.getOwner(), shapes)))
    return b.createOrFold<tensor::DimOp>(loc, tensor, dim);
  return getValueOrCreateConstantIndexOp(b, loc,
                                         shapes[result.getResultNumber()][dim]);
}

/// Builds `size` again at `b` from the function's arguments alone, or gives
/// null.
static Value rebuildSize(OpBuilder &b, Value size, IRMapping &rebuilt) {
  Operation *op = size.getDefiningOp();
  if (!op || rebuilt.contains(size))
    return rebuilt.lookupOrDefault(size);
  if (auto dim = dyn_cast<tensor::DimOp>(op);
      dim && dim.getConstantIndex() && dim.getSource().getDefiningOp()) {
    OpBuilder there(dim);
    Value traced = traceExtent(there, dim.getSource(), *dim.getConstantIndex());
    auto again = traced.getDefiningOp<tensor::DimOp>();
    if (again && again.getSource() == dim.getSource())
      return {};
    rebuilt.map(size, rebuildSize(b, traced, rebuilt));
    return rebuilt.lookup(size);
  }
  if (!isa<affine::AffineDialect, arith::ArithDialect>(op->getDialect()) &&
      !isa<tensor::DimOp>(op))
    return {};
  if (isa<ShapedType>(size.getType()) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return rebuildSize(b, operand, rebuilt) != nullptr;
      }))
    return {};
  b.clone(*op, rebuilt);
  return rebuilt.lookup(size);
}

LogicalResult fp4::addVariants(func::FuncOp function, ScaledMatvecOp product,
                               ArrayRef<Variant> variants,
                               SymbolTable &symbols) {
  if (variants.empty())
    return success();
  OpBuilder b(product);
  Location loc = product.getLoc();
  Value count = tensor::DimOp::create(b, loc, product.getVector(),
                                      *findCountedLoop(product));
  b.setInsertionPointToStart(&function.front());
  IRMapping rebuilt;
  count = rebuildSize(b, count, rebuilt);
  for (Variant variant : variants) {
    if (!count) {
      variant.copy.erase();
      continue;
    }
    variant.copy.setPrivate();
    VariantOp::create(b, loc, symbols.insert(variant.copy).getValue(), count,
                      variant.limit);
  }
  // Tracing leaves dead `dim` ops, which would count as users of the products.
  bool isTraced = count != nullptr;
  simplify(function);
  return success(isTraced);
}

/// Moves the rest of the function under a branch, and the copy under the other.
static LogicalResult dispatch(VariantOp variant, SymbolTable &symbols) {
  auto function = variant->getParentOfType<func::FuncOp>();
  auto copy = symbols.lookup<func::FuncOp>(variant.getCopy());
  if (!function || !copy || copy == function ||
      copy.getFunctionType() != function.getFunctionType() ||
      function.getNumResults() != 0 || !copy.getBody().hasOneBlock() ||
      !copy.getOps<VariantOp>().empty())
    return variant.emitOpError("expected a bufferized function and its copy; "
                               "run --fp4-bufferize first");

  IRRewriter b(variant);
  Location loc = variant.getLoc();
  Value isFew = arith::CmpIOp::create(
      b, loc, arith::CmpIPredicate::sle, variant.getCount(),
      arith::ConstantIndexOp::create(b, loc, variant.getLimitAttr().getInt()));
  auto choice = scf::IfOp::create(b, loc, isFew, /*withElseRegion=*/true);
  Block *block = variant->getBlock(), *rest = choice.elseBlock();
  rest->getOperations().splice(rest->begin(), block->getOperations(),
                               std::next(variant->getIterator()),
                               block->getTerminator()->getIterator());
  b.eraseOp(copy.front().getTerminator());
  b.inlineBlockBefore(&copy.front(), choice.thenYield(),
                      function.getArguments());
  b.eraseOp(variant);
  symbols.erase(copy);
  return success();
}

namespace {
struct CopyForOneVectorPass
    : fp4::impl::CopyForOneVectorPassBase<CopyForOneVectorPass> {
  void runOnOperation() override { markAllAnalysesPreserved(); }
};

struct DispatchVariantsPass
    : fp4::impl::DispatchVariantsPassBase<DispatchVariantsPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (VariantOp variant : collectOps<VariantOp>(getOperation()))
      if (failed(dispatch(variant, symbols)))
        return signalPassFailure();
  }
};
} // namespace
