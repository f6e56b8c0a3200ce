//===- FP4ToX86.cpp - Lane primitives as x86 instructions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Conversion/Passes.h"

#include "Common.h"
#include "Support/BitBuilder.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CONVERTFP4TOX86PASS
#include "fp4/Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static uint32_t getF32Bits(uint32_t code) {
  APFloat value(APFloat::Float4E2M1FN(), APInt(4, code));
  return llvm::bit_cast<uint32_t>(value.convertToFloat());
}

/// `vpermd` looks each lane up in a table of one register, by its low bits.
static Value lookUp(BitBuilder &b, StringRef intrinsic,
                    ArrayRef<uint32_t> table, Value codes) {
  auto type = cast<VectorType>(codes.getType());
  Value entries =
      arith::ConstantOp::create(b, DenseElementsAttr::get(type, table));
  return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(intrinsic),
                                       ValueRange{entries, codes})
      .getResults();
}

static Value decodeWithAVX512(BitBuilder &b, Value codes) {
  return lookUp(b, "llvm.x86.avx512.permvar.si.512",
                llvm::map_to_vector(llvm::seq(16U), getF32Bits), codes);
}

/// Eight entries hold the magnitudes alone. Shifting a code to the top gives
/// its sign, and three stray bits that the table has flipped in advance.
static Value decodeWithAVX2(BitBuilder &b, Value codes) {
  auto getEntry = [](uint32_t code) { return getF32Bits(code) ^ code << 28; };
  Value entries = lookUp(b, "llvm.x86.avx2.permd",
                         llvm::map_to_vector(llvm::seq(8U), getEntry), codes);
  return arith::XOrIOp::create(b, entries, b.shiftLeft(codes, 28));
}

namespace {
struct LowerE2M1 : OpRewritePattern<arith::ExtFOp> {
  LowerE2M1(MLIRContext *context, bool hasAVX512)
      : OpRewritePattern(context), hasAVX512(hasAVX512) {}

  LogicalResult matchAndRewrite(arith::ExtFOp op,
                                PatternRewriter &rewriter) const override {
    BitBuilder b(op.getLoc(), rewriter);
    if (!isFP4(op.getIn().getType()) ||
        op.getType() != VectorType::get(16, b.getF32Type()))
      return failure();
    Value codes = b.createOrFold<arith::ExtUIOp>(
        b.like(op, b.getI32Type()), b.bitcast(op.getIn(), b.getI4Type()));
    Value bits;
    if (hasAVX512) {
      bits = decodeWithAVX512(b, codes);
    } else {
      Value low = decodeWithAVX2(b, b.pick(codes, 8, 0, 1));
      bits = b.concatenate({low, decodeWithAVX2(b, b.pick(codes, 8, 8, 1))});
    }
    rewriter.replaceOp(op, b.bitcast(bits, b.getF32Type()));
    return success();
  }

  bool hasAVX512;
};

struct ConvertFP4ToX86Pass
    : fp4::impl::ConvertFP4ToX86PassBase<ConvertFP4ToX86Pass> {
  using Base::Base;

  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    if (!requireBackend(getOperation(), Backend::Host, "x86"))
      return signalPassFailure();
    if (vectorBits != 256 && vectorBits != 512) {
      getOperation().emitError("expected vectors of 256 or 512 bits, found ")
          << vectorBits.getValue();
      return signalPassFailure();
    }
    RewritePatternSet patterns(&getContext());
    patterns.add<LowerE2M1>(&getContext(), vectorBits == 512);
    if (failed(applyLowering(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
