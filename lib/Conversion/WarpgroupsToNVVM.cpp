//===- WarpgroupsToNVVM.cpp - Hopper's wgmma and mbarriers ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "WarpgroupsToNVVM.h"

#include "InlinePTX.h"
#include "Support/ElementBytes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;

//===----------------------------------------------------------------------===//
// Stages
//===----------------------------------------------------------------------===//

namespace {
/// The mbarriers of the thread's group of warps. A stage is full once its
/// copies have landed, and free once each warp has arrived.
class Barriers {
public:
  enum Kind : uint8_t { Full, Free };

  template <typename OpT>
  Barriers(BitBuilder &b, OpT op)
      : b(b), barriers(op.getBarriers()), threads(warpSize * op.getSharers()),
        thread(gpu::ThreadIdOp::create(b, gpu::Dimension::x)) {}

  int64_t countStages() const { return barriers.getType().getDimSize(1); }

  Value getGroup() {
    return barriers.getType().getDimSize(0) == 1
               ? b.integer(b.getIndexType(), 0)
               : b.with<arith::DivUIOp>(thread, threads);
  }
  Value getStage(Value step) {
    return b.createOrFold<arith::IndexCastUIOp>(
        b.getIndexType(), b.with<arith::RemUIOp>(step, countStages()));
  }
  Value get(Kind kind, Value step) {
    return getAddress(
        b, b.getLoc(), barriers,
        {getGroup(), getStage(step), b.integer(b.getIndexType(), kind)});
  }

  Value isFirstOfWarp() { return isFirstOf(warpSize); }

  /// The vote shows ptxas that a branch on this keeps each warp together. It
  /// would otherwise take the whole loop for divergent, and serialize its
  /// `wgmma`s.
  Value isInFirstWarp() { return AnyLaneOp::create(b, isFirstOf(threads)); }

  /// All lanes of a warp wait until the stage of `step` is full, or free to be
  /// filled with it.
  void await(Kind kind, Value step) {
    // A new barrier counts the phase before its first as complete.
    Value parity = b.bitXor(
        b.bitAnd(b.with<arith::DivUIOp>(step, countStages()), 1), kind == Free);
    // The NVVM op takes a time limit, and does not keep loads below it.
    inlinePTX(b,
              "{ .reg .pred done; AGAIN: "
              "mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; "
              "@!done bra.uni AGAIN; }",
              "l,r,~{memory}", {get(kind, step), parity}, TypeRange(),
              /*hasEffects=*/true);
  }

private:
  static constexpr uint64_t warpSize = 32;

  Value isFirstOf(uint64_t count) {
    return b.compare(arith::CmpIPredicate::eq,
                     b.with<arith::RemUIOp>(thread, count), 0);
  }

  BitBuilder &b;
  TypedValue<MemRefType> barriers;
  uint64_t threads;
  Value thread;
};
} // namespace

static void enterIf(BitBuilder &b, Value condition) {
  b.setInsertionPoint(scf::IfOp::create(b, condition).thenYield());
}

static LogicalResult lowerInitStages(InitStagesOp op,
                                     PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Barriers barriers(b, op);
  enterIf(b, barriers.isInFirstWarp());
  Value isElected =
      NVVM::ElectSyncOp::create(b, b.getI1Type(), /*membermask=*/Value());
  for (int64_t stage : llvm::seq(barriers.countStages()))
    for (Barriers::Kind kind : {Barriers::Full, Barriers::Free})
      inlinePTX(b, "@$2 mbarrier.init.shared::cta.b64 [$0], $1;",
                "l,r,b,~{memory}",
                {barriers.get(kind, b.integer(b.getI32Type(), stage)),
                 b.integer(b.getI32Type(),
                           kind == Barriers::Full ? 1 : op.getSharers()),
                 isElected},
                TypeRange(), /*hasEffects=*/true);
  FenceStoresOp::create(b);
  rewriter.eraseOp(op);
  return success();
}

/// A fence for all kinds of memory would take a round trip to L2.
static LogicalResult lowerFenceStores(FenceStoresOp op,
                                      PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::FenceProxyOp>(
      op, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(op.getContext(),
                                 NVVM::SharedSpace::shared_cta));
  return success();
}

