//===- LoadsToROCDL.cpp - Loads and waits on AMD --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoadsToROCDL.h"

#include "Common.h"
#include "Support/ElementBytes.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fp4;

static Value i32(BitBuilder &b, uint64_t value) {
  return b.integer(b.getI32Type(), value);
}

namespace {
struct BufferAccess {
  Value descriptor, offset;
};
} // namespace

static constexpr int64_t bufferLimit = int64_t{1} << 31;
/// A scheduling barrier that only vector, scalar and LDS instructions may pass:
/// no load, and no MFMA.
static constexpr uint32_t keepsLoadsInOrder = 0x386;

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
  if (op.getStreaming())
    ROCDL::SchedBarrier::create(b, keepsLoadsInOrder);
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

/// The alias scope of all loads into shared memory.
static ArrayAttr getAsynchronousScope(MLIRContext *context) {
  Builder b(context);
  auto domain = LLVM::AliasScopeDomainAttr::get(
      context, b.getStringAttr("fp4.waits"), nullptr);
  return b.getArrayAttr({LLVM::AliasScopeAttr::get(
      context, b.getStringAttr("fp4.load_to_shared"), domain, nullptr)});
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
      getCachePolicy(b, op), getAsynchronousScope(b.getContext()), nullptr,
      nullptr);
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

/// LLVM's scheduler would move a step's arithmetic above the loads for later
/// steps, to save registers, and so leave fewer of them in flight.
static void keepLoadsAhead(Block *block) {
  Operation *last = nullptr;
  bool streams = false;
  for (Operation &op : *block) {
    if (auto load = dyn_cast<LoadOp>(op); load && getSpan(load)) {
      last = load;
      streams |= load.getStreaming();
    } else if (isa<arith::ExtFOp, arith::ScalingExtFOp, arith::MulFOp,
                   DotBytesOp, MultiplyTilesOp>(op) ||
               op.getNumRegions() != 0 || !op.getNextNode()) {
      if (std::exchange(streams, false)) {
        OpBuilder b(last->getNextNode());
        ROCDL::SchedBarrier::create(b, last->getLoc(), 0);
      }
    }
  }
}

/// LLVM sign-extends a vector of one byte before it enters the next iteration,
/// and so waits for a scale that was only just asked for. It leaves a scalar
/// alone.
static void carryBytesAsScalars(scf::ForOp loop) {
  IRRewriter rewriter(loop);
  Type byte = rewriter.getI8Type();
  auto convert = [](OpBuilder &b, Location loc, Type type,
                    Value value) -> Value {
    if (isa<VectorType>(type))
      return vector::BroadcastOp::create(b, loc, type, value);
    return vector::ExtractOp::create(b, loc, value, 0);
  };
  for (unsigned index : llvm::seq(loop.getNumResults())) {
    OpOperand &initial = loop.getInitArgsMutable()[index];
    if (initial.get().getType() != VectorType::get(1, byte))
      continue;
    rewriter.setInsertionPoint(loop);
    SmallVector<Value> results = scf::replaceAndCastForOpIterArg(
        rewriter, loop, initial,
        convert(rewriter, loop.getLoc(), byte, initial.get()), convert);
    Value scalar = results[index].getDefiningOp()->getOperand(0);
    auto next = scalar.getDefiningOp<scf::ForOp>();
    rewriter.replaceOp(std::exchange(loop, next), results);
  }
}

/// Loads end in order. Those into registers are needed sooner, so they start
/// first, and a wait for them leaves the others in flight.
static void loadRegistersFirst(Block *block) {
  Operation *last = nullptr;
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block))) {
    if (auto load = dyn_cast<LoadOp>(op); load && getSpan(load)) {
      last = last ? last : load;
    } else if (!isa<LoadToSharedOp>(op)) {
      last = isPure(&op) ? last : nullptr;
    } else if (last) {
      if (isa<LoadOp>(last)) {
        OpBuilder b(last->getNextNode());
        last = ROCDL::SchedBarrier::create(b, op.getLoc(), keepsLoadsInOrder);
      }
      op.moveAfter(last);
    }
  }
}

/// A wait before the first step is only there to end a group of loads. This
/// chip has no groups, and would wait for the loads into registers.
static void eraseFirstWaits(gpu::GPUFuncOp kernel) {
  uint64_t groups = 0;
  for (Operation &op : llvm::make_early_inc_range(kernel.front())) {
    auto wait = dyn_cast<AwaitLoadsOp>(op);
    if (wait && ++groups <= wait.getPending())
      wait.erase();
    else if (op.walk([](AwaitLoadsOp) {
                 return WalkResult::interrupt();
               }).wasInterrupted())
      return;
  }
}

/// LLVM would wait for all loads into shared memory before each read of it, and
/// before each barrier. `fp4.await_loads` has waited for those that matter.
static void leaveWaitsToKernel(gpu::GPUFuncOp kernel) {
  bool hasAny = false;
  kernel.walk([&](LoadToSharedOp load) { hasAny |= isAsynchronous(load); });
  if (!hasAny)
    return;
  kernel.walk([&](LoadOp op) {
    if (!op.getBuffer().getType().getMemorySpace() || op.getCondition())
      return;
    IRRewriter b(op);
    Value address = getAddress(b, op.getLoc(), op.getBuffer(), op.getIndices());
    b.replaceOpWithNewOp<LLVM::LoadOp>(op, op.getType(), address,
                                       op.getAlignment())
        .setNoaliasScopesAttr(getAsynchronousScope(b.getContext()));
  });
  // Threads of such a kernel pass data to each other in shared memory alone.
  kernel.walk([](Operation *op) {
    if (!isa<gpu::BarrierOp, SyncSubgroupOp>(op))
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    LLVM::FenceOp::create(b, LLVM::AtomicOrdering::release, "wavefront");
    constexpr uint32_t forSharedMemory = 0xC07F;
    ROCDL::SWaitcntOp::create(b, forSharedMemory);
    if (isa<SyncSubgroupOp>(op))
      return;
    ROCDL::SBarrierOp::create(b);
    LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acquire, "wavefront");
    op->erase();
  });
}

void fp4::prepareLoadsForROCDL(gpu::GPUFuncOp kernel, const Chip &chip) {
  kernel.walk(carryBytesAsScalars);
  kernel.walk(loadRegistersFirst);
  kernel.walk(keepLoadsAhead);
  if (!chip.has(Chip::LoadToShared))
    return;
  discountSynchronousLoads(kernel);
  eraseFirstWaits(kernel);
  leaveWaitsToKernel(kernel);
}

void fp4::populateROCDLLoadPatterns(RewritePatternSet &patterns,
                                    const Chip &chip) {
  patterns.add(lowerLoad).add(lowerSyncSubgroup);
  if (chip.has(Chip::LoadToShared))
    patterns.add(lowerLoadToShared).add(lowerAwaitLoads);
}
