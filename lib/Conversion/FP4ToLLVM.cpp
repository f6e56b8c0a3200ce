//===- FP4ToLLVM.cpp - Portable lane primitives ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "RegisterTiles.h"
#include "Support/BitBuilder.h"
#include "Support/ElementBytes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CONVERTFP4TOLLVMPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static Value getCode(BitBuilder &b, Value value, Type integer) {
  unsigned width = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  return b.createOrFold<arith::ExtUIOp>(
      b.like(value, integer), b.bitcast(value, b.getIntegerType(width)));
}

/// The magnitudes 1, 1.5, ..., 6 have the codes m = 2, ..., 7, and their f32
/// bits are (m + 252) << 22: the code is exponent and one fraction bit, biased
/// by 1 and not 127. The other two, 0 and 0.5, are (m * 252) << 22, which is
/// the smaller of the two formulas exactly when m < 2.
static Value decodeE2M1(BitBuilder &b, Value value) {
  Value code = getCode(b, value, b.getI32Type());
  Value m = b.bitAnd(code, 7);
  Value normal = b.with<arith::AddIOp>(m, 252);
  Value magnitude = b.shiftLeft(
      arith::MinUIOp::create(b, normal, b.with<arith::MulIOp>(m, 252)), 22);
  Value sign = b.shiftLeft(b.bitAnd(code, 8), 28);
  return b.bitcast(arith::OrIOp::create(b, magnitude, sign), b.getF32Type());
}

/// Moved to the low end of f16's exponent, the seven bits mean 2^-8 of their
/// value, subnormals included, as the biases are 15 and 7.
static Value decodeE4M3(BitBuilder &b, Value value) {
  Value code = getCode(b, value, b.getI16Type());
  Value m = b.bitAnd(code, 0x7F);
  Value isNaN = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, m,
                                      b.integer(m.getType(), 0x7F));
  Value sign = b.shiftLeft(b.bitAnd(code, 0x80), 8);
  Value finite = arith::OrIOp::create(b, b.shiftLeft(m, 7), sign);
  Value bits =
      arith::SelectOp::create(b, isNaN, b.integer(m.getType(), 0x7E00), finite);
  return b.times(b.toF32(b.bitcast(bits, b.getF16Type())), 256);
}

/// The code is the upper byte of an f16.
static Value decodeE5M2(BitBuilder &b, Value value) {
  Value bits = b.shiftLeft(getCode(b, value, b.getI16Type()), 8);
  return b.toF32(b.bitcast(bits, b.getF16Type()));
}

/// The code is f32's exponent field, except at both ends. Code 0 is 2^-127,
/// whose bits are 1 << 22. Code 255 would be infinity, which `x * 0 + x` turns
/// into NaN while it leaves every finite value alone.
static Value decodeE8M0(BitBuilder &b, Value value) {
  Value bits = b.with<arith::MaxUIOp>(
      b.shiftLeft(getCode(b, value, b.getI32Type()), 23), 1U << 22);
  Value x = b.bitcast(bits, b.getF32Type());
  return math::FmaOp::create(b, x, b.real(x.getType(), 0), x);
}

LogicalResult fp4::decodePortably(arith::ExtFOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Type source = getElementTypeOrSelf(op.getIn());
  Value result;
  if (isa<Float4E2M1FNType>(source))
    result = decodeE2M1(b, op.getIn());
  else if (isa<Float8E4M3FNType>(source))
    result = decodeE4M3(b, op.getIn());
  else if (isa<Float8E5M2Type>(source))
    result = decodeE5M2(b, op.getIn());
  else if (isa<Float8E8M0FNUType>(source))
    result = decodeE8M0(b, op.getIn());
  else
    return failure();
  unsigned width = getElementTypeOrSelf(op.getType()).getIntOrFloatBitWidth();
  if (width < 32)
    result = arith::TruncFOp::create(b, op.getType(), result);
  else if (width > 32)
    result = arith::ExtFOp::create(b, op.getType(), result);
  rewriter.replaceOp(op, result);
  return success();
}

/// Nibble `c` of 0xC8643210 is twice the magnitude of code `c`, and a 64-bit
/// table has zeros for the eight negative codes.
static LogicalResult lowerPositivePart(PositivePartOp op,
                                       PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Value table = b.integer(b.getI64Type(), 0xC8643210);
  Value codes = arith::ExtUIOp::create(b, b.getI64Type(), op.getCodes());
  Value bytes = b.integer(b.getI64Type(), 0);
  for (uint64_t index : llvm::seq(4)) {
    Value code = b.bitAnd(b.shiftRight(codes, 4 * index), 15);
    Value byte =
        b.bitAnd(arith::ShRUIOp::create(b, table, b.shiftLeft(code, 2)), 15);
    bytes = arith::OrIOp::create(b, bytes, b.shiftLeft(byte, 8 * index));
  }
  rewriter.replaceOpWithNewOp<arith::TruncIOp>(op, op.getType(), bytes);
  return success();
}

