//===- ExpandMath.cpp - Math without a vendor's library -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Support/BitBuilder.h"
#include "fp4/Conversion/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "fp4/Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static bool isHalfWidth(Type type) {
  return isa<Float16Type, BFloat16Type>(type);
}

namespace {
/// Computes a scalar 16-bit op in f32, and rounds its result. Upstream's
/// emulation lets the roundings between ops fold away, which changes results.
struct ComputeInF32 : OpTraitRewritePattern<OpTrait::Elementwise> {
  explicit ComputeInF32(MLIRContext *context)
      : OpTraitRewritePattern(context, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
        isa<arith::BitcastOp, arith::ExtFOp, arith::SelectOp>(op) ||
        op->getNumResults() != 1 ||
        (isa<arith::TruncFOp>(op) && op->getOperand(0).getType().isF32()))
      return failure();
    Type type = op->getResult(0).getType();
    if (!isHalfWidth(type) && llvm::none_of(op->getOperandTypes(), isHalfWidth))
      return failure();

    BitBuilder b(op->getLoc(), rewriter);
    SmallVector<Value> operands =
        llvm::map_to_vector(op->getOperands(), [&](Value operand) {
          return isHalfWidth(operand.getType()) ? b.toF32(operand) : operand;
        });
    Type wide = isHalfWidth(type) ? b.getF32Type() : type;
    Value result = mlir::clone(b, op, wide, operands)->getResult(0);
    if (isHalfWidth(type))
      result = arith::TruncFOp::create(b, type, result);
    rewriter.replaceOp(op, result);
    return success();
  }
};

struct ExpandMathPass : fp4::impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    RewritePatternSet patterns(&getContext());
    patterns.add<ComputeInF32>(&getContext());
    math::populateExpansionPatterns(patterns,
                                    {"clampf", "exp2", "fpowi", "powf"});
    populateMathPolynomialApproximationPatterns(patterns,
                                                [](StringRef) { return true; });
    if (failed(applyLowering(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
