//===- ForwardSlices.cpp - Slices finished by their product's kernel ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ForwardSlices.h"

#include "Support/BitBuilder.h"
#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"

using namespace mlir;
using namespace mlir::fp4;

/// The only op that writes `buffer`, if that is an epilogue in which each
/// thread has one sum. One on the sums in registers also runs its body past the
/// end of its tile, where it must not store.
static linalg::LinalgOp findEpilogue(Value buffer) {
  SmallVector<Operation *> writers;
  SmallVector<Value> views = {buffer};
  while (!views.empty())
    for (OpOperand &use : views.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      auto op = dyn_cast<linalg::LinalgOp>(user);
      if (isa<memref::SubViewOp, memref::CastOp>(user))
        views.push_back(user->getResult(0));
      else if (isInKernel(user) && !(op && op.isDpsInput(&use)) &&
               !isa<memref::LoadOp, vector::TransferReadOp>(user))
        writers.push_back(user);
      else if (op && op.isDpsInit(&use))
        return {};
    }
  auto op = writers.size() == 1 ? dyn_cast<linalg::LinalgOp>(writers.front())
                                : nullptr;
  if (!op || op.getNumDpsInits() != 1 || op.getNumReductionLoops() != 0 ||
      !op.getIndexingMapsArray().back().isIdentity() ||
      !collectOps<vector::ExtractOp>(op).empty() ||
      !collectOps<AtomicAddOp>(op).empty())
    return {};
  return op;
}

/// Whether `value` is a scalar, or memory that no kernel writes.
static bool isUnwritten(Value value, func::FuncOp function) {
  while (isa_and_nonnull<ViewLikeOpInterface>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(value);
  return argument ? !function.getArgAttr(argument.getArgNumber(),
                                         FP4Dialect::resultAttrName)
                  : !isa<MemRefType>(value.getType()) ||
                        value.getDefiningOp<memref::GetGlobalOp>();
}

/// Moves what `op` needs above `kernel`. Fails if any of that reads memory.
static LogicalResult hoistOperands(Operation *op, Operation *kernel) {
  DominanceInfo dominance;
  BackwardSliceOptions options([&](Operation *other) {
    return !dominance.properlyDominates(other, kernel);
  });
  options.omitBlockArguments = true;
  options.omitUsesFromAbove = false;
  SetVector<Operation *> needed;
  if (failed(getBackwardSlice(op, &needed, options)) ||
      !llvm::all_of(needed, [](Operation *other) {
        return isMemoryEffectFree(other) || isa<memref::AllocOp>(other);
      }))
    return failure();
  for (Operation *other : needed)
    other->moveBefore(kernel);
  return success();
}

/// Where in the whole buffer the current iteration of `epilogue` writes.
static SmallVector<Value> getPosition(RewriterBase &b,
                                      linalg::GenericOp epilogue) {
  SmallVector<Value> indices =
      createIndices(b, epilogue.getLoc(), epilogue.getNumLoops());
  for (Operation *view = epilogue.getOutputs().front().getDefiningOp();
       !isa<memref::AllocOp>(view); view = view->getOperand(0).getDefiningOp())
    if (auto tile = dyn_cast<memref::SubViewOp>(view))
      affine::resolveIndicesIntoOpWithOffsetsAndStrides(
          b, epilogue.getLoc(), tile.getMixedOffsets(), tile.getMixedStrides(),
          tile.getDroppedDims(), getAsOpFoldResult(std::exchange(indices, {})),
          indices);
  return indices;
}

static void forward(linalg::LinalgOp op, memref::SubViewOp slice,
                    linalg::LinalgOp producer) {
  IRRewriter rewriter(op);
  linalg::GenericOp epilogue = generalize(rewriter, producer);
  Operation *yield = epilogue.getBody()->getTerminator();
  rewriter.setInsertionPoint(yield);
  SmallVector<Value> indices = getPosition(rewriter, epilogue);
  BitBuilder b(op.getLoc(), rewriter);
  // Below the slice, the difference is too large as an unsigned number.
  indices.back() =
      b.with<arith::SubIOp>(indices.back(), slice.getStaticOffsets().back());
  auto guard =
      scf::IfOp::create(b,
                        b.compare(arith::CmpIPredicate::ult, indices.back(),
                                  slice.getStaticSizes().back()),
                        /*withElseRegion=*/false);
  b.setInsertionPoint(guard.thenYield());
  auto read = [&](OpOperand &input) -> Value {
    if (input.get() == slice)
      return yield->getOperand(0);
    if (!isa<MemRefType>(input.get().getType()))
      return input.get();
    return memref::LoadOp::create(
        b, input.get(),
        *affine::expandAffineMap(b, b.getLoc(),
                                 op.getMatchingIndexingMap(&input), indices));
  };
  for (auto [value, output] : llvm::zip_equal(
           inlineBody(b, op, getAsOpFoldResult(indices), /*outputs=*/{}, read),
           op.getDpsInits()))
    memref::StoreOp::create(b, value, output, indices);
  op.erase();
}

/// The slice of a temporary's rows that `op` maps over, if it reads no other
/// memory that kernels write.
static memref::SubViewOp findSlice(linalg::LinalgOp op, func::FuncOp function) {
  memref::SubViewOp slice;
  for (OpOperand &operand : op->getOpOperands()) {
    bool isIdentity = op.getMatchingIndexingMap(&operand).isIdentity();
    if (op.isDpsInit(&operand)) {
      if (!isIdentity || op.payloadUsesValueFromOperand(&operand))
        return {};
    } else if (!isUnwritten(operand.get(), function)) {
      auto view = operand.get().getDefiningOp<memref::SubViewOp>();
      if (!view || !isIdentity || (slice && slice != view))
        return {};
      slice = view;
    }
  }
  if (!slice || !slice.getSource().getDefiningOp<memref::AllocOp>() ||
      !slice.hasUnitStride() || slice->getNumOperands() != 1 ||
      slice.getDroppedDims().any() || op.getNumLoops() == 0 ||
      slice.getType().getShape().drop_back() !=
          slice.getSourceType().getShape().drop_back() ||
      llvm::any_of(collectOps<memref::LoadOp>(op), [&](memref::LoadOp load) {
        return !isUnwritten(load.getMemref(), function);
      }))
    return {};
  return slice;
}

void fp4::forwardSlices(func::FuncOp function) {
  for (auto op : llvm::to_vector(function.getOps<linalg::LinalgOp>())) {
    memref::SubViewOp slice =
        op.getNumReductionLoops() == 0 ? findSlice(op, function) : nullptr;
    linalg::LinalgOp epilogue =
        slice ? findEpilogue(slice.getSource()) : nullptr;
    if (!epilogue)
      continue;
    // The checks between guard the stores of `op`, and so must come first.
    Operation *kernel = function.front().findAncestorOpInBlock(*epilogue);
    SmallVector<Operation *> checks;
    for (Operation *next = kernel; next != op; next = next->getNextNode())
      if (isa<CheckSizeOp, ResultSizeOp>(next))
        checks.push_back(next);
    if (llvm::any_of(checks,
                     [&](Operation *check) {
                       return failed(hoistOperands(check, kernel));
                     }) ||
        failed(hoistOperands(op, kernel)))
      continue;
    for (Operation *check : checks)
      check->moveBefore(kernel);
    forward(op, slice, epilogue);
  }
}
