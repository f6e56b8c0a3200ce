//===- SpecializeStrides.cpp - Kernels for good strides -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LaneEpilogue.h"
#include "OperandReads.h"
#include "Passes.h"
#include "Target/Chip.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_SPECIALIZESTRIDESPASS
#include "Transforms/Lanes/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// Zero exactly when `bytes` divides the address of each row of `buffer`, and
/// the length of the rows of `maybeRows`.
static Value getMisalignment(ImplicitLocOpBuilder &b, Buffer buffer,
                             Buffer maybeRows, int64_t bytes) {
  auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
  Value elements = metadata.getOffset();
  if (maybeRows)
    elements =
        arith::OrIOp::create(b, elements,
                             b.createOrFold<memref::DimOp>(
                                 maybeRows, maybeRows.getType().getRank() - 1));
  for (auto [dim, stride] : llvm::enumerate(metadata.getStrides().drop_back()))
    if (buffer.getType().getDimSize(dim) != 1)
      elements = arith::OrIOp::create(b, elements, stride);
  Value bits = arith::MulIOp::create(
      b, elements,
      arith::ConstantIndexOp::create(b, getElementBytes(buffer.getType())));
  // A constant is aligned, and only its kernels have its address.
  Value root = buffer;
  while (isa_and_nonnull<ViewLikeOpInterface>(root.getDefiningOp()))
    root = root.getDefiningOp()->getOperand(0);
  if (!root.getDefiningOp<memref::GetGlobalOp>())
    bits = arith::OrIOp::create(
        b, bits, memref::ExtractAlignedPointerAsIndexOp::create(b, buffer));
  return arith::AndIOp::create(b, bits,
                               arith::ConstantIndexOp::create(b, bytes - 1));
}

/// Gives a copy that needs more registers for its addresses at most `prefetch`
/// steps in flight, and half the resident threads.
static void relax(KernelOp kernel, int64_t prefetch) {
  if (!kernel.getSchedule())
    return;
  Schedule schedule(kernel.getScheduleAttr());
  schedule.prefetch = std::min(prefetch, schedule.prefetch);
  schedule.prefetchToShared &= schedule.prefetch > 0;
  schedule.resident = (schedule.resident + 1) / 2;
  kernel.setScheduleAttr(schedule.toAttribute());
}

/// Moves the `kernels` of a launch under the condition that all `faults` are
/// zero. Otherwise copies run, relaxed to `prefetch`.
static void branch(ArrayRef<KernelOp> kernels, ArrayRef<Value> faults,
                   int64_t prefetch) {
  KernelOp first = kernels.front();
  ImplicitLocOpBuilder b(first.getLoc(), first);
  Value zero = arith::ConstantIndexOp::create(b, 0), any = zero;
  for (Value fault : faults)
    any = b.createOrFold<arith::OrIOp>(any, fault);
  auto choice = scf::IfOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, any, zero),
      /*withElseRegion=*/true);
  b.setInsertionPoint(choice.elseYield());
  for (KernelOp kernel : kernels) {
    relax(cast<KernelOp>(b.clone(*kernel)), prefetch);
    kernel->moveBefore(choice.thenYield());
  }
}

static void assumeAlignedRows(ArrayRef<KernelOp> kernels,
                              ArrayRef<OperandRead> operands,
                              const Chip &chip) {
  KernelOp first = kernels.front();
  ImplicitLocOpBuilder b(first.getLoc(), first);
  SmallVector<std::pair<OpOperand *, int64_t>> promises;
  SmallVector<Value> faults;
  for (OperandRead operand : operands) {
    LoadPlan plan = operand.planLoads(chip);
    if (plan.bytes == getElementBytes(operand.buffer.getType()))
      continue;
    promises.emplace_back(&operand.read.getBaseMutable(), plan.bytes);
    faults.push_back(getMisalignment(
        b, operand.getStorage(),
        plan.kind == LoadPlan::Square ? Buffer() : skipGrouping(operand.buffer),
        plan.bytes));
  }
  for (KernelOp kernel : kernels)
    for (auto [output, bytes] : planWideStores(kernel)) {
      Buffer buffer = skipGrouping(getKernelBuffer(output->get(), kernel));
      promises.emplace_back(output, bytes);
      faults.push_back(getMisalignment(b, buffer, buffer, bytes));
    }
  if (faults.empty())
    return;
  // Narrow loads are many, and would need too many registers in flight.
  branch(kernels, faults, /*prefetch=*/0);
  for (auto [view, bytes] : promises) {
    b.setInsertionPoint(view->getOwner());
    view->set(AssumeAlignedOp::create(b, view->get(), bytes));
  }
}

