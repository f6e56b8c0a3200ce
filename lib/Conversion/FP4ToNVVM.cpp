//===- FP4ToNVVM.cpp - Lane primitives on NVIDIA --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Dialect/IR/Ownership.h"
#include "InlinePTX.h"
#include "Passes.h"
#include "Support/BitBuilder.h"
#include "Target/Chip.h"
#include "WarpgroupsToNVVM.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CONVERTFP4TONVVMPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// `prmt` takes each nibble as an index into a table of eight bytes, here the
/// doubled magnitudes. A nibble with its top bit set gives the sign of that
/// byte instead, which is zero.
static LogicalResult lowerPositivePart(PositivePartOp op,
                                       PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  // Only one half of the table can be an immediate. Given a second constant,
  // ptxas moves it into a register anew for nearly every `prmt`, so it is
  // masked with all ones in a way that ptxas takes to vary by lane.
  Value before = NVVM::LaneMaskLtOp::create(b, op.getType());
  Value ones = arith::OrIOp::create(
      b, before, NVVM::LaneMaskGeOp::create(b, op.getType()));
  Value low = b.bitAnd(ones, 0x03020100);
  Value high = b.integer(op.getType(), 0x0C080604);
  rewriter.replaceOpWithNewOp<NVVM::PermuteOp>(
      op, op.getType(), low, high, op.getCodes(), NVVM::PermuteMode::DEFAULT);
  return success();
}

/// Given the two masks, ptxas takes an instruction for each.
static LogicalResult lowerSelectBits(SelectBitsOp op,
                                     PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  // The truth table of `a ? b : c`, which are 0xF0, 0xCC and 0xAA.
  rewriter.replaceOp(op,
                     inlinePTX(b, "lop3.b32 $0, $1, $2, $3, 0xCA;", "=r,r,r,r",
                               {b.integer(op.getType(), op.getMask()),
                                op.getChosen(), op.getOther()},
                               op.getType(), 1, /*hasEffects=*/false));
  return success();
}

static LogicalResult lowerDotBytes(DotBytesOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Value lhs = b.reinterpret(op.getLhs(), b.getI8Type());
  Value rhs = b.reinterpret(op.getRhs(), b.getI8Type());
  rewriter.replaceOpWithNewOp<NVVM::DotAccumulate4WayOp>(
      op, op.getType(), lhs, NVVM::DotAccumulateType::SIGNED, rhs,
      NVVM::DotAccumulateType::SIGNED, op.getSum());
  return success();
}

static LogicalResult lowerE4M3(arith::ExtFOp op, PatternRewriter &rewriter) {
  auto type = dyn_cast<VectorType>(op.getIn().getType());
  if (!type || type.getRank() != 1 || type.getNumElements() != 2 ||
      !isa<Float8E4M3FNType>(type.getElementType()) ||
      !getElementTypeOrSelf(op.getType()).isF32())
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  Value halves = NVVM::ConvertF8x2ToF16x2Op::create(
      b, type.clone(b.getF16Type()), b.bitcast(op.getIn(), b.getI8Type()),
      /*relu=*/false, type.getElementType());
  rewriter.replaceOp(op, b.toF32(halves));
  return success();
}

/// `--fp4-merge-conversions` looks for the bytes of a word in this form.
static LogicalResult lowerE2M1(arith::ExtFOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  if (!isFP4(op.getIn().getType()) ||
      op.getType() != VectorType::get(8, b.getF16Type()))
    return failure();
  Value word = b.extract(b.reinterpret(op.getIn(), b.getI32Type()), 0);
  SmallVector<Value> pairs;
  for (uint64_t shift : {0, 8, 16, 24}) {
    Value byte = LLVM::TruncOp::create(
        b, b.getI8Type(),
        LLVM::LShrOp::create(b, word, b.integer(word.getType(), shift)));
    pairs.push_back(NVVM::ConvertF4x2ToF16x2Op::create(
        b, VectorType::get(2, b.getF16Type()), byte, /*relu=*/false,
        getElementTypeOrSelf(op.getIn())));
  }
  rewriter.replaceOp(op, b.concatenate(pairs));
  return success();
}

