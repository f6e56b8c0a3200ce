//===- Problem.cpp - What a schedule depends on ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Problem.h"

#include "Dialect/IR/StorageLayout.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

static int64_t getLayoutRun(Value input) {
  while (isa_and_nonnull<tensor::ExtractSliceOp, tensor::CastOp, FromBytesOp>(
      input.getDefiningOp()))
    input = input.getDefiningOp()->getOperand(0);
  auto swizzle = input.getDefiningOp<UnswizzleOp>();
  return swizzle ? StorageLayout::get(swizzle.getLayout()).getRun() : 0;
}

Problem::Problem(ScaledMatvecOp op)
    : formats(Formats::of(op)),
      quantizesVector(op.getVector().getDefiningOp<QuantizeOp>()),
      isOverlapped(op.getConstantMatrix()),
      isBatchInvariant(op.getBatchInvariant()),
      hasVectorLoop(op.hasVectorLoop()) {
  // Larger extents change no choice, and would overflow products of them.
  constexpr int64_t maxExtent = 1 << 24;
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  auto get = [&](unsigned loop) -> std::optional<int64_t> {
    if (ShapedType::isDynamic(ranges[loop]))
      return std::nullopt;
    return std::clamp<int64_t>(ranges[loop], 1, maxExtent);
  };
  batches = op.hasBatchLoop() ? get(0) : 1;
  typedVectors = vectors = hasVectorLoop ? get(op.getVectorLoop()) : 1;
  rows = get(op.getRowLoop());
  if (std::optional<int64_t> blocks = get(op.getBlockLoop()))
    k = *blocks * op.getBlockSize();
  hasExpertPerVector =
      op.getExperts() && op.getExperts().getType().getRank() == 2;
  if (hasExpertPerVector) {
    batches = batches && vectors
                  ? std::optional(std::min(*batches * *vectors, maxExtent))
                  : std::nullopt;
    typedVectors = vectors = 1;
  }

  // Siblings must get one schedule, so each answers for the layouts of all.
  SmallVector<ScaledMatvecOp> products;
  if (op->hasOneUse())
    for (Value input : op->user_begin()->getOperands())
      if (auto product = input.getDefiningOp<ScaledMatvecOp>())
        products.push_back(product);
  if (products.empty())
    products.push_back(op);
  siblings = static_cast<int64_t>(products.size());
  for (ScaledMatvecOp product : products) {
    std::array<Value, 4> inputs = {
        product.getMatrix(), product.getMatrixScales(), product.getVector(),
        product.getVectorScales()};
    for (auto [input, runs] : llvm::zip_equal(inputs, layoutRuns))
      if (input && !llvm::is_contained(runs, getLayoutRun(input)))
        runs.push_back(getLayoutRun(input));
  }
  for (auto &runs : layoutRuns)
    llvm::sort(runs);
}
