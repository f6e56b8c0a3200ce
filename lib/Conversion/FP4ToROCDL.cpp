//===- FP4ToROCDL.cpp - Lane primitives on AMD ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM emits gfx950's opcodes for gfx942 without complaint, so every pattern
// here stands behind the chip's feature.
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Dialect/IR/Ownership.h"
#include "LoadsToROCDL.h"
#include "Passes.h"
#include "WMMAToROCDL.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CONVERTFP4TOROCDLPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static Value i32(BitBuilder &b, uint64_t value) {
  return b.integer(b.getI32Type(), value);
}

/// For instructions that ROCDL has no op for.
static Value callIntrinsic(BitBuilder &b, StringRef name, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(b, b.getI32Type(), b.getStringAttr(name),
                                       operands)
      .getResult(0);
}

/// `v_perm_b32` takes a byte for each index, so the nibbles are spread first.
/// Index 8 gives the sign of a table byte, which is zero, so a negative code
/// just loses its other bits.
static LogicalResult lowerPositivePart(PositivePartOp op,
                                       PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Value codes = b.bitAnd(op.getCodes(), 0xFFFF);
  codes = b.bitAnd(arith::OrIOp::create(b, codes, b.shiftLeft(codes, 8)),
                   0x00FF00FF);
  codes = b.bitAnd(arith::OrIOp::create(b, codes, b.shiftLeft(codes, 4)),
                   0x0F0F0F0F);
  Value signs = b.bitAnd(codes, 0x08080808);
  Value dropped = arith::SubIOp::create(b, signs, b.shiftRight(signs, 3));
  Value indices =
      arith::AndIOp::create(b, codes, b.bitXor(dropped, 0xFFFFFFFF));
  rewriter.replaceOp(
      op, callIntrinsic(b, "llvm.amdgcn.perm",
                        {i32(b, 0x0C080604), i32(b, 0x03020100), indices}));
  return success();
}

static LogicalResult lowerDotBytes(DotBytesOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Value clamps = b.integer(b.getI1Type(), 0);
  rewriter.replaceOp(
      op, callIntrinsic(b, "llvm.amdgcn.sdot4",
                        {op.getLhs(), op.getRhs(), op.getSum(), clamps}));
  return success();
}

static LogicalResult lowerMFMA(MultiplyTilesOp op, PatternRewriter &rewriter) {
  if (op.getInstruction() != Instruction::MFMA)
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  Value zero = i32(b, 0);
  SmallVector<Value> operands = {
      op.getMatrix(), op.getVectors(), op.getSums(), zero, zero, zero};
  if (op.getMatrix().getType().getElementType().isF16()) {
    rewriter.replaceOpWithNewOp<ROCDL::mfma_f32_16x16x16f16>(op, op.getType(),
                                                             operands);
    return success();
  }
  for (Value &fragment : MutableArrayRef(operands).take_front(2))
    fragment = b.bitcast(fragment, b.getI16Type());
  rewriter.replaceOpWithNewOp<ROCDL::mfma_f32_16x16x16bf16_1k>(op, op.getType(),
                                                               operands);
  return success();
}

/// CDNA 4 multiplies twice as much of K in the same time. A sum does not depend
/// on the order of K, so two MFMAs in a chain can pass their fragments
/// together.
static void mergeMFMAs(gpu::GPUModuleOp module) {
  SmallVector<MultiplyTilesOp> all;
  module.walk([&](MultiplyTilesOp op) {
    if (op.getInstruction() == Instruction::MFMA)
      all.push_back(op);
  });
  for (MultiplyTilesOp second : all) {
    auto first = second.getSums().getDefiningOp<MultiplyTilesOp>();
    if (!first || !first->hasOneUse() ||
        first->getBlock() != second->getBlock() ||
        first.getMatrix().getType() != second.getMatrix().getType())
      continue;
    IRRewriter rewriter(second);
    BitBuilder b(second.getLoc(), rewriter);
    Value zero = i32(b, 0);
    SmallVector<Value> operands = {
        b.concatenate({first.getMatrix(), second.getMatrix()}),
        b.concatenate({first.getVectors(), second.getVectors()}),
        first.getSums(),
        zero,
        zero,
        zero};
    if (first.getMatrix().getType().getElementType().isF16())
      rewriter.replaceOpWithNewOp<ROCDL::mfma_f32_16x16x32_f16>(
          second, second.getType(), operands);
    else
      rewriter.replaceOpWithNewOp<ROCDL::mfma_f32_16x16x32_bf16>(
          second, second.getType(), operands);
    rewriter.eraseOp(first);
  }
}

