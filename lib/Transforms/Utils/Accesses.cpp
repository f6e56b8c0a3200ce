//===- Accesses.cpp - Which ops read and write which memory ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Accesses.h"

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"

using namespace mlir;
using namespace mlir::fp4;

static bool isBuffer(Value value) { return isa<MemRefType>(value.getType()); }

/// Whether `op` touches no element of its buffers. Its results may view them.
static bool onlyViews(Operation *op) {
  return op && op->getNumRegions() == 0 && isMemoryEffectFree(op);
}

SmallVector<Value> fp4::getRoots(Value buffer) {
  Operation *view = buffer.getDefiningOp();
  SmallVector<Value> roots;
  if (onlyViews(view))
    for (Value source : llvm::make_filter_range(view->getOperands(), isBuffer))
      llvm::append_range(roots, getRoots(source));
  if (roots.empty())
    roots.push_back(buffer);
  return roots;
}

SmallVector<OpOperand *> fp4::getAccesses(Value root) {
  SmallVector<OpOperand *> accesses;
  SetVector<Value> views;
  views.insert(root);
  for (size_t next = 0; next < views.size(); ++next)
    for (OpOperand &use : views[next].getUses())
      if (onlyViews(use.getOwner()))
        views.insert_range(
            llvm::make_filter_range(use.getOwner()->getResults(), isBuffer));
      else
        accesses.push_back(&use);
  return accesses;
}

bool fp4::isWrite(OpOperand &access) {
  Operation *op = access.getOwner();
  if (auto writer = dyn_cast<DestinationStyleOpInterface>(op))
    return writer.isDpsInit(&access);
  // These declare no effects, so that nothing moves or erases them.
  if (isa<LoadToCacheOp, CopyToStageOp>(op))
    return access.getOperandNumber() != 0;
  return !isa<MemoryEffectOpInterface>(op) ||
         hasEffect<MemoryEffects::Write>(op, access.get());
}

/// The slice that `buffer` is a view of, and that no kernel makes; or null.
static Operation *findSlice(Value buffer) {
  Operation *view = buffer.getDefiningOp();
  if (!isa_and_nonnull<memref::SubViewOp, memref::CastOp, AssumeAlignedOp>(
          view))
    return nullptr;
  return isa<memref::SubViewOp>(view) && !view->getParentOfType<KernelOp>()
             ? view
             : findSlice(view->getOperand(0));
}

static bool areDisjoint(memref::SubViewOp lhs, memref::SubViewOp rhs) {
  if (!lhs || !rhs || lhs.getSource() != rhs.getSource() ||
      !lhs.hasUnitStride() || !rhs.hasUnitStride())
    return false;
  auto isBefore = [](memref::SubViewOp low, memref::SubViewOp high,
                     int64_t dim) {
    int64_t first = low.getStaticOffsets()[dim],
            size = low.getStaticSizes()[dim],
            next = high.getStaticOffsets()[dim];
    return ShapedType::isStaticShape({first, size, next}) &&
           first + size <= next;
  };
  return llvm::any_of(
      llvm::seq(lhs.getSourceType().getRank()), [&](int64_t dim) {
        return isBefore(lhs, rhs, dim) || isBefore(rhs, lhs, dim);
      });
}

void Footprint::add(Operation *op) {
  op->walk([&](Operation *inner) {
    for (OpOperand &use : inner->getOpOperands())
      if (isBuffer(use.get()) && !onlyViews(inner))
        for (Value root : getRoots(use.get()))
          parts[root].insert({findSlice(use.get()), isWrite(use)});
  });
}

bool Footprint::conflictsWith(const Footprint &other) const {
  for (const auto &[root, own] : parts)
    for (Part theirs : other.parts.lookup(root))
      for (Part part : own)
        if ((part.getInt() || theirs.getInt()) &&
            !areDisjoint(cast_or_null<memref::SubViewOp>(part.getPointer()),
                         cast_or_null<memref::SubViewOp>(theirs.getPointer())))
          return true;
  return false;
}

bool Footprint::sharesMemoryWith(const Footprint &other) const {
  return llvm::any_of(llvm::make_first_range(parts),
                      [&](Value root) { return other.parts.contains(root); });
}

bool fp4::comesFromLoad(Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (isa_and_nonnull<memref::LoadOp, tensor::ExtractOp>(op))
      return true;
    if (op && !isa<memref::DimOp, tensor::DimOp, memref::AllocOp>(op))
      sources.insert_range(op->getOperands());
  }
  return false;
}

LogicalResult fp4::hoistOperands(Operation *op, Operation *anchor) {
  DominanceInfo dominance;
  BackwardSliceOptions options([&](Operation *other) {
    return !dominance.properlyDominates(other, anchor);
  });
  options.omitBlockArguments = true;
  options.omitUsesFromAbove = false;
  SetVector<Operation *> needed;
  for (Operation *next = anchor; next != op; next = next->getNextNode())
    if (isa<CheckSizeOp, ResultSizeOp>(next)) {
      (void)getBackwardSlice(next, &needed, options);
      needed.insert(next);
    }
  (void)getBackwardSlice(op, &needed, options);
  auto canMove = [](Operation *other) {
    if (auto load = dyn_cast<memref::LoadOp>(other))
      return llvm::all_of(getRoots(load.getMemref()), [](Value root) {
        return llvm::none_of(getAccesses(root),
                             [](OpOperand *use) { return isWrite(*use); });
      });
    return isMemoryEffectFree(other) ||
           isa<memref::AllocOp, CheckSizeOp, ResultSizeOp>(other);
  };
  if (!llvm::all_of(needed, canMove))
    return failure();
  for (Operation &other : llvm::make_early_inc_range(
           llvm::make_range(anchor->getIterator(), op->getIterator())))
    if (needed.contains(&other))
      other.moveBefore(anchor);
  return success();
}
