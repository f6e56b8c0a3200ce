//===- NearMiss.cpp - Data that looks like FP4 ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Utils/Constants.h"
#include "Evaluate.h"
#include "Raise.h"

#include "mlir/IR/Matchers.h"

#include <set>

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;

/// Whether `op` takes a nibble, or the magnitude in one, from an integer.
static bool splitsNibbles(Operation *op) {
  auto hasOperand = [&](std::initializer_list<uint64_t> values) {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      if (auto argument = dyn_cast<BlockArgument>(operand))
        if (auto parent =
                dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp()))
          operand = parent.getMatchingOpOperand(argument)->get();
      APInt constant;
      return matchPattern(operand, m_ConstantInt(&constant)) &&
             llvm::is_contained(values, constant.getLimitedValue());
    });
  };
  if (op->getNumResults() != 1 ||
      !isa<IntegerType>(getElementTypeOrSelf(op->getResult(0))))
    return false;
  return (isa<arith::AndIOp>(op) && hasOperand({7, 15})) ||
         (isa<arith::ShRUIOp, arith::ShRSIOp>(op) && hasOperand({4})) ||
         (isa<arith::RemUIOp>(op) && hasOperand({16}));
}

/// Whether `value` is a small table of FP4's magnitudes.
static bool isTableOfCodes(Value value) {
  std::optional<ConstantElements> table = ConstantElements::get(value);
  if (!table || table->getType().getNumElements() > 512)
    return false;
  std::set<double> magnitudes;
  for (int64_t index : llvm::seq(table->getType().getNumElements())) {
    double entry = toDouble(table->getType(), (*table)[index]);
    if (std::isnan(entry))
      return false;
    magnitudes.insert(std::abs(entry));
  }
  return magnitudes == std::set<double>{0, 0.5, 1, 1.5, 2, 3, 4, 6};
}

/// `root`, and the producers of its tensors back to the last reductions.
static SetVector<Operation *> getProducers(Operation *root) {
  constexpr size_t maxOps = 256;
  SetVector<Operation *> slice;
  slice.insert(root);
  for (size_t next = 0; next < slice.size() && next < maxOps; ++next)
    slice[next]->walk([&](Operation *op) {
      for (Value operand : op->getOperands()) {
        Operation *producer = operand.getDefiningOp();
        if (producer && isa<TensorType>(operand.getType()) &&
            !isReduction(producer) && !isa<ScaledMatvecOp>(producer))
          slice.insert(producer);
      }
    });
  return slice;
}

static bool readsFP4(Operation *root) {
  bool hasCodes = false, hasNibbles = false, hasBytes = false;
  for (Operation *producer : getProducers(root))
    producer->walk([&](Operation *op) {
      hasNibbles |= splitsNibbles(op);
      for (Value operand : op->getOperands()) {
        hasCodes |= isFP4(operand.getType()) || isTableOfCodes(operand);
        hasBytes |= getElementTypeOrSelf(operand).isInteger(8);
      }
    });
  return hasCodes || (hasNibbles && hasBytes);
}

/// Whether `use` reads floats that none of `producers` computes.
static bool isOtherSource(OpOperand &use,
                          const SetVector<Operation *> &producers) {
  auto type = dyn_cast<RankedTensorType>(use.get().getType());
  auto writer = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
  if (!type || !isa<FloatType>(type.getElementType()) ||
      (writer && writer.isDpsInit(&use)))
    return false;
  Operation *source = use.get().getDefiningOp();
  return !producers.contains(source) ||
         (source->hasTrait<OpTrait::ConstantLike>() && !getSplat(use.get()));
}

bool raising::isReduction(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  return linalgOp && linalgOp.getNumReductionLoops() != 0;
}

bool raising::mayHoldFP4(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return isFP4(tensor.getType()) ||
         (op && !isReduction(op) && !isa<ScaledMatvecOp>(op) && readsFP4(op));
}

bool raising::isNearMiss(Operation *op) {
  if (isBlockScaledTosaOp(op))
    return true;
  // A norm of dequantized embeddings is no product, as it has one source.
  SetVector<Operation *> producers = getProducers(op);
  auto *dequantize = llvm::find_if(producers, llvm::IsaPred<DequantizeOp>);
  if (dequantize == producers.end())
    return readsFP4(op);
  SetVector<Operation *> ofCodes = getProducers(*dequantize);
  return llvm::any_of(producers, [&](Operation *producer) {
    if (ofCodes.contains(producer))
      return false;
    bool hasOtherSource = isa<DequantizeOp>(producer);
    producer->walk([&](Operation *inner) {
      for (OpOperand &use : inner->getOpOperands())
        hasOtherSource |= isOtherSource(use, producers);
    });
    return hasOtherSource;
  });
}
