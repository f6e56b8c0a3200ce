//===- FP4ToX86.cpp - Lane primitives as x86 instructions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Passes.h"

#include "Common.h"
#include "RegisterTiles.h"
#include "Support/BitBuilder.h"
#include "Target/CPU.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CONVERTFP4TOX86PASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// The f32 bits of each of the first `entries` codes under each scale.
///
/// Eight entries hold the magnitudes alone. Shifting a code to the top gives
/// its sign, and three stray bits that such a table has flipped in advance.
static SmallVector<uint32_t> buildTable(FloatType scale, uint32_t entries) {
  // The host's own arithmetic may have been told to flush subnormals.
  auto widen = [](APFloat value) {
    bool losesInfo = false;
    value.convert(APFloat::IEEEsingle(), APFloat::rmNearestTiesToEven,
                  &losesInfo);
    return value;
  };
  SmallVector<uint32_t> table;
  for (uint32_t byte : llvm::seq(256U))
    for (uint32_t code : llvm::seq(entries)) {
      APFloat value = widen({scale.getFloatSemantics(), APInt(8, byte)}) *
                      widen({APFloat::Float4E2M1FN(), APInt(4, code)});
      table.push_back(value.bitcastToAPInt().getZExtValue() ^
                      (entries == 8 ? code << 28 : 0));
    }
  return table;
}

namespace {
/// Replaces 16 codes times one scale by `vpermd`, which looks each lane up in a
/// register by its low bits. The scale picks that register from a table.
/// Where the lanes' factors differ, they multiply the entries of scale 1.
struct LowerScaledCodes : OpRewritePattern<arith::MulFOp> {
  LowerScaledCodes(MLIRContext *context, uint32_t lanes)
      : OpRewritePattern(context), lanes(lanes) {}

  LogicalResult matchAndRewrite(arith::MulFOp op,
                                PatternRewriter &rewriter) const override {
    BitBuilder b(op.getLoc(), rewriter);
    auto values = op.getLhs().getDefiningOp<arith::ExtFOp>();
    if (!values || !isFP4(values.getIn().getType()) ||
        op.getType() != VectorType::get(16, b.getF32Type()))
      return failure();

    Value scale = findScale(b, op.getRhs());
    Value entries = loadEntries(
        b, op,
        scale ? scale : b.real(Float8E4M3FNType::get(b.getContext()), 1));
    Value codes = b.createOrFold<arith::ExtUIOp>(
        b.like(op, b.getI32Type()), b.bitcast(values.getIn(), b.getI4Type()));
    auto lookUp = [&](StringRef intrinsic, Value indices) {
      return LLVM::CallIntrinsicOp::create(b, indices.getType(),
                                           b.getStringAttr(intrinsic),
                                           ValueRange{entries, indices})
          .getResults();
    };
    SmallVector<Value> parts;
    if (lanes == 16)
      parts.push_back(lookUp("llvm.x86.avx512.permvar.si.512", codes));
    else
      for (Value half : {b.pick(codes, 8, 0, 1), b.pick(codes, 8, 8, 1)}) {
        Value magnitudes = lookUp("llvm.x86.avx2.permd", half);
        parts.push_back(
            arith::XOrIOp::create(b, magnitudes, b.shiftLeft(half, 28)));
      }
    Value result = b.bitcast(b.concatenate(parts), b.getF32Type());
    rewriter.replaceOp(
        op, scale ? result : arith::MulFOp::create(b, result, op.getRhs()));
    return success();
  }

private:
  /// The one scale that all of `factors` decode, or null.
  static Value findScale(BitBuilder &b, Value factors) {
    auto splat = factors.getDefiningOp<vector::ShuffleOp>();
    auto scales =
        splat ? splat.getV1().getDefiningOp<arith::ExtFOp>() : nullptr;
    if (!scales || !llvm::all_equal(splat.getMask()) ||
        splat.getMask()[0] < 0 ||
        splat.getMask()[0] >= splat.getV1VectorType().getNumElements() ||
        !isa<Float8E4M3FNType, Float8E8M0FNUType>(
            getElementTypeOrSelf(scales.getIn())))
      return {};
    return b.extract(scales.getIn(), splat.getMask()[0]);
  }

  Value loadEntries(BitBuilder &b, Operation *user, Value scale) const {
    auto module = user->getParentOfType<gpu::GPUModuleOp>();
    auto format = cast<FloatType>(scale.getType());
    StringRef name =
        isa<Float8E4M3FNType>(format) ? "fp4.nvfp4_values" : "fp4.mxfp4_values";
    auto table = module.lookupSymbol<LLVM::GlobalOp>(name);
    if (!table) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(module.getBody());
      int64_t size = int64_t{256} * lanes;
      table = LLVM::GlobalOp::create(
          b, LLVM::LLVMArrayType::get(b.getI32Type(), size),
          /*isConstant=*/true, LLVM::Linkage::Private, name,
          DenseElementsAttr::get(RankedTensorType::get(size, b.getI32Type()),
                                 ArrayRef(buildTable(format, lanes))),
          /*alignment=*/64);
    }
    auto type = VectorType::get(lanes, b.getI32Type());
    Value byte = arith::ExtUIOp::create(b, b.getI64Type(),
                                        b.bitcast(scale, b.getI8Type()));
    Value start = LLVM::AddressOfOp::create(b, table);
    return LLVM::LoadOp::create(
        b, type, LLVM::GEPOp::create(b, start.getType(), type, start, byte));
  }

  uint32_t lanes;
};

struct ConvertFP4ToX86Pass
    : fp4::impl::ConvertFP4ToX86PassBase<ConvertFP4ToX86Pass> {
  using Base::Base;

  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    const Chip *chip = requireBackend(getOperation(), Backend::Host, "x86");
    if (!chip)
      return signalPassFailure();
    if (vectorBits != 256 && vectorBits != 512) {
      getOperation().emitError("expected vectors of 256 or 512 bits, found ")
          << vectorBits.getValue();
      return signalPassFailure();
    }
    if (std::optional<CPU> cpu = lookupNamedCPU(chip->name);
        cpu && vectorBits > cpu->getX86VectorBits()) {
      emitError(getOperation().getLoc(), "expected x86 vectors of at most ")
          << cpu->getX86VectorBits() << " bits on " << chip->name << ", found "
          << vectorBits.getValue();
      return signalPassFailure();
    }
    RewritePatternSet patterns(&getContext());
    patterns.add<LowerScaledCodes>(&getContext(), vectorBits / 32);
    // The sums take three quarters of the 16 or 32 registers.
    populateRegisterTilePatterns(patterns, /*rows=*/vectorBits == 512 ? 12 : 6,
                                 /*lanes=*/vectorBits / 32);
    if (failed(applyLowering(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
