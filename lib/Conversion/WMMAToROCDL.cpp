//===- WMMAToROCDL.cpp - AMD's matrix unit for 32 lanes -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "WMMAToROCDL.h"

#include "Common.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

using namespace mlir;
using namespace mlir::fp4;

static LogicalResult lowerWMMA(MultiplyTilesOp op, PatternRewriter &rewriter) {
  if (op.getInstruction() != Instruction::WMMA)
    return failure();
  SmallVector<Value> operands = {op.getMatrix(), op.getVectors(), op.getSums()};
  if (op.getMatrix().getType().getElementType().isF16())
    rewriter.replaceOpWithNewOp<ROCDL::wmma_f32_16x16x32_f16>(op, op.getType(),
                                                              operands);
  else
    rewriter.replaceOpWithNewOp<ROCDL::wmma_f32_16x16x32_bf16>(op, op.getType(),
                                                               operands);
  return success();
}

/// The scales as one integer in vector registers. LLVM would pass those that
/// all lanes share in scalar registers or as a constant, but the hardware gives
/// such an operand another meaning: one scale for all of K, or none.
static Value getScaleOperand(BitBuilder &b, TypedValue<VectorType> scales) {
  Type integer = b.getIntegerType(8 * scales.getType().getNumElements());
  Value bits =
      b.extract(b.reinterpret(b.bitcast(scales, b.getI8Type()), integer), 0);
  return LLVM::InlineAsmOp::create(
             b, integer, bits, "", "=v,0", /*has_side_effects=*/false,
             /*is_align_stack=*/false, LLVM::TailCallKind::None,
             /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
      .getRes();
}

template <typename OpT>
static Value createScaledWMMA(BitBuilder &b, MultiplyTilesOp op,
                              uint32_t scaleFormat) {
  constexpr uint32_t e2m1 = 4;
  auto wmma = OpT::create(
      b, op.getType(),
      ValueRange{b.reinterpret(op.getMatrix(), b.getI32Type()),
                 b.reinterpret(op.getVectors(), b.getI32Type()), op.getSums(),
                 getScaleOperand(b, op.getMatrixScales()),
                 getScaleOperand(b, op.getVectorScales())});
  wmma.setFmtA(e2m1);
  wmma.setFmtB(e2m1);
  wmma.setFmtScaleA(scaleFormat);
  wmma.setFmtScaleB(scaleFormat);
  return wmma;
}

static LogicalResult lowerScaledWMMA(MultiplyTilesOp op,
                                     PatternRewriter &rewriter) {
  if (op.getInstruction() != Instruction::ScaledWMMA)
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  constexpr uint32_t e8m0 = 0, e4m3 = 2;
  rewriter.replaceOp(
      op, isa<Float8E4M3FNType>(getElementTypeOrSelf(op.getMatrixScales()))
              ? createScaledWMMA<ROCDL::wmma_scale16_f32_16x16x128_f8f6f4>(
                    b, op, e4m3)
              : createScaledWMMA<ROCDL::wmma_scale_f32_16x16x128_f8f6f4>(b, op,
                                                                         e8m0));
  return success();
}

void fp4::populateWMMAPatterns(RewritePatternSet &patterns) {
  patterns.add(lowerWMMA).add(lowerScaledWMMA);
}