/// Upstream's `fmuladd` would leave it to the back end whether to round twice.
static LogicalResult lowerHalfFMA(vector::FMAOp op, PatternRewriter &rewriter) {
  if (op.getType() != VectorType::get(2, rewriter.getF16Type()))
    return failure();
  rewriter.replaceOpWithNewOp<LLVM::FMAOp>(op, op.getLhs(), op.getRhs(),
                                           op.getAcc());
  return success();
}

/// LLVM has no way to say a cache hint, and turns a condition into a branch,
/// which keeps ptxas from issuing several loads together.
static LogicalResult lowerLoad(LoadOp op, PatternRewriter &rewriter) {
  VectorType type = op.getType();
  int64_t count = type.getNumElements();
  unsigned width = type.getElementTypeBitWidth();
  if (op.getBuffer().getType().getMemorySpace() ||
      op.getAlignment() * 8 < static_cast<uint64_t>(count * width) ||
      !(count == 1 || (width == 32 && (count == 2 || count == 4))))
    return failure();

  BitBuilder b(op.getLoc(), rewriter);
  // PTX has no 8-bit registers.
  Type word = b.getIntegerType(std::max(width, 16U));
  SmallVector<Value> operands = {getGlobalAddress(b, op)};
  SmallVector<std::string> registers;
  SmallVector<std::string> constraints(count, width == 32 ? "=r" : "=h");
  for (int64_t index : llvm::seq(count))
    registers.push_back("$" + std::to_string(index));
  constraints.emplace_back("l");

  std::string text;
  llvm::raw_string_ostream os(text);
  if (op.getCondition()) {
    os << "@$" << count + 1 << " ";
    operands.push_back(op.getCondition());
    constraints.emplace_back("b");
  }
  if (op.getCondition() && !op.getUnpadded()) {
    // The results start as these zeros.
    operands.append(count, b.integer(word, 0));
    for (int64_t index : llvm::seq(count))
      constraints.push_back(std::to_string(index));
  }
  // ptxas moves `.nc` loads above the wait for the kernel before.
  os << "ld.global" << (op.getCoherent() ? "" : ".nc")
     << (op.getStreaming() ? ".L1::no_allocate" : "") << ".L2::128B";
  if (count > 1)
    os << ".v" << count;
  os << ".u" << width << " {" << llvm::join(registers, ", ") << "}, [$" << count
     << "];";

  SmallVector<Value> words =
      inlinePTX(b, text, llvm::join(constraints, ","), operands, word, count,
                /*hasEffects=*/true);
  if (width == 8)
    words[0] = arith::TruncIOp::create(b, b.getI8Type(), words[0]);
  rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, words);
  return success();
}

