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
#include "Passes.h"
#include "Support/ElementBytes.h"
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
struct BufferAccess {
  Value descriptor, offset;
};
} // namespace

static constexpr int64_t bufferLimit = int64_t{1} << 31;

/// The bytes that the lanes' indices can span, if they are known to be fewer
/// than a buffer can hold.
template <typename OpT>
static std::optional<int64_t> getSpan(OpT op) {
  MemRefType type = op.getBuffer().getType();
  if (type.getMemorySpace())
    return std::nullopt;
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  int64_t elementBytes = getElementBytes(type), span = elementBytes;
  for (int64_t dim : llvm::seq<int64_t>(op.getUniformDims(), type.getRank())) {
    if (type.isDynamicDim(dim) || strides[dim] < 0 ||
        strides[dim] >= bufferLimit || type.getDimSize(dim) >= bufferLimit)
      return std::nullopt;
    span += (type.getDimSize(dim) - 1) * strides[dim] * elementBytes;
    if (span >= bufferLimit)
      return std::nullopt;
  }
  return span;
}

namespace {
/// The fields of a buffer load that depend on the generation of the ISA.
struct BufferEncoding {
  /// Of a descriptor for raw data, checked against its size in bytes.
  uint32_t flags;
  /// The cache policy that marks data as used once.
  uint32_t nontemporal;
};
} // namespace

static BufferEncoding getBufferEncoding(Operation *op) {
  return findChipOf(op)->version.major >= 12 ? BufferEncoding{0, 1}
                                             : BufferEncoding{0x27000, 2};
}

/// A buffer load takes a base that all lanes share, and a 32-bit offset. Past
/// the buffer's size it gives zeros, which applies a condition without a
/// branch.
template <typename OpT>
static FailureOr<BufferAccess> getBufferAccess(BitBuilder &b, OpT op) {
  std::optional<int64_t> span = getSpan(op);
  if (!span)
    return failure();
  MemRefType type = op.getBuffer().getType();
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  int64_t elementBytes = getElementBytes(type);

  SmallVector<Value> origin = op.getIndices();
  Value offset = i32(b, 0);
  for (int64_t dim : llvm::seq<int64_t>(op.getUniformDims(), type.getRank())) {
    Value index = std::exchange(origin[dim], b.integer(b.getIndexType(), 0));
    index = arith::IndexCastOp::create(b, b.getI32Type(), index);
    offset = b.createOrFold<arith::AddIOp>(
        offset, b.with<arith::MulIOp>(index, strides[dim] * elementBytes));
  }
  if (op.getCondition())
    offset = arith::SelectOp::create(b, op.getCondition(), offset,
                                     i32(b, bufferLimit));
  Value base = getAddress(b, op.getLoc(), op.getBuffer(), origin);
  Value descriptor = ROCDL::MakeBufferRsrcOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), /*addressSpace=*/8), base,
      b.integer(b.getI16Type(), 0), b.integer(b.getI64Type(), *span),
      i32(b, getBufferEncoding(op).flags));
  return BufferAccess{descriptor, offset};
}

template <typename OpT>
static Value getCachePolicy(BitBuilder &b, OpT op) {
  return i32(b, op.getStreaming() ? getBufferEncoding(op).nontemporal : 0);
}

static LogicalResult lowerLoad(LoadOp op, PatternRewriter &rewriter) {
  VectorType type = op.getType();
  uint64_t bytes = type.getNumElements() * type.getElementTypeBitWidth() / 8;
  if (bytes > 16 || op.getAlignment() < std::min<uint64_t>(bytes, 4))
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  FailureOr<BufferAccess> access = getBufferAccess(b, op);
  if (failed(access))
    return failure();
  Value loaded = ROCDL::RawPtrBufferLoadOp::create(
      b, type.getNumElements() == 1 ? type.getElementType() : type,
      access->descriptor, access->offset, i32(b, 0), getCachePolicy(b, op),
      nullptr, nullptr, nullptr);
  // LLVM's scheduler would move a prefetch down to its use, to save registers.
  // Only vector, scalar and LDS instructions may pass: no load, and no MFMA.
  if (op.getStreaming())
    ROCDL::SchedBarrier::create(b, 0x386);
  rewriter.replaceOp(op, b.reinterpret(loaded, type.getElementType()));
  return success();
}