static Value getScaleCode(BitBuilder &b, Value scale) {
  return arith::ExtUIOp::create(b, b.getI32Type(),
                                b.bitcast(scale, b.getI8Type()));
}

static LogicalResult lowerScaledMFMA(MultiplyTilesOp op,
                                     PatternRewriter &rewriter) {
  if (op.getInstruction() != Instruction::ScaledMFMA)
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  Value lhs = b.reinterpret(op.getMatrix(), b.getI32Type());
  Value rhs = b.reinterpret(op.getVectors(), b.getI32Type());
  // LLVM takes two constant zeros to mean no scaling, and not 2^-127 each. A
  // bit in an unused byte keeps that from happening.
  Value matrixScale =
      b.bitOr(getScaleCode(b, b.extract(op.getMatrixScales(), 0)), 0x100);
  Value vectorScale = getScaleCode(b, b.extract(op.getVectorScales(), 0));
  Value e2m1 = i32(b, 4), firstByte = i32(b, 0);
  rewriter.replaceOpWithNewOp<ROCDL::mfma_scale_f32_16x16x128_f8f6f4>(
      op, op.getType(),
      ValueRange{lhs, rhs, op.getSums(), e2m1, e2m1, firstByte, matrixScale,
                 firstByte, vectorScale});
  return success();
}

/// LLVM 22 does not mark the scaled MFMA's machine instruction as convergent.
/// It would sink it, and the code that makes its operands, into a branch that
/// only some lanes take, where the MFMA still reads every lane. An empty use
/// with a side effect keeps a chain of MFMAs in its block. The use stands as
/// late as it can, because LLVM moves no load across it.
static void pinScaledMFMA(ROCDL::mfma_scale_f32_16x16x128_f8f6f4 op) {
  if (llvm::any_of(op->getUsers(), [&](Operation *user) {
        return isa<decltype(op)>(user) && user->getBlock() == op->getBlock();
      }))
    return;
  Operation *end = op;
  while (end->getNumRegions() == 0 && end->getNextNode())
    end = end->getNextNode();
  OpBuilder builder(end);
  BitBuilder b(op.getLoc(), builder);
  LLVM::InlineAsmOp::create(b, Type(), b.extract(op.getResult(), 0), "", "v",
                            /*has_side_effects=*/true, /*is_align_stack=*/false,
                            LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
                            /*operand_attrs=*/nullptr);
}

/// An E8M0 scale as conversions take it: the exponent of an f32.
static Value getScaleOperand(BitBuilder &b, Value scale) {
  return b.bitcast(b.shiftLeft(getScaleCode(b, scale), 23), b.getF32Type());
}

static bool isWordOfCodes(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type && isFP4(type) && type.getShape() == ArrayRef<int64_t>(8);
}

static Value getWord(BitBuilder &b, Value codes) {
  return b.extract(b.reinterpret(codes, b.getI32Type()), 0);
}

/// Eight codes times `scale`, as `element`s.
static Value convertCodes(BitBuilder &b, Value codes, Value scale,
                          Type element) {
  Value word = getWord(b, codes);
  auto type = VectorType::get(2, element);
  SmallVector<Value> pairs;
  for (uint32_t byte : llvm::seq(4))
    if (element.isBF16())
      pairs.push_back(
          ROCDL::CvtScaleF32PkBf16Fp4Op::create(b, type, word, scale, byte));
    else if (element.isF16())
      pairs.push_back(
          ROCDL::CvtScaleF32PkF16Fp4Op::create(b, type, word, scale, byte));
    else
      pairs.push_back(
          ROCDL::CvtScaleF32PkF32Fp4Op::create(b, type, word, scale, byte));
  return b.concatenate(pairs);
}

static LogicalResult lowerDecode(arith::ExtFOp op, PatternRewriter &rewriter) {
  Type element = getElementTypeOrSelf(op.getType());
  if (!isWordOfCodes(op.getIn()) ||
      !isa<BFloat16Type, Float16Type, Float32Type>(element))
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(
      op, convertCodes(b, op.getIn(), b.real(b.getF32Type(), 1), element));
  return success();
}

static LogicalResult lowerScaledDecode(arith::ScalingExtFOp op,
                                       PatternRewriter &rewriter) {
  auto scales = op.getScale().getDefiningOp<vector::BroadcastOp>();
  if (!isWordOfCodes(op.getIn()) ||
      !getElementTypeOrSelf(op.getType()).isBF16() || !scales ||
      !isa<Float8E8M0FNUType>(scales.getSourceType()))
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, convertCodes(b, op.getIn(),
                                      getScaleOperand(b, scales.getSource()),
                                      b.getBF16Type()));
  return success();
}