/// The NVVM op has no hint for L2, and no predicate for the zeros.
static LogicalResult lowerLoadToShared(LoadToSharedOp op,
                                       PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  SmallVector<Value> operands = {getAddress(
      b, op.getLoc(), op.getSlots(),
      {op.getStep(), op.getPlace(), b.integer(b.getIndexType(), 0)})};
  operands.push_back(getGlobalAddress(b, op));
  // A condition either skips the copy or has it ignore its source.
  bool skips = op.getCondition() && op.getUnpadded(),
       pads = op.getCondition() && !skips;
  if (op.getCondition())
    operands.push_back(b.bitXor(op.getCondition(), pads));
  bool bypassesL1 = op.getStreaming() && op.getBytes() == 16;
  // An evict-first policy would gain 1 to 3%, but with one ptxas 13.0 emits an
  // illegal instruction wherever the slot's address has a uniform part.
  std::string text = llvm::formatv(
      "{0}cp.async.{1}.shared.global.L2::128B [$0], [$1], {2}{3};",
      skips ? "@$2 " : "", bypassesL1 ? "cg" : "ca", op.getBytes(),
      pads ? ", $2" : "");
  inlinePTX(b, text, op.getCondition() ? "l,l,b" : "l,l", operands, Type(), 0,
            /*hasEffects=*/true);
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lowerLoadToCache(LoadToCacheOp op,
                                      PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  inlinePTX(b, "@$1 prefetch.global.L2 [$0];", "l,b",
            {getGlobalAddress(b, op), op.getCondition()}, Type(), 0,
            /*hasEffects=*/true);
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lowerAwaitLoads(AwaitLoadsOp op,
                                     PatternRewriter &rewriter) {
  NVVM::CpAsyncCommitGroupOp::create(rewriter, op.getLoc());
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncWaitGroupOp>(op, op.getPending());
  return success();
}

static LogicalResult lowerSyncSubgroup(SyncSubgroupOp op,
                                       PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOpWithNewOp<NVVM::SyncWarpOp>(op,
                                                b.integer(b.getI32Type(), ~0U));
  return success();
}

static LogicalResult lowerAnyLane(AnyLaneOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOpWithNewOp<NVVM::VoteSyncOp>(
      op, op.getType(), b.integer(b.getI32Type(), ~0U), op.getCondition(),
      NVVM::VoteSyncKind::any);
  return success();
}

/// The elements of a fragment, each of which takes a register.
static SmallVector<Value> unpack(BitBuilder &b, Value fragment) {
  return llvm::map_to_vector(
      llvm::seq(cast<VectorType>(fragment.getType()).getNumElements()),
      [&](int64_t index) { return b.extract(fragment, index); });
}

static Type getSumsStruct(Builder &b) {
  return LLVM::LLVMStructType::getLiteral(b.getContext(),
                                          SmallVector<Type>(4, b.getF32Type()));
}

static Value packSums(BitBuilder &b, Value sums) {
  return vector::FromElementsOp::create(
      b, VectorType::get(4, b.getF32Type()),
      llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t index) -> Value {
        return LLVM::ExtractValueOp::create(b, sums, index);
      }));
}