/// The row stride of `buffer` if it is, or takes every n-th row of, a matrix
/// whose rows are adjacent.
static int64_t getDenseStride(Buffer buffer) {
  auto view = buffer.getDefiningOp<memref::SubViewOp>();
  int64_t step = view ? view.getStaticStrides().end()[-2] : 1;
  return buffer.getType().getShape().back() * std::max<int64_t>(step, 1);
}

/// Makes `kernel` see `buffer` with that stride.
static void setRowStride(KernelOp kernel, Buffer buffer) {
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
  SmallVector<OpFoldResult> strides = metadata.getConstifiedMixedStrides();
  strides.end()[-2] = b.getIndexAttr(getDenseStride(buffer));
  Value dense = memref::ReinterpretCastOp::create(
      b, metadata.getBaseBuffer(), metadata.getConstifiedMixedOffset(),
      metadata.getConstifiedMixedSizes(), strides);
  b.setInsertionPointToStart(&kernel.getWorkgroups()->getRegion(0).front());
  buffer.replaceUsesWithIf(
      memref::CastOp::create(b, buffer.getType(), dense),
      [&](OpOperand &use) { return kernel->isAncestor(use.getOwner()); });
}

/// With a dynamic stride, each row in flight needs a pointer of its own.
static void assumeAdjacentRows(ArrayRef<KernelOp> kernels,
                               ArrayRef<OperandRead> operands,
                               const Chip &chip) {
  KernelOp first = kernels.front();
  ImplicitLocOpBuilder b(first.getLoc(), first);
  SetVector<std::pair<KernelOp, Buffer>> buffers;
  SmallVector<Value> faults;
  for (OperandRead operand : operands) {
    Buffer buffer = operand.buffer;
    MemRefType type = buffer.getType();
    auto kernel = operand.read->getParentOfType<KernelOp>();
    // A kernel for many vectors needs no such copy, unless its loads do. Its
    // rings take few registers for pointers, compared with its sums.
    if (!kernel.getSchedule() || (kernel.getSchedule()->getShareVectors() &&
                                  !chip.has(Chip::LoadToSharedNeedsStrides)))
      continue;
    // A lane that copies vectors into shared memory takes several of them, so
    // their stride matters too.
    bool takesRows = operand.isMatrix ||
                     (operand.sharers && !operand.read.isBroadcastDim(0) &&
                      type.getShape().end()[-2] != 1);
    if (!takesRows || operand.getSwizzle() || type.getRank() < 2 ||
        ShapedType::isDynamic(type.getShape().back()) ||
        ShapedType::isStatic(type.getStridesAndOffset().first.end()[-2]) ||
        !buffers.insert({kernel, buffer}))
      continue;
    auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
    faults.push_back(arith::XOrIOp::create(
        b, metadata.getStrides().drop_back().back(),
        arith::ConstantIndexOp::create(b, getDenseStride(buffer))));
  }
  if (faults.empty())
    return;
  branch(kernels, faults, /*prefetch=*/1);
  for (auto [kernel, buffer] : buffers)
    setRowStride(kernel, buffer);
}

static LogicalResult specialize(ArrayRef<KernelOp> kernels, const Chip &chip) {
  SmallVector<OperandRead> operands;
  for (KernelOp kernel : kernels) {
    if (kernel != kernels.front() && !isa<KernelOp>(kernel->getPrevNode()))
      return kernel.emitOpError("expected to follow the kernel that it joins, "
                                "found other ops between");
    if (!requireWorkgroups(kernel))
      return failure();
    FailureOr<SmallVector<OperandRead>> reads = collectReads(kernel);
    if (failed(reads))
      return failure();
    for (const OperandRead &operand : *reads)
      if (!operand.getImage() && !kernel.getRegion().isAncestor(
                                     Value(operand.buffer).getParentRegion()))
        operands.push_back(operand);
  }
  assumeAlignedRows(kernels, operands, chip);
  assumeAdjacentRows(kernels, operands, chip);
  return success();
}

namespace {
struct SpecializeStridesPass
    : fp4::impl::SpecializeStridesPassBase<SpecializeStridesPass> {
  void runOnOperation() override {
    for (KernelOp kernel : collectOps<KernelOp>(getOperation())) {
      SmallVector<KernelOp> kernels = getJoinedKernels(kernel);
      const Chip *chip = findChipOf(kernel);
      if (!chip ||
          (kernel == kernels.front() && chip->limits.needsAlignedLoads &&
           failed(specialize(kernels, *chip))))
        return signalPassFailure();
    }
  }
};
} // namespace
