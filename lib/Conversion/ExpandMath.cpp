//===- ExpandMath.cpp - Math without a vendor's library -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Dialect/IR/Ownership.h"
#include "MathFunctions.h"
#include "Passes.h"
#include "SoftFloat.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static bool isHalfWidth(Type type) {
  return isa<Float16Type, BFloat16Type>(type);
}

/// The result of `op`, in a type from which one rounding gives the same 16 bits
/// as a rounding of the exact value. Going through f32 would round twice.
static Value computeToOdd(BitBuilder &b, Operation *op) {
  if (auto fma = dyn_cast<math::FmaOp>(op))
    return narrowToOdd(b,
                       multiplyAddToOdd(b, fma.getA(), fma.getB(), fma.getC()));
  Value source = op->getOperand(0);
  if (isa<arith::TruncFOp>(op))
    return narrowToOdd(b, source);
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op) &&
      source.getType().getIntOrFloatBitWidth() > 16)
    return narrowToOdd(b, convertToOdd(b, source, isa<arith::SIToFPOp>(op)));
  return nullptr;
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
        isa<arith::BitcastOp, arith::SelectOp>(op) || op->getNumResults() != 1)
      return failure();
    Type type = op->getResult(0).getType();
    if ((isa<arith::TruncFOp>(op) && op->getOperand(0).getType().isF32()) ||
        (isa<arith::ExtFOp>(op) && !type.isF64()) ||
        (!isHalfWidth(type) &&
         llvm::none_of(op->getOperandTypes(), isHalfWidth)))
      return failure();

    BitBuilder b(op->getLoc(), rewriter);
    Value result = computeToOdd(b, op);
    if (!result) {
      SmallVector<Value> operands =
          llvm::map_to_vector(op->getOperands(), [&](Value operand) {
            return isHalfWidth(operand.getType()) ? b.toF32(operand) : operand;
          });
      Type wide = isHalfWidth(type) ? b.getF32Type() : type;
      result = mlir::clone(b, op, wide, operands)->getResult(0);
    }
    if (isHalfWidth(type))
      result = arith::TruncFOp::create(b, type, result);
    rewriter.replaceOp(op, result);
    return success();
  }
};
} // namespace

/// The chips' own conversions saturate, where `arith.truncf` overflows.
static LogicalResult expandTruncationToFP8(arith::TruncFOp op,
                                           PatternRewriter &rewriter) {
  auto narrow = cast<FloatType>(getElementTypeOrSelf(op.getType()));
  if (narrow.getWidth() != 8)
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  Value single = getElementTypeOrSelf(op.getIn()).isF64()
                     ? narrowToOdd(b, op.getIn())
                     : b.toF32(op.getIn());
  rewriter.replaceOp(op, truncate(b, single, narrow));
  return success();
}

template <typename OpT, Value (*Build)(BitBuilder &, Value)>
static LogicalResult expandFunction(OpT op, PatternRewriter &rewriter) {
  if (!op.getType().isF32())
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, Build(b, op.getOperand()));
  return success();
}

static LogicalResult expandIntegerPower(math::FPowIOp op,
                                        PatternRewriter &rewriter) {
  APInt exponent;
  if (!matchPattern(op.getRhs(), m_ConstantInt(&exponent)))
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, buildPower(b, op.getLhs(), exponent.getSExtValue()));
  return success();
}

static LogicalResult expandPower(math::PowFOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  APFloat constant(0.0);
  APSInt exponent(64, /*isUnsigned=*/false);
  bool isExact = false;
  if (matchPattern(op.getRhs(), m_ConstantFloat(&constant)) &&
      constant.convertToInteger(exponent, APFloat::rmTowardZero, &isExact) ==
          APFloat::opOK)
    rewriter.replaceOp(op, buildPower(b, op.getLhs(), exponent.getSExtValue()));
  else if (matchPattern(op.getLhs(), m_ConstantFloat(&constant)) &&
           constant.isExactlyValue(2))
    rewriter.replaceOpWithNewOp<math::Exp2Op>(op, op.getRhs());
  else
    return failure();
  return success();
}

static LogicalResult expandClamp(math::ClampFOp op, PatternRewriter &rewriter) {
  Value above = arith::MaximumFOp::create(rewriter, op.getLoc(), op.getValue(),
                                          op.getMin());
  rewriter.replaceOpWithNewOp<arith::MinimumFOp>(op, above, op.getMax());
  return success();
}

