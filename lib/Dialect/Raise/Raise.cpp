//===- Raise.cpp - Block-scaled products in upstream dialects -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Raise.h"

#include "Dialect/Utils/TensorUtils.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_RAISEPASS
#include "fp4/Dialect/Transforms/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;

static bool isReduction(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  return linalgOp && linalgOp.getNumReductionLoops() != 0;
}

static bool isCandidate(Operation *op) {
  return isReduction(op) || isBlockScaledTosaOp(op);
}

static Replacement raise(OpBuilder &b, Operation *op) {
  return isReduction(op) ? raiseContraction(b, cast<linalg::LinalgOp>(op))
                         : raiseTosaOp(b, op);
}

/// Whether FP4 reaches `root` with no other sum between, so that its author
/// would expect a product.
static bool isNearMiss(Operation *root) {
  SetVector<Operation *> slice;
  slice.insert(root);
  bool hasFP4 = false;
  for (size_t next = 0; next < slice.size() && next < 256 && !hasFP4; ++next)
    slice[next]->walk([&](Operation *op) {
      for (Value operand : op->getOperands()) {
        hasFP4 |= isFP4(operand.getType());
        Operation *producer = operand.getDefiningOp();
        if (producer && isa<TensorType>(operand.getType()) &&
            !isReduction(producer) && !isa<ScaledMatvecOp>(producer))
          slice.insert(producer);
      }
    });
  return hasFP4 || isBlockScaledTosaOp(root);
}

namespace {
struct NewOps : OpBuilder::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    ops.push_back(op);
  }
  SmallVector<Operation *> ops;
};
} // namespace

void raising::raiseProducts(Operation *root, bool explain) {
  root->getContext()->loadDialect<FP4Dialect>();
  SmallVector<Operation *> candidates;
  root->walk([&](Operation *op) {
    if (op != root && isCandidate(op))
      candidates.push_back(op);
  });
  NewOps leftovers;
  OpBuilder b(root->getContext(), &leftovers);
  for (Operation *op : candidates) {
    b.setInsertionPoint(op);
    Replacement replacement = raise(b, op);
    if (replacement) {
      op->replaceAllUsesWith(*replacement);
      leftovers.ops.push_back(op);
      continue;
    }
    std::string reason = llvm::toString(replacement.takeError());
    if (explain && isNearMiss(op))
      emitRemark(op->getLoc(), "not raised to an fp4 op: ") << reason;
  }
  eraseUnused(leftovers.ops);
}

namespace {
struct RaisePattern : RewritePattern {
  explicit RaisePattern(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isCandidate(op))
      return failure();
    Replacement replacement = raise(rewriter, op);
    if (!replacement)
      return rewriter.notifyMatchFailure(
          op, llvm::toString(replacement.takeError()));
    rewriter.replaceOp(op, *replacement);
    return success();
  }
};

struct RaisePass : fp4::impl::RaisePassBase<RaisePass> {
  void runOnOperation() override {
    raiseProducts(getOperation(), /*explain=*/true);
  }
};
} // namespace

void fp4::populateRaisePatterns(RewritePatternSet &patterns) {
  patterns.getContext()->loadDialect<FP4Dialect>();
  patterns.add<RaisePattern>(patterns.getContext());
}
