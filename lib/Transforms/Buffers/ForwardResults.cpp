//===- ForwardResults.cpp - Epilogues that finish their results -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ForwardResults.h"

#include "Support/BitBuilder.h"
#include "Transforms/Utils/Accesses.h"
#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::fp4;

/// The temporary behind `view`, if the types say where in it a kernel's tile,
/// or else the view itself, starts.
static memref::AllocOp findTemporary(Value view) {
  auto isTile = [](Operation *op) {
    return isa_and_nonnull<memref::SubViewOp, memref::CastOp>(op);
  };
  while (isTile(view.getDefiningOp()) && isInKernel(view.getDefiningOp()))
    view = view.getDefiningOp()->getOperand(0);
  auto [strides, offset] =
      cast<MemRefType>(view.getType()).getStridesAndOffset();
  if (ShapedType::isDynamic(offset) || ShapedType::isDynamicShape(strides))
    return {};
  while (isTile(view.getDefiningOp()) ||
         isa_and_nonnull<memref::ExpandShapeOp, memref::CollapseShapeOp>(
             view.getDefiningOp()))
    view = view.getDefiningOp()->getOperand(0);
  return view.getDefiningOp<memref::AllocOp>();
}

/// The epilogue that makes `write`, if each of its threads has one sum. One on
/// the sums in registers also runs past the end of its tile, and must not
/// store.
static linalg::LinalgOp findEpilogue(OpOperand &write) {
  Operation *owner = write.getOwner();
  auto op = isa<memref::StoreOp>(owner)
                ? owner->getParentOfType<linalg::LinalgOp>()
                : dyn_cast<linalg::LinalgOp>(owner);
  if (!op || !isInKernel(op) || op.getNumReductionLoops() != 0 ||
      !findTemporary(write.get()) ||
      (op == owner && !op.getMatchingIndexingMap(&write).isIdentity()) ||
      !collectOps<vector::ExtractOp>(op).empty() ||
      !collectOps<AtomicAddOp>(op).empty())
    return {};
  return op;
}

/// Makes `write` a `memref.store`, in the body of its epilogue.
static memref::StoreOp makeStore(OpOperand &write) {
  if (auto store = dyn_cast<memref::StoreOp>(write.getOwner()))
    return store;
  Value output = write.get();
  unsigned number = write.getOperandNumber();
  IRRewriter b(write.getOwner());
  linalg::GenericOp epilogue =
      generalize(b, cast<linalg::LinalgOp>(write.getOwner()));
  Operation *yield = epilogue.getBody()->getTerminator();
  unsigned result = number - epilogue.getNumDpsInputs();
  b.setInsertionPoint(yield);
  auto store = memref::StoreOp::create(
      b, epilogue.getLoc(), yield->getOperand(result), output,
      createIndices(b, epilogue.getLoc(), epilogue.getNumLoops()));

  SmallVector<AffineMap> maps = epilogue.getIndexingMapsArray();
  maps.erase(maps.begin() + number);
  epilogue.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  epilogue.getOutputsMutable().erase(result);
  epilogue.getBody()->eraseArgument(number);
  yield->eraseOperand(result);
  return store;
}

/// Whether `makeStore` can take the output `write` from its epilogue.
static bool canMakeStore(OpOperand &write) {
  auto op = dyn_cast<linalg::LinalgOp>(write.getOwner());
  return !op || (!op.payloadUsesValueFromOperand(&write) &&
                 llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
                   return op.getMatchingIndexingMap(input).isIdentity();
                 }));
}

/// How many elements from the start of its temporary `store` writes.
static Value getOffset(BitBuilder &b, memref::StoreOp store) {
  SmallVector<Value> indices = store.getIndices();
  Value view = store.getMemref();
  IRRewriter rewriter(b);
  for (; isInKernel(view.getDefiningOp());
       view = view.getDefiningOp()->getOperand(0))
    if (auto tile = view.getDefiningOp<memref::SubViewOp>())
      affine::resolveIndicesIntoOpWithOffsetsAndStrides(
          rewriter, b.getLoc(), tile.getMixedOffsets(), tile.getMixedStrides(),
          tile.getDroppedDims(), getAsOpFoldResult(std::exchange(indices, {})),
          indices);
  auto [strides, first] =
      cast<MemRefType>(view.getType()).getStridesAndOffset();
  Value offset = b.integer(b.getIndexType(), first);
  for (auto [index, stride] : llvm::zip_equal(indices, strides))
    offset = b.createOrFold<arith::AddIOp>(
        offset, b.with<arith::MulIOp>(index, stride));
  return offset;
}

/// Finds the `indices` in `view` of the element at `offset`, and returns
/// whether the view has it.
static Value locate(BitBuilder &b, MemRefType view, Value offset,
                    SmallVector<Value> &indices) {
  auto [strides, first] = view.getStridesAndOffset();
  SmallVector<int64_t> dims =
      llvm::filter_to_vector(llvm::seq(view.getRank()), [&](int64_t dim) {
        return view.getDimSize(dim) > 1;
      });
  indices.assign(view.getRank(), b.integer(b.getIndexType(), 0));
  // Before the view, the difference is too large as an unsigned number.
  offset = b.with<arith::SubIOp>(offset, first);
  Value isInside = b.integer(b.getI1Type(), 1);
  for (int64_t dim : dims) {
    indices[dim] = b.with<arith::DivUIOp>(offset, strides[dim]);
    offset = b.with<arith::RemUIOp>(offset, strides[dim]);
    isInside = b.createOrFold<arith::AndIOp>(
        isInside, b.compare(arith::CmpIPredicate::ult, indices[dim],
                            view.getDimSize(dim)));
  }
  return b.createOrFold<arith::AndIOp>(
      isInside, b.compare(arith::CmpIPredicate::eq, offset, 0));
}