/// AMD's back end cannot select a conversion from bf16 to one bit.
template <typename OpT>
static LogicalResult convertThroughWord(OpT op, PatternRewriter &rewriter) {
  if (!op.getType().isInteger(1))
    return failure();
  rewriter.replaceOpWithNewOp<arith::TruncIOp>(
      op, op.getType(),
      OpT::create(rewriter, op.getLoc(), rewriter.getI32Type(), op.getIn()));
  return success();
}

/// Upstream's lowering fails on `index`.
static LogicalResult expandCarry(arith::AddUIExtendedOp op,
                                 PatternRewriter &rewriter) {
  Value sum =
      arith::AddIOp::create(rewriter, op.getLoc(), op.getLhs(), op.getRhs());
  Value carry = arith::CmpIOp::create(
      rewriter, op.getLoc(), arith::CmpIPredicate::ult, sum, op.getLhs());
  rewriter.replaceOp(op, {sum, carry});
  return success();
}

/// Upstream's expansion into a comparison takes -0 and +0 as equal.
template <typename OpT, typename IntrinsicT>
static LogicalResult orderZeros(OpT op, PatternRewriter &rewriter) {
  if (!op.getType().isFloat())
    return failure();
  rewriter.replaceOpWithNewOp<IntrinsicT>(op, op.getLhs(), op.getRhs());
  return success();
}

/// Upstream's logarithms take every subnormal as 2^-126, so this scales them up
/// first. No f16 is that small.
static void scaleSubnormals(Operation *op) {
  Value x = op->getOperand(0);
  if (!x.getType().isF32() && !x.getType().isBF16())
    return;
  IRRewriter rewriter(op);
  BitBuilder b(op->getLoc(), rewriter);
  Value wide = b.toF32(x);
  Value isSmall = b.compareReal(arith::CmpFPredicate::OLT, wide, 0x1p-126);
  wide = arith::SelectOp::create(b, isSmall, b.times(wide, 0x1p24), wide);
  Value result = mlir::clone(b, op, wide.getType(), wide)->getResult(0);
  double excess = isa<math::Log2Op>(op) ? 24 : 24 * llvm::numbers::ln2;
  result = arith::SelectOp::create(b, isSmall, b.plus(result, -excess), result);
  if (x.getType().isBF16())
    result = arith::TruncFOp::create(b, x.getType(), result);
  rewriter.replaceOp(op, result);
}

/// Upstream's polynomial gives +0 for -0.
static void keepSign(math::ErfOp op) {
  OpBuilder b(op.getContext());
  b.setInsertionPointAfter(op);
  auto result = math::CopySignOp::create(b, op.getLoc(), op, op.getOperand());
  op.getResult().replaceAllUsesExcept(result, result);
}

static LogicalResult expandMath(Operation *root) {
  root->walk([](Operation *op) {
    if (isa<math::LogOp, math::Log2Op>(op))
      scaleSubnormals(op);
    else if (auto erf = dyn_cast<math::ErfOp>(op))
      keepSign(erf);
  });
  RewritePatternSet patterns(root->getContext());
  patterns.add<ComputeInF32>(root->getContext())
      .add(expandFunction<math::CosOp, buildCos>)
      .add(expandFunction<math::ExpOp, buildExp>)
      .add(expandFunction<math::Exp2Op, buildExp2>)
      .add(expandFunction<math::SinOp, buildSin>)
      .add(expandTruncationToFP8, /*benefit=*/3)
      .add(expandIntegerPower)
      .add(expandPower)
      .add(expandClamp)
      .add(expandCarry)
      .add(convertThroughWord<arith::FPToSIOp>)
      .add(convertThroughWord<arith::FPToUIOp>)
      .add(orderZeros<arith::MaximumFOp, LLVM::MaximumOp>)
      .add(orderZeros<arith::MinimumFOp, LLVM::MinimumOp>);
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return !llvm::is_contained({"math.cos", "math.exp", "math.sin"}, name);
  });
  return applyLowering(root, std::move(patterns));
}

namespace {
struct ExpandMathPass : fp4::impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    getOperation()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!isa<func::FuncOp, gpu::GPUModuleOp>(op))
        return WalkResult::advance();
      if (isOwned(op) && failed(expandMath(op)))
        signalPassFailure();
      return WalkResult::skip();
    });
  }
};
} // namespace