static LogicalResult lowerSelectBits(SelectBitsOp op,
                                     PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Value chosen = b.bitAnd(op.getChosen(), op.getMask());
  rewriter.replaceOpWithNewOp<arith::OrIOp>(
      op, chosen, b.bitAnd(op.getOther(), ~op.getMask()));
  return success();
}

static LogicalResult lowerDotBytes(DotBytesOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  auto widen = [&](Value word) -> Value {
    return arith::ExtSIOp::create(b, VectorType::get(4, b.getI32Type()),
                                  b.reinterpret(word, b.getI8Type()));
  };
  Value lhs = widen(op.getLhs());
  Value products = arith::MulIOp::create(b, lhs, widen(op.getRhs()));
  rewriter.replaceOpWithNewOp<vector::ReductionOp>(
      op, vector::CombiningKind::ADD, products, op.getSum());
  return success();
}

/// The address of as many zeros as the widest load takes.
static Value getZeros(OpBuilder &b, LoadOp op, int64_t bytes) {
  auto module = op->getParentOfType<gpu::GPUModuleOp>();
  StringRef name = "fp4.zeros";
  auto zeros = module.lookupSymbol<LLVM::GlobalOp>(name);
  if (!zeros) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(module.getBody());
    zeros = LLVM::GlobalOp::create(
        b, op.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), bytes),
        /*isConstant=*/true, LLVM::Linkage::Private, name,
        b.getStringAttr(std::string(bytes, '\0')), /*alignment=*/bytes);
  }
  return LLVM::AddressOfOp::create(b, op.getLoc(), zeros);
}

static LogicalResult lowerLoad(LoadOp op, PatternRewriter &rewriter) {
  const Chip *chip = op.getCondition() ? findChipOf(op) : nullptr;
  // After a branch for each load, a CPU would hold a whole step in registers
  // and spill it. A choice of address lets each load wait for its use.
  bool choosesAddress =
      chip && chip->isHost() &&
      op.getType().getNumElements() * getElementBytes(op.getType()) <=
          chip->limits.maxLoadBytes;
  auto load = [&](OpBuilder &b) -> Value {
    Value address = getAddress(b, op.getLoc(), op.getBuffer(), op.getIndices());
    if (choosesAddress)
      address =
          LLVM::SelectOp::create(b, op.getLoc(), op.getCondition(), address,
                                 getZeros(b, op, chip->limits.maxLoadBytes));
    auto loaded = LLVM::LoadOp::create(b, op.getLoc(), op.getType(), address,
                                       op.getAlignment());
    loaded.setInvariant(!op.getCoherent() &&
                        !op.getBuffer().getType().getMemorySpace());
    return loaded;
  };
  if (!op.getCondition() || choosesAddress) {
    rewriter.replaceOp(op, load(rewriter));
    return success();
  }
  rewriter.replaceOpWithNewOp<scf::IfOp>(
      op, op.getCondition(),
      [&](OpBuilder &b, Location loc) {
        scf::YieldOp::create(b, loc, load(b));
      },
      [&](OpBuilder &b, Location loc) {
        Value zero =
            arith::ConstantOp::create(b, loc, b.getZeroAttr(op.getType()));
        scf::YieldOp::create(b, loc, zero);
      });
  return success();
}

/// Without an asynchronous copy, this is a load and a store, which need no
/// wait.
static LogicalResult lowerLoadToShared(LoadToSharedOp op,
                                       PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Value words =
      LoadOp::create(b, VectorType::get(op.getBytes() / 4, b.getI32Type()),
                     op.getBuffer(), op.getIndices(), op.getCondition(),
                     op.getBytes(), op.getStreaming(), op.getCoherent());
  Value slot =
      getAddress(b, op.getLoc(), op.getSlots(),
                 {op.getStep(), op.getPlace(), b.integer(b.getIndexType(), 0)});
  rewriter.replaceOpWithNewOp<LLVM::StoreOp>(op, words, slot, op.getBytes());
  return success();
}

/// Upstream's pass for vectors does not know the address of shared memory.
static LogicalResult lowerStore(vector::StoreOp op, PatternRewriter &rewriter) {
  if (op.getVectorType().getRank() != 1 || !op.getAlignment())
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  Value bits = b.reinterpret(op.getValueToStore(), b.getI8Type());
  rewriter.replaceOpWithNewOp<LLVM::StoreOp>(
      op, bits, getAddress(b, op.getLoc(), op.getBase(), op.getIndices()),
      *op.getAlignment());
  return success();
}