/// Runs the iteration of `op` that would read what `store` writes, if any does.
static void forward(linalg::LinalgOp op, OpOperand &source,
                    memref::StoreOp store) {
  BitBuilder b(op.getLoc(), OpBuilder(store));
  SmallVector<Value> indices;
  Value isInside = locate(b, cast<MemRefType>(source.get().getType()),
                          getOffset(b, store), indices);
  SmallVector<Value> loops(op.getNumLoops(), b.integer(b.getIndexType(), 0));
  for (auto [loop, index] : llvm::zip_equal(
           op.getMatchingIndexingMap(&source).getResults(), indices))
    if (auto dim = dyn_cast<AffineDimExpr>(loop))
      loops[dim.getPosition()] = index;

  b.setInsertionPoint(scf::IfOp::create(b, isInside).thenYield());
  auto getIndices = [&](OpOperand &operand) {
    return *affine::expandAffineMap(b, b.getLoc(),
                                    op.getMatchingIndexingMap(&operand), loops);
  };
  auto read = [&](OpOperand &input) -> Value {
    if (&input == &source)
      return store.getValue();
    if (!isa<MemRefType>(input.get().getType()))
      return input.get();
    return memref::LoadOp::create(b, input.get(), getIndices(input));
  };
  for (auto [value, output] : llvm::zip_equal(
           inlineBody(b, op, getAsOpFoldResult(loops), /*outputs=*/{}, read),
           op.getDpsInitsMutable()))
    memref::StoreOp::create(b, value, output.get(), getIndices(output));
}

/// Whether each element of `source` is at a known place, and is read by one
/// iteration of `op`.
static bool isReadOnce(linalg::LinalgOp op, OpOperand &source) {
  auto type = dyn_cast<MemRefType>(source.get().getType());
  if (!type || !findTemporary(source.get()) || op.hasDynamicShape() ||
      !op.getMatchingIndexingMap(&source).isProjectedPermutation(
          /*allowZeroInResults=*/true) ||
      type.getNumElements() == 0 ||
      type.getNumElements() != llvm::product_of(op.getStaticLoopRanges()))
    return false;
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  // Each dimension must step over all that the later ones reach.
  int64_t reach = 0;
  for (auto [size, stride] :
       llvm::reverse(llvm::zip_equal(type.getShape(), strides))) {
    if (size > 1 && stride <= reach)
      return false;
    reach += size > 1 ? (size - 1) * stride : 0;
  }
  for (auto [size, loop] : llvm::zip_equal(
           type.getShape(), op.getMatchingIndexingMap(&source).getResults()))
    if (size != 1 && !isa<AffineDimExpr>(loop))
      return false;
  return true;
}

static LogicalResult forward(linalg::LinalgOp op, OpOperand &source) {
  if (!isReadOnce(op, source))
    return failure();
  memref::AllocOp temporary = findTemporary(source.get());
  Operation *kernel = nullptr;
  for (OpOperand *use : getAccesses(temporary)) {
    if (!isWrite(*use)) {
      if (use != &source && op->isAncestor(use->getOwner()))
        return failure();
      continue;
    }
    Operation *writer = use->getOwner()->getParentOfType<KernelOp>();
    if (!findEpilogue(*use) || !canMakeStore(*use) ||
        (kernel && writer != kernel))
      return failure();
    kernel = writer;
  }
  if (!kernel || kernel->getBlock() != op->getBlock() ||
      !kernel->isBeforeInBlock(op))
    return failure();
  Footprint own(op);
  own.ignore(temporary);
  for (Operation *next = kernel; next != op; next = next->getNextNode())
    if (own.conflictsWith(Footprint(next)))
      return failure();
  if (failed(hoistOperands(op, kernel)))
    return failure();

  // Taking an output from an epilogue moves its other operands.
  auto findOutput = [&]() -> OpOperand * {
    for (OpOperand *use : getAccesses(temporary))
      if (isWrite(*use) && !isa<memref::StoreOp>(use->getOwner()))
        return use;
    return nullptr;
  };
  while (OpOperand *output = findOutput())
    makeStore(*output);
  SmallVector<memref::StoreOp> stores;
  for (OpOperand *use : getAccesses(temporary))
    if (auto store = dyn_cast<memref::StoreOp>(use->getOwner()))
      stores.push_back(store);
  for (memref::StoreOp store : stores)
    forward(op, source, store);
  op.erase();
  if (llvm::all_of(getAccesses(temporary),
                   [](OpOperand *use) { return isWrite(*use); }))
    for (memref::StoreOp store : stores)
      store.erase();
  return success();
}

void fp4::forwardResults(func::FuncOp function) {
  bool changed = false;
  for (auto op : llvm::to_vector(function.getOps<linalg::LinalgOp>())) {
    if (op.getNumReductionLoops() != 0 ||
        llvm::any_of(op.getDpsInitsMutable(), [&](OpOperand &output) {
          return op.payloadUsesValueFromOperand(&output);
        }))
      continue;
    changed |= llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
      return succeeded(forward(op, *input));
    });
  }
  if (changed)
    simplify(function);
}
