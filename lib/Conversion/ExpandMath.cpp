//===- ExpandMath.cpp - Math without a vendor's library -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "Support/BitBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static bool isHalfWidth(Type type) {
  return isa<Float16Type, BFloat16Type>(type);
}

/// An f32 `angle`, less the nearest multiple of 2 pi.
static Value reduceAngle(BitBuilder &b, Value angle) {
  // The first 168 bits of 1 / (2 pi), which leave 40 below the point for the
  // largest f32. With its 24 bits, 28 make a product that f64 holds exactly.
  static constexpr std::array pieces = {0x28BE60Dp-28,  0xB939105p-56,
                                        0x4A7F09Dp-84,  0x5F47D4Dp-112,
                                        0x377036Dp-140, 0x8A5664Fp-168};
  auto getFraction = [&](Value turns) -> Value {
    return arith::SubFOp::create(b, turns, math::RoundEvenOp::create(b, turns));
  };
  Value wide = arith::ExtFOp::create(b, b.getF64Type(), angle);
  Value turns = b.real(wide.getType(), 0);
  for (double piece : pieces)
    turns = arith::AddFOp::create(b, turns, getFraction(b.times(wide, piece)));
  return arith::TruncFOp::create(
      b, angle.getType(), b.times(getFraction(turns), 2 * llvm::numbers::pi));
}

/// Upstream's sine and cosine are accurate only from 0 to a few turns.
static void reduceArgument(Operation *op) {
  Type type = op->getResult(0).getType();
  if (!type.isF32() && !isHalfWidth(type))
    return;
  IRRewriter rewriter(op);
  BitBuilder b(op->getLoc(), rewriter);
  Value angle = reduceAngle(b, b.toF32(op->getOperand(0)));
  Value result =
      mlir::clone(b, op, angle.getType(), Value(math::AbsFOp::create(b, angle)))
          ->getResult(0);
  if (isa<math::SinOp>(op))
    result = arith::MulFOp::create(
        b, result,
        math::CopySignOp::create(b, b.real(angle.getType(), 1), angle));
  if (!type.isF32())
    result = arith::TruncFOp::create(b, type, result);
  rewriter.replaceOp(op, result);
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
    getOperation()->walk([](Operation *op) {
      if (isa<math::CosOp, math::SinOp>(op))
        reduceArgument(op);
    });
    if (failed(applyLowering(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