/// A butterfly of shuffles: each round doubles the lanes that a result covers.
static LogicalResult lowerAnyLane(AnyLaneOp op, PatternRewriter &rewriter) {
  const Chip *chip = findChipOf(op);
  if (!chip)
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  auto lanes = static_cast<int32_t>(chip->getSubgroupSize());
  Value any = arith::ExtUIOp::create(b, b.getI32Type(), op.getCondition());
  for (int32_t distance = 1; distance < lanes; distance *= 2)
    any = arith::OrIOp::create(
        b, any,
        gpu::ShuffleOp::create(b, any, distance, lanes, gpu::ShuffleMode::XOR)
            .getShuffleResult());
  rewriter.replaceOp(op, b.compare(arith::CmpIPredicate::ne, any, 0));
  return success();
}

/// Erases a wait or a hint that the target's own lowering had no instruction
/// for.
template <typename OpT>
static LogicalResult erase(OpT op, PatternRewriter &rewriter) {
  rewriter.eraseOp(op);
  return success();
}

/// Upstream's lowering orders the update against all memory, for the whole
/// system. Sums and counters need no order, and are read only after a barrier.
static LogicalResult lowerAtomic(memref::AtomicRMWOp op,
                                 PatternRewriter &rewriter) {
  bool isCounter = op.getKind() == arith::AtomicRMWKind::addi;
  if (op.getKind() != arith::AtomicRMWKind::addf && !isCounter)
    return failure();
  const Chip *chip = findChipOf(op);
  if (!chip)
    return failure();
  StringRef scope = chip->backend == Backend::HIP    ? "agent"
                    : chip->backend == Backend::CUDA ? "device"
                                                     : "";
  rewriter.replaceOpWithNewOp<LLVM::AtomicRMWOp>(
      op, isCounter ? LLVM::AtomicBinOp::add : LLVM::AtomicBinOp::fadd,
      getAddress(rewriter, op.getLoc(), op.getMemref(), op.getIndices()),
      op.getValue(), LLVM::AtomicOrdering::monotonic, scope);
  return success();
}

/// Adding 2^22 times a magnitude's binade, taken as 1 at least, rounds it to
/// nearest even at the spacing of FP4 there, and leaves the count of those
/// steps in the low bits. Each binade above 1 starts two codes later.
static LogicalResult lowerEncode(EncodeOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Type i32 = b.getI32Type();
  Value bits = b.bitcast(divideByScale(b, op), i32);
  Value magnitude = b.with<arith::MinUIOp>(b.bitAnd(bits, 0x7FFFFFFF),
                                           llvm::bit_cast<uint32_t>(6.0F));
  Value binade = b.with<arith::MaxUIOp>(b.shiftRight(magnitude, 23), 127);
  Value magic = b.bitcast(b.shiftLeft(b.with<arith::AddIOp>(binade, 22), 23),
                          b.getF32Type());
  Value steps =
      b.bitAnd(b.bitcast(arith::AddFOp::create(
                             b, b.bitcast(magnitude, b.getF32Type()), magic),
                         i32),
               7);
  Value codes = arith::AddIOp::create(
      b, steps, b.shiftLeft(b.with<arith::SubIOp>(binade, 127), 1));
  codes = arith::OrIOp::create(b, codes, b.bitAnd(b.shiftRight(bits, 28), 8));

  Value word = b.integer(i32, 0);
  for (int64_t index : llvm::seq(8))
    word = b.createOrFold<arith::OrIOp>(
        word, b.shiftLeft(b.extract(codes, index), 4 * index));
  rewriter.replaceOp(op, word);
  return success();
}

namespace {
struct ConvertFP4ToLLVMPass
    : fp4::impl::ConvertFP4ToLLVMPassBase<ConvertFP4ToLLVMPass> {
  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    RewritePatternSet patterns(&getContext());
    patterns.add(decodePortably)
        .add(lowerPositivePart)
        .add(lowerSelectBits)
        .add(lowerDotBytes)
        .add(lowerLoad)
        .add(lowerLoadToShared)
        .add(lowerStore)
        .add(lowerAnyLane)
        .add(erase<AwaitLoadsOp>)
        .add(erase<SyncSubgroupOp>)
        .add(lowerAtomic)
        .add(lowerEncode);
    // Twelve sums and their operands fit the 16 registers of SSE.
    populateRegisterTilePatterns(patterns, /*rows=*/6, /*lanes=*/4);
    if (failed(applyLowering(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