/// CDNA 3 converts an E4M3 with a bias of 8, in which the bits of -0 mean NaN.
/// A table gives each magnitude as a negative one of those, or 0, and the sign
/// stays only if the code has it too.
static LogicalResult lowerDecodeThroughBytes(arith::ExtFOp op,
                                             PatternRewriter &rewriter) {
  if (!isWordOfCodes(op.getIn()) ||
      !getElementTypeOrSelf(op.getType()).isF32() ||
      !bitEnumContainsAll(op.getFastmath().value_or(arith::FastMathFlags::none),
                          arith::FastMathFlags::nsz))
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  Value word = getWord(b, op.getIn());
  SmallVector<Value> pairs;
  for (unsigned shift : {0, 4}) {
    Value magnitudes = b.bitAnd(b.shiftRight(word, shift), 0x07070707);
    Value negatives =
        callIntrinsic(b, "llvm.amdgcn.perm",
                      {i32(b, 0xD4D0CCC8), i32(b, 0xC4C0B800), magnitudes});
    Value bytes = arith::AndIOp::create(
        b, negatives, b.bitOr(b.shiftLeft(word, 4 - shift), 0x7F7F7F7F));
    for (bool isHigh : {false, true})
      pairs.push_back(ROCDL::CvtPkF32Fp8Op::create(
          b, VectorType::get(2, b.getF32Type()), bytes, isHigh));
  }
  Value all = b.concatenate(pairs);
  rewriter.replaceOpWithNewOp<vector::ShuffleOp>(
      op, all, all, ArrayRef<int64_t>{0, 4, 1, 5, 2, 6, 3, 7});
  return success();
}

static LogicalResult lowerDecodeE4M3(arith::ExtFOp op,
                                     PatternRewriter &rewriter) {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!isa<Float8E4M3FNType>(getElementTypeOrSelf(op.getIn())) ||
      !getElementTypeOrSelf(op.getType()).isF32() ||
      (type && type.getRank() != 1))
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  auto convert = [&](Value scale) -> Value {
    return ROCDL::CvtF32Fp8Op::create(b, b.getF32Type(), getScaleCode(b, scale),
                                      /*byteSel=*/0);
  };
  if (!type) {
    rewriter.replaceOp(op, convert(op.getIn()));
    return success();
  }
  rewriter.replaceOpWithNewOp<vector::FromElementsOp>(
      op, type,
      llvm::map_to_vector(llvm::seq(type.getNumElements()), [&](int64_t index) {
        return convert(b.extract(op.getIn(), index));
      }));
  return success();
}

/// The instruction divides by a power of two, read from an f32's exponent.
static LogicalResult lowerEncode(EncodeOp op, PatternRewriter &rewriter) {
  if (!op.getScale() || !op.getValues().getType().getElementType().isBF16())
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  Value scale = getScaleOperand(b, op.getScale());
  Value word = i32(b, 0);
  for (int64_t byte : llvm::seq(4))
    word = ROCDL::CvtScaleF32PkFp4Bf16Op::create(
        b, b.getI32Type(), word, b.pick(op.getValues(), 2, 2 * byte, 1), scale,
        byte);
  rewriter.replaceOp(op, word);
  return success();
}

namespace {
struct ConvertFP4ToROCDLPass
    : fp4::impl::ConvertFP4ToROCDLPassBase<ConvertFP4ToROCDLPass> {
  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    const Chip *chip = requireBackend(getOperation(), Backend::HIP, "AMD");
    if (!chip)
      return signalPassFailure();
    for (auto kernel : getOperation().getOps<gpu::GPUFuncOp>())
      prepareLoadsForROCDL(kernel, *chip);
    if (chip->has(Instruction::ScaledMFMA))
      mergeMFMAs(getOperation());
    RewritePatternSet patterns(&getContext());
    populateROCDLLoadPatterns(patterns, *chip);
    patterns.add(lowerPositivePart).add(lowerDotBytes).add(lowerMFMA);
    if (chip->has(Instruction::ScaledMFMA))
      patterns.add(lowerScaledMFMA);
    if (chip->has(Instruction::WMMA))
      populateWMMAPatterns(patterns);
    if (chip->has(Chip::ConvertE2M1BF16))
      patterns.add(lowerDecode).add(lowerScaledDecode).add(lowerEncode);
    else if (chip->has(Instruction::MFMA))
      patterns.add(lowerDecodeThroughBytes);
    if (chip->has(Chip::ConvertE4M3))
      patterns.add(lowerDecodeE4M3);
    if (failed(applyLowering(getOperation(), std::move(patterns))))
      return signalPassFailure();
    getOperation().walk(pinScaledMFMA);
  }
};
} // namespace