static bool isAsynchronous(LoadToSharedOp op) {
  return op.getBytes() == 16 && getSpan(op);
}

/// The other loads into shared memory are over at once, so a wait must not
/// count on them being in flight.
static void discountSynchronousLoads(gpu::GPUFuncOp kernel) {
  auto find = [](LoadToSharedOp load) {
    return isAsynchronous(load) ? WalkResult::advance()
                                : WalkResult::interrupt();
  };
  if (kernel.walk(find).wasInterrupted())
    kernel.walk([](AwaitLoadsOp wait) { wait.setPending(0); });
}

static LogicalResult lowerLoadToShared(LoadToSharedOp op,
                                       PatternRewriter &rewriter) {
  if (!isAsynchronous(op))
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  FailureOr<BufferAccess> access = getBufferAccess(b, op);
  if (failed(access))
    return failure();
  // The hardware adds 16 bytes a lane to the first lane's slot.
  Value zero = i32(b, 0);
  Value slot = getAddress(b, op.getLoc(), op.getSlots(),
                          {op.getStep(), b.bitAnd(op.getPlace(), ~uint64_t{63}),
                           b.integer(b.getIndexType(), 0)});
  rewriter.replaceOpWithNewOp<ROCDL::RawPtrBufferLoadLdsOp>(
      op, access->descriptor, slot, i32(b, 16), access->offset, zero, zero,
      getCachePolicy(b, op), nullptr, nullptr, nullptr);
  return success();
}

/// Loads end in order, so other loads in flight only make this wait longer. The
/// count has its low bits at 0 and its high ones at 14; the other fields are
/// all ones, which waits for nothing.
static LogicalResult lowerAwaitLoads(AwaitLoadsOp op,
                                     PatternRewriter &rewriter) {
  auto count = static_cast<uint32_t>(
      std::min<uint64_t>(op.getPending() * op.getGroupSize(), 62));
  rewriter.replaceOpWithNewOp<ROCDL::SWaitcntOp>(
      op, (count & 15) | (count >> 4) << 14 | 0x0F70);
  return success();
}

/// The lanes run in step, so this only keeps LLVM from reordering accesses.
static LogicalResult lowerSyncSubgroup(SyncSubgroupOp op,
                                       PatternRewriter &rewriter) {
  Location loc = op.getLoc();
  LLVM::FenceOp::create(rewriter, loc, LLVM::AtomicOrdering::acq_rel,
                        "wavefront");
  rewriter.replaceOpWithNewOp<LLVM::CallIntrinsicOp>(
      op, rewriter.getStringAttr("llvm.amdgcn.wave.barrier"), ValueRange());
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
    getOperation().walk(discountSynchronousLoads);
    if (chip->has(Instruction::ScaledMFMA))
      mergeMFMAs(getOperation());
    RewritePatternSet patterns(&getContext());
    patterns.add(lowerLoad)
        .add(lowerPositivePart)
        .add(lowerDotBytes)
        .add(lowerMFMA)
        .add(lowerSyncSubgroup);
    if (chip->has(Instruction::ScaledMFMA))
      patterns.add(lowerScaledMFMA);
    if (chip->has(Instruction::WMMA))
      populateWMMAPatterns(patterns);
    if (chip->has(Chip::ConvertE2M1BF16))
      patterns.add(lowerDecode).add(lowerScaledDecode).add(lowerEncode);
    else if (!chip->has(Chip::ConvertE4M3))
      patterns.add(lowerDecodeThroughBytes);
    if (chip->has(Chip::ConvertE4M3))
      patterns.add(lowerDecodeE4M3);
    if (chip->has(Chip::LoadToShared))
      patterns.add(lowerLoadToShared).add(lowerAwaitLoads);
    if (failed(applyLowering(getOperation(), std::move(patterns))))
      return signalPassFailure();
    getOperation().walk(pinScaledMFMA);
  }
};
} // namespace
