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

static bool isCandidate(Operation *op) {
  return isReduction(op) || isBlockScaledTosaOp(op);
}

static Replacement raise(OpBuilder &b, Operation *op, bool relaxed) {
  return isReduction(op)
             ? raiseContraction(b, cast<linalg::LinalgOp>(op), relaxed)
             : raiseTosaOp(b, op);
}

namespace {
struct NewOps : OpBuilder::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    ops.push_back(op);
  }
  SmallVector<Operation *> ops;
};
} // namespace

static void raiseAll(Operation *root, bool relaxed,
                     function_ref<void(Operation *, StringRef)> onLeft) {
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
    Replacement replacement = raise(b, op, relaxed);
    if (replacement) {
      op->replaceAllUsesWith(*replacement);
      leftovers.ops.push_back(op);
      continue;
    }
    onLeft(op, llvm::toString(replacement.takeError()));
  }
  eraseUnused(leftovers.ops);
}

void raising::raiseProducts(Operation *root, bool relaxed) {
  raiseAll(root, relaxed, [](Operation *, StringRef) {});
}

LogicalResult raising::raiseAndExplain(Operation *root, bool relaxed,
                                       bool strict) {
  bool hasMisses = false;
  raiseAll(root, relaxed, [&](Operation *op, StringRef reason) {
    if (!isNearMiss(op))
      return;
    hasMisses = true;
    (strict ? emitError(op->getLoc()) : emitRemark(op->getLoc()))
        << "not raised to an fp4 op: " << reason;
  });
  return failure(strict && hasMisses);
}

namespace {
struct RaisePattern : RewritePattern {
  explicit RaisePattern(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isCandidate(op))
      return failure();
    Replacement replacement = raise(rewriter, op, /*relaxed=*/false);
    if (!replacement)
      return rewriter.notifyMatchFailure(
          op, llvm::toString(replacement.takeError()));
    rewriter.replaceOp(op, *replacement);
    return success();
  }
};

struct RaisePass : fp4::impl::RaisePassBase<RaisePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(raiseAndExplain(getOperation(), relaxed, strict)))
      signalPassFailure();
  }
};
} // namespace

void fp4::populateRaisePatterns(RewritePatternSet &patterns) {
  patterns.getContext()->loadDialect<FP4Dialect>();
  patterns.add<RaisePattern>(patterns.getContext());
}
