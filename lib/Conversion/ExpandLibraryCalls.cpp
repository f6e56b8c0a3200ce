//===- ExpandLibraryCalls.cpp - Float ops that old CPUs lack --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For each of these, LLVM would call a function of libm or of the C compiler's
// own library, which the program that loads or links our code may not have.
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "SoftFloat.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_EXPANDLIBRARYCALLSPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;
using arith::CmpFPredicate;

static LogicalResult expandExtension(arith::ExtFOp op,
                                     PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getIn()).isF16() ||
      !getElementTypeOrSelf(op.getType()).isF32())
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, extendF16(b, op.getIn()));
  return success();
}

static LogicalResult expandTruncation(arith::TruncFOp op,
                                      PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getIn()).isF32() ||
      !getElementTypeOrSelf(op.getType()).isF16())
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, truncate(b, op.getIn(), b.getF16Type()));
  return success();
}

static LogicalResult expandFma(math::FmaOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  if (op.getType().isF64())
    rewriter.replaceOp(op, multiplyAddF64(b, op.getA(), op.getB(), op.getC()));
  else if (getElementTypeOrSelf(op.getType()).isF32())
    rewriter.replaceOpWithNewOp<arith::TruncFOp>(
        op, op.getType(), multiplyAddToOdd(b, op.getA(), op.getB(), op.getC()));
  else
    return failure();
  return success();
}

/// The f16 sums of `half_dot` are exact, so f32 gives the same ones.
static LogicalResult widenHalfSums(vector::FMAOp op,
                                   PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getType()).isF16())
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  SmallVector<Value> wide = llvm::map_to_vector(
      op.getOperands(), [&](Value operand) { return b.toF32(operand); });
  rewriter.replaceOpWithNewOp<arith::TruncFOp>(
      op, op.getType(), vector::FMAOp::create(b, wide[0], wide[1], wide[2]));
  return success();
}

/// The distance from 1 to the next float of `x`'s type.
static double getEpsilon(Value x) {
  auto type = cast<FloatType>(getElementTypeOrSelf(x));
  return std::ldexp(1, 1 - static_cast<int>(type.getFPMantissaWidth()));
}

/// From `1 / epsilon` on, every float is whole, so adding that rounds.
static Value roundToEven(BitBuilder &b, Value x) {
  double whole = 1 / getEpsilon(x);
  Value magnitude = math::AbsFOp::create(b, x);
  Value rounded = b.plus(b.plus(magnitude, whole), -whole);
  return arith::SelectOp::create(
      b, b.compareReal(CmpFPredicate::OLT, magnitude, whole),
      math::CopySignOp::create(b, rounded, x), x);
}

static Value roundDown(BitBuilder &b, Value x) {
  Value nearest = roundToEven(b, x);
  Value isAbove = arith::CmpFOp::create(b, CmpFPredicate::OGT, nearest, x);
  return arith::SelectOp::create(b, isAbove, b.plus(nearest, -1), nearest);
}

static Value roundUp(BitBuilder &b, Value x) {
  return arith::NegFOp::create(b, roundDown(b, arith::NegFOp::create(b, x)));
}

static Value roundToZero(BitBuilder &b, Value x) {
  return roundDown(b, math::AbsFOp::create(b, x));
}

/// A whole half would also carry the float just below 0.5 to 1.
static Value roundHalfAway(BitBuilder &b, Value x) {
  return roundDown(b,
                   b.plus(math::AbsFOp::create(b, x), 0.5 - getEpsilon(x) / 4));
}

/// Every rounding keeps the sign, even where it gives zero.
template <typename OpT, Value (*Round)(BitBuilder &, Value)>
static LogicalResult expandRounding(OpT op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOpWithNewOp<math::CopySignOp>(op, Round(b, op.getOperand()),
                                                op.getOperand());
  return success();
}

static RewritePatternSet getPatterns(MLIRContext *context, bool isBaseline) {
  RewritePatternSet patterns(context);
  // Where a CPU does round to bf16, it flushes subnormals.
  arith::populateExpandBFloat16Patterns(patterns);
  if (isBaseline)
    patterns.add(decodePortably)
        .add(expandExtension)
        .add(expandTruncation)
        .add(expandFma)
        .add(widenHalfSums)
        .add(expandRounding<math::CeilOp, roundUp>)
        .add(expandRounding<math::FloorOp, roundDown>)
        .add(expandRounding<math::RoundOp, roundHalfAway>)
        .add(expandRounding<math::RoundEvenOp, roundToEven>)
        .add(expandRounding<math::TruncOp, roundToZero>);
  return patterns;
}

namespace {
struct ExpandLibraryCallsPass
    : fp4::impl::ExpandLibraryCallsPassBase<ExpandLibraryCallsPass> {
  using Base::Base;

  void runOnOperation() override {
    for (Operation &op : getOperation().getOps()) {
      bool isLauncher = isa<func::FuncOp>(op);
      if ((!isLauncher && !isa<gpu::GPUModuleOp>(op)) || !isOwned(&op))
        continue;
      const Chip *chip = findChipOf(&op);
      if (!chip)
        return signalPassFailure();
      if ((isLauncher || chip->isHost()) &&
          failed(applyLowering(
              &op, getPatterns(&getContext(), isLauncher || baseline))))
        return signalPassFailure();
    }
  }
};
} // namespace