static LogicalResult lowerStoreToStage(StoreToStageOp op,
                                       PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Value words = b.reinterpret(op.getPairs(), b.getI32Type());
  SmallVector<Value> pairs =
      llvm::map_to_vector(llvm::seq<int64_t>(4),
                          [&](int64_t pair) { return b.extract(words, pair); });
  NVVM::StMatrixOp::create(
      b, getAddress(b, op.getLoc(), op.getBuffer(), op.getIndices()), pairs,
      NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
      NVVM::LdStMatrixEltType::B16);
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lowerAcquireStage(AcquireStageOp op,
                                       PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Barriers(b, op).await(Barriers::Full, op.getStep());
  rewriter.eraseOp(op);
  return success();
}

/// It takes a predicate, since ptxas serializes `wgmma`s that span a branch.
static LogicalResult lowerReleaseStage(ReleaseStageOp op,
                                       PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Barriers barriers(b, op);
  Value arrives = b.createOrFold<arith::AndIOp>(
      barriers.isFirstOfWarp(),
      b.compare(arith::CmpIPredicate::sge, op.getStep(), 0));
  inlinePTX(b, "@$1 mbarrier.arrive.shared::cta.b64 _, [$0];", "l,b,~{memory}",
            {barriers.get(Barriers::Free, op.getStep()), arrives}, TypeRange(),
            /*hasEffects=*/true);
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lowerCopyToStage(CopyToStageOp op,
                                      PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  Barriers barriers(b, op);
  Value copies = barriers.isInFirstWarp();
  enterIf(b, op.getCondition()
                 ? b.createOrFold<arith::AndIOp>(copies, op.getCondition())
                 : copies);
  barriers.await(Barriers::Free, op.getStep());

  MemRefType type = op.getStages().getType();
  int64_t tiles = type.getDimSize(2), pieces = type.getDimSize(3),
          bytes = type.getDimSize(4) * getElementBytes(type);
  Value full = barriers.get(Barriers::Full, op.getStep());
  Value isElected =
      NVVM::ElectSyncOp::create(b, b.getI1Type(), /*membermask=*/Value());
  inlinePTX(
      b, "@$2 mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", "l,r,b",
      {full, b.integer(b.getI32Type(), tiles * pieces * bytes), isElected},
      TypeRange(),
      /*hasEffects=*/true);
  auto index = [&](int64_t value) {
    return b.integer(b.getIndexType(), value);
  };
  for (int64_t tile : llvm::seq(tiles))
    for (int64_t piece : llvm::seq(pieces)) {
      SmallVector<Value> indices = op.getIndices();
      indices.end()[-4] = b.with<arith::AddIOp>(indices.end()[-4], tile);
      indices.end()[-3] = b.with<arith::AddIOp>(indices.end()[-3], piece);
      Value from = LLVM::AddrSpaceCastOp::create(
          b, LLVM::LLVMPointerType::get(b.getContext(), /*addressSpace=*/1),
          getAddress(b, op.getLoc(), op.getBuffer(), indices));
      Value to =
          getAddress(b, op.getLoc(), op.getStages(),
                     {barriers.getStage(op.getStep()), barriers.getGroup(),
                      index(tile), index(piece), index(0)});
      inlinePTX(
          b,
          "@$4 "
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
          "[$0], [$1], $2, [$3];",
          "l,l,r,l,b",
          {to, from, b.integer(b.getI32Type(), bytes), full, isElected},
          TypeRange(), /*hasEffects=*/true);
    }
  rewriter.eraseOp(op);
  return success();
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

/// The 32-bit registers of `fragments`: f32 elements, or pairs of 16-bit ones.
static SmallVector<Value> toRegisters(BitBuilder &b, ValueRange fragments) {
  SmallVector<Value> registers;
  for (Value fragment : fragments) {
    auto type = cast<VectorType>(fragment.getType());
    bool isF32 = type.getElementType().isF32();
    for (int64_t index : llvm::seq(type.getNumElements() / (isF32 ? 1 : 2)))
      registers.push_back(
          isF32 ? b.extract(fragment, index)
                : b.extract(b.reinterpret(b.pick(fragment, 2, 2 * index, 1),
                                          b.getI32Type()),
                            0));
  }
  return registers;
}

/// Runs `text` on `fragments`, which it updates in place, and on `inputs`.
static SmallVector<Value>
updateInPlace(BitBuilder &b, const Twine &text, ValueRange fragments,
              ValueRange inputs = {},
              ArrayRef<StringRef> inputConstraints = {}) {
  SmallVector<Value> registers = toRegisters(b, fragments), operands = inputs;
  SmallVector<std::string> constraints;
  for (Value value : registers)
    constraints.emplace_back(value.getType().isF32() ? "=f" : "=r");
  llvm::append_range(
      constraints,
      llvm::map_range(inputConstraints, [](StringRef c) { return c.str(); }));
  for (size_t index : llvm::seq(registers.size()))
    constraints.push_back(std::to_string(index));
  llvm::append_range(operands, registers);
  registers = inlinePTX(b, text, llvm::join(constraints, ","), operands,
                        ValueRange(registers).getTypes(), /*hasEffects=*/true);

  ArrayRef<Value> rest = registers;
  return llvm::map_to_vector(fragments, [&](Value fragment) -> Value {
    auto type = cast<VectorType>(fragment.getType());
    ArrayRef<Value> own =
        rest.take_front(type.getNumElements() * getElementBytes(type) / 4);
    rest = rest.drop_front(own.size());
    if (type.getElementType().isF32())
      return vector::FromElementsOp::create(b, type, own);
    return b.concatenate(llvm::map_to_vector(own, [&](Value word) {
      return b.reinterpret(word, type.getElementType());
    }));
  });
}

static LogicalResult lowerFenceFragments(FenceFragmentsOp op,
                                         PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(
      op, updateInPlace(b, "wgmma.fence.sync.aligned;", op.getFragments()));
  return success();
}

static LogicalResult lowerAwaitMultiplies(AwaitMultipliesOp op,
                                          PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  if (op.getFragments().empty())
    NVVM::WgmmaGroupSyncAlignedOp::create(b);
  rewriter.replaceOp(op, updateInPlace(b,
                                       "wgmma.wait_group.sync.aligned " +
                                           Twine(op.getPending()) + ";",
                                       op.getFragments()));
  return success();
}

/// The matrix descriptor of the vectors, without a swizzle. It counts 16 bytes.
static Value getDescriptor(BitBuilder &b, StartMultiplyOp op) {
  constexpr uint64_t unit = 16, addressBits = 0x3FFFF,
                     blockBytes = PrepareVectorsOp::tileVectors * 16,
                     tileBytes = PrepareVectorsOp::tileVectors *
                                 PrepareVectorsOp::tileK * 2;
  SmallVector<Value> origin(3, b.integer(b.getIndexType(), 0));
  Value address = LLVM::PtrToIntOp::create(
      b, b.getI32Type(), getAddress(b, op.getLoc(), op.getStage(), origin));
  // All of a step's instructions share the first sum.
  Value first =
      b.bitOr(arith::ExtUIOp::create(
                  b, b.getI64Type(),
                  b.with<arith::DivUIOp>(b.bitAnd(address, addressBits), unit)),
              blockBytes / unit << 16 | tileBytes / unit << 32);
  return b.with<arith::AddIOp>(first, op.getOffset() * 2 / unit);
}

/// NVVM's op takes both operands in shared memory.
static LogicalResult lowerStartMultiply(StartMultiplyOp op,
                                        PatternRewriter &rewriter) {
  BitBuilder b(op.getLoc(), rewriter);
  int64_t sums = op.getType().getNumElements();
  auto list = [](int64_t first, int64_t count) {
    return llvm::join(llvm::map_range(llvm::seq(first, first + count),
                                      [](int64_t index) {
                                        return "$" + std::to_string(index);
                                      }),
                      ", ");
  };
  SmallVector<Value> inputs = toRegisters(b, op.getMatrix());
  inputs.push_back(getDescriptor(b, op));
  // The last four add to the sums, negate neither input, and take K-major
  // vectors.
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}, {{{3}}, "
      "${4}, 1, 1, 1, 0;",
      2 * sums,
      op.getMatrix().getType().getElementType().isF16() ? "f16" : "bf16",
      list(0, sums), list(sums, 4), sums + 4);
  rewriter.replaceOp(op, updateInPlace(b, text, op.getSums(), inputs,
                                       {"r", "r", "r", "r", "l"}));
  return success();
}

void fp4::populateWarpgroupPatterns(RewritePatternSet &patterns) {
  patterns.add(lowerInitStages)
      .add(lowerFenceStores)
      .add(lowerStoreToStage)
      .add(lowerAcquireStage)
      .add(lowerReleaseStage)
      .add(lowerCopyToStage)
      .add(lowerFenceFragments)
      .add(lowerAwaitMultiplies)
      .add(lowerStartMultiply);
}