static LogicalResult lowerMultiplyTiles(MultiplyTilesOp op,
                                        PatternRewriter &rewriter) {
  if (op.getInstruction() != Instruction::MMA)
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  bool isF16 = op.getMatrix().getType().getElementType().isF16();
  auto toRegisters = [&](TypedValue<VectorType> fragment) {
    return llvm::map_to_vector(
        llvm::seq(fragment.getType().getNumElements() / 2), [&](int64_t index) {
          Value pair = b.pick(fragment, 2, 2 * index, 1);
          return isF16 ? pair
                       : b.extract(b.reinterpret(pair, b.getI32Type()), 0);
        });
  };
  SmallVector<Value> lhs = toRegisters(op.getMatrix()),
                     rhs = toRegisters(op.getVectors());
  NVVM::MMATypes type = isF16 ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  Value result = NVVM::MmaOp::create(
      b, getSumsStruct(b), lhs, rhs, unpack(b, op.getSums()),
      ArrayRef<int64_t>{16, 8, 16}, std::nullopt, std::nullopt,
      std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  rewriter.replaceOp(op, packSums(b, result));
  return success();
}

static LogicalResult lowerScaledMMA(MultiplyTilesOp op,
                                    PatternRewriter &rewriter) {
  if (op.getInstruction() != Instruction::ScaledMMA)
    return failure();
  BitBuilder b(op.getLoc(), rewriter);
  Type i32 = b.getI32Type();
  int64_t blocks = op.getMatrixScales().getType().getNumElements();
  auto toWord = [&](Value scales) {
    Value bits = b.reinterpret(b.bitcast(scales, b.getI8Type()),
                               b.getIntegerType(8 * blocks));
    return b.createOrFold<arith::ExtUIOp>(i32, b.extract(bits, 0));
  };
  SmallVector<Value> lhs = unpack(b, b.reinterpret(op.getMatrix(), i32)),
                     rhs = unpack(b, b.reinterpret(op.getVectors(), i32)),
                     sums = unpack(b, op.getSums());
  Value matrixScales = toWord(op.getMatrixScales()),
        vectorScales = toWord(op.getVectorScales());
  // The scales are the lowest bytes, in the first lanes of each four.
  Value first = b.integer(b.getI16Type(), 0);
  bool isNVFP4 = blocks == 4;
  Value result = NVVM::MmaBlockScaleOp::create(
      b, getSumsStruct(b), lhs, rhs, sums, matrixScales, first, first,
      vectorScales, first, first, ArrayRef<int64_t>{16, 8, 64},
      std::array{NVVM::MMATypes::e2m1, NVVM::MMATypes::e2m1},
      isNVFP4 ? NVVM::ScaleVecSize::X4 : NVVM::ScaleVecSize::X2,
      isNVFP4 ? NVVM::BlockScaleFormat::UE4M3 : NVVM::BlockScaleFormat::UE8M0,
      NVVM::MMABlockScaleKind::MXF4NVF4);
  rewriter.replaceOp(op, packSums(b, result));
  return success();
}

static LogicalResult lowerEncode(EncodeOp op, PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Value values = divideByScale(b, op);
  SmallVector<Value> bytes;
  for (int64_t low = 0; low < 8; low += 2) {
    // The first operand gives the high nibble.
    Value high = b.extract(values, low + 1);
    bytes.push_back(NVVM::ConvertF32x2ToF4x2Op::create(
        b, b.getI8Type(), high, b.extract(values, low), /*relu=*/false,
        Float4E2M1FNType::get(b.getContext())));
  }
  Value packed = vector::FromElementsOp::create(
      b, VectorType::get(4, b.getI8Type()), bytes);
  rewriter.replaceOp(op, b.extract(b.reinterpret(packed, b.getI32Type()), 0));
  return success();
}

static LogicalResult lowerAwaitInputs(AwaitInputsOp op,
                                      PatternRewriter &rewriter) {
  std::array actions = {NVVM::GridDepActionKind::launch_dependents,
                        NVVM::GridDepActionKind::wait};
  if (op.getInOrder())
    std::swap(actions[0], actions[1]);
  for (NVVM::GridDepActionKind action : actions)
    NVVM::GriddepcontrolOp::create(rewriter, op.getLoc(), action);
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lowerStartNextKernel(StartNextKernelOp op,
                                          PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::GriddepcontrolOp>(
      op, NVVM::GridDepActionKind::launch_dependents);
  return success();
}

namespace {
struct ConvertFP4ToNVVMPass
    : fp4::impl::ConvertFP4ToNVVMPassBase<ConvertFP4ToNVVMPass> {
  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    const Chip *chip = requireBackend(getOperation(), Backend::CUDA, "NVIDIA");
    if (!chip)
      return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    patterns.add(lowerLoad)
        .add(lowerPositivePart)
        .add(lowerSelectBits)
        .add(lowerDotBytes)
        .add(lowerMultiplyTiles)
        .add(lowerLoadToShared)
        .add(lowerLoadToCache)
        .add(lowerAwaitLoads)
        .add(lowerSyncSubgroup)
        .add(lowerAnyLane);
    if (chip->has(Chip::OverlapLaunches))
      patterns.add(lowerAwaitInputs).add(lowerStartNextKernel);
    if (chip->has(Instruction::ScaledMMA))
      patterns.add(lowerScaledMMA);
    if (chip->has(Instruction::WGMMA))
      populateWarpgroupPatterns(patterns);
    if (chip->has(Chip::ConvertE4M3))
      patterns.add(lowerE4M3);
    if (chip->has(Chip::ConvertE2M1))
      patterns.add(lowerE2M1).add(lowerHalfFMA).add(lowerEncode);
    if (failed(applyLowering(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
