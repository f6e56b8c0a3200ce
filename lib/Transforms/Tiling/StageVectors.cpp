//===- StageVectors.cpp - Vectors in shared memory ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes.h"
#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Prologues.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_STAGEVECTORSPASS
#include "Transforms/Tiling/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// An empty tensor with an `element` for each `group` of a row of `source`.
static Value createGrouped(OpBuilder &b, Location loc, Value source,
                           int64_t group, Type element) {
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, source);
  sizes.back() = affine::makeComposedFoldedAffineApply(
      b, loc, b.getAffineSymbolExpr(0).floorDiv(group), {sizes.back()});
  return tensor::EmptyOp::create(b, loc, sizes, element);
}

/// The codes and scales that `op` would give for `input`.
static std::array<Value, 2> quantize(OpBuilder &b, QuantizeOp op, Value input) {
  Location loc = op.getLoc();
  SmallVector<Value> outputs = {
      createGrouped(b, loc, input, 2, b.getI8Type()),
      createGrouped(b, loc, input, op.getBlockSize(),
                    op.getScales().getType().getElementType())};
  auto store = StoreBlocksOp::create(b, loc, ValueRange(outputs).getTypes(),
                                     input, op.getGlobalScale(), outputs,
                                     op.getBlockSize(), op.getRuleAttr());
  return {fromBytes(b, loc, store.getResult(0)), store.getResult(1)};
}

static Value copy(OpBuilder &b, Location loc, Value source, int64_t block) {
  if (isFP4(source.getType()))
    return fromBytes(b, loc, copy(b, loc, toBytes(b, loc, source), block / 2));
  Value empty = createEmptyLike(b, loc, source);
  return StoreBlocksOp::create(b, loc, empty.getType(), source, Value(), empty,
                               block, nullptr)
      .getResult(0);
}

/// The whole tensor, of which `tile` is a workgroup's part.
static Value getWhole(Value tile) {
  auto slice = tile.getDefiningOp<tensor::ExtractSliceOp>();
  return slice && isInKernel(slice) ? slice.getSource() : tile;
}

/// If `vectors` repeat the rows of a prologue, makes them a prologue too.
static void absorbRepeats(Value vectors) {
  Value rows = skipRepeats(vectors);
  if (rows == vectors || !isPrologue(rows.getDefiningOp()))
    return;
  IRRewriter b(vectors.getDefiningOp());
  auto repeats = vectors.getDefiningOp<linalg::GenericOp>();
  b.replaceOp(
      repeats,
      generate(b, vectors, repeats.getOutputs().front(),
               [](OpBuilder &b, Value all, ArrayRef<OpFoldResult> indices) {
                 return computeElement(b, all, indices, computeIndexElement);
               }));
}

static void stage(ScaledMatvecOp op) {
  absorbRepeats(getWhole(op.getVector()));
  OpBuilder b(op);
  Location loc = op.getLoc();
  auto producer = getWhole(op.getVector()).getDefiningOp<QuantizeOp>();
  if (producer && getWhole(op.getVectorScales()) == producer.getScales()) {
    Value input = producer.getInput();
    if (auto slice = op.getVector().getDefiningOp<tensor::ExtractSliceOp>())
      input = tensor::ExtractSliceOp::create(
          b, loc, input, slice.getMixedOffsets(), slice.getMixedSizes(),
          slice.getMixedStrides());
    auto [codes, scales] = quantize(b, producer, input);
    op.getVectorMutable().assign(codes);
    op.getVectorScalesMutable().assign(scales);
    return;
  }
  // Short runs spread the work of a prologue over more threads.
  bool isComputed = isPrologue(getWhole(op.getVector()).getDefiningOp());
  op.getVectorMutable().assign(
      copy(b, loc, op.getVector(), isComputed ? 8 : op.getBlockSize()));
  if (op.getVectorScales())
    op.getVectorScalesMutable().assign(copy(b, loc, op.getVectorScales(), 1));
}

namespace {
struct StageVectorsPass : fp4::impl::StageVectorsPassBase<StageVectorsPass> {
  void runOnOperation() override {
    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(getOperation()))
      if (op.getResult() && op.getSchedule() &&
          op.getSchedule()->getStageVector() && isInKernel(op))
        stage(op);
    for (QuantizeOp op : collectOps<QuantizeOp>(getOperation())) {
      IRRewriter b(op);
      b.replaceOp(op, quantize(b, op, op.getInput()));
    }
    simplify(getOperation());
  }
};
} // namespace
