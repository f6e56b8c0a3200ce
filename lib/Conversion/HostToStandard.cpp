//===- HostToStandard.cpp - Launching code for a host to lower ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "Target/Chip.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CONVERTHOSTTOSTANDARDPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static void replaceByAssert(Operation *op, Value expected, Value found,
                            const Twine &what) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  cf::AssertOp::create(
      b,
      b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, expected, found),
      b.getStringAttr("fp4: a wrong value for " + what));
  op->erase();
}

/// Keeps upstream's deallocation from freeing the same memory again.
static void markManual(Operation *allocation, Operation *release) {
  for (Operation *op : {allocation, release})
    op->setAttr(bufferization::BufferizationDialect::kManualDeallocation,
                UnitAttr::get(op->getContext()));
}

static void lowerAlloc(memref::AllocOp op, const Chip &chip) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto end = OpBuilder::atBlockTerminator(op->getBlock());
  if (chip.isHost())
    return markManual(op, memref::DeallocOp::create(end, op.getLoc(), op));
  Value memory = gpu::AllocOp::create(b, op.getType(), /*asyncToken=*/Type(),
                                      /*asyncDependencies=*/ValueRange(),
                                      op.getDynamicSizes(), ValueRange())
                     .getMemref();
  markManual(memory.getDefiningOp(),
             gpu::DeallocOp::create(end, op.getLoc(), /*asyncToken=*/Type(),
                                    ValueRange(), memory));
  op.replaceAllUsesWith(memory);
  op.erase();
}

/// Drivers refuse an empty grid.
static void skipIfEmpty(gpu::LaunchFuncOp op) {
  if (matchPattern(op.getGridSizeX(), m_NonZero()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value hasWork =
      arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, op.getGridSizeX(),
                            arith::ConstantIndexOp::create(b, 0));
  op->moveBefore(
      scf::IfOp::create(b, hasWork, /*withElseRegion=*/false).thenYield());
}

static LogicalResult lower(func::FuncOp function) {
  const Chip *chip = findChipOf(function);
  if (!chip)
    return failure();
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops) {
    auto size = dyn_cast<ResultSizeOp>(op);
    if (isa<memref::LoadOp>(op) && !chip->isHost())
      return op->emitOpError("cannot be placed: expected sizes that the host "
                             "knows, found one read from a tensor");
    if (size &&
        (size.getArgument() >= function.getNumArguments() ||
         !isa<MemRefType>(function.getArgumentTypes()[size.getArgument()])))
      return op->emitOpError("expected the number of a buffer, found ")
             << size.getArgument();
    TypeSwitch<Operation *>(op)
        .Case([](CheckSizeOp check) {
          replaceByAssert(check, check.getExpected(), check.getFound(),
                          check.getWhat());
        })
        .Case([&](ResultSizeOp) {
          OpBuilder b(op);
          replaceByAssert(
              op, size.getSize(),
              memref::DimOp::create(b, op->getLoc(),
                                    function.getArgument(size.getArgument()),
                                    size.getDimAttr().getInt()),
              llvm::formatv("dimension {0} of buffer {1}", size.getDim(),
                            size.getArgument()));
        })
        .Case([&](memref::AllocOp alloc) { lowerAlloc(alloc, *chip); })
        .Case([](gpu::LaunchFuncOp launch) { skipIfEmpty(launch); });
  }
  return success();
}

/// Gives upstream's serialization the options of our own back end.
static void attachTarget(gpu::GPUModuleOp kernels, const Chip &chip) {
  MLIRContext *context = kernels.getContext();
  constexpr int level = 3;
  Attribute target;
  if (chip.backend == Backend::CUDA)
    target = NVVM::NVVMTargetAttr::get(
        context, level, "nvptx64-nvidia-cuda", chip.name,
        chip.has(Chip::ConvertE2M1) ? "" : "+ptx81");
  else if (chip.backend == Backend::HIP)
    target = ROCDL::ROCDLTargetAttr::get(
        context, level, "amdgcn-amd-amdhsa", chip.name, /*features=*/"",
        /*abiVersion=*/"500",
        chip.getSubgroupSize() == 64
            ? nullptr
            : DictionaryAttr::get(
                  context,
                  NamedAttribute("no_wave64", UnitAttr::get(context))));
  if (!target)
    return;
  kernels.setTargetsAttr(ArrayAttr::get(context, target));
  // LLVM's default layout aligns i64 to 4 bytes, which splits a GPU's accesses.
  kernels->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                   StringAttr::get(context, "e-i64:64"));
}

namespace {
struct ConvertHostToStandardPass
    : fp4::impl::ConvertHostToStandardPassBase<ConvertHostToStandardPass> {
  using Base::Base;

  void runOnOperation() override {
    StringRef called = FP4Dialect::CalledAttrHelper::getNameStr();
    bool hostLaunches = false;
    for (Operation &op : getOperation().getOps()) {
      if (!isa<func::FuncOp, memref::GlobalOp>(op) || !isOwned(&op) ||
          !(entries || op.hasAttr(called)))
        continue;
      if (auto function = dyn_cast<func::FuncOp>(op);
          function && failed(lower(function)))
        return signalPassFailure();
      // It is the host's now.
      op.removeAttr(FP4Dialect::OwnedAttrHelper::getNameStr());
      op.removeAttr(called);
      op.walk([](gpu::LaunchFuncOp launch) {
        launch->removeAttr(FP4Dialect::LaunchAttrHelper::getNameStr());
      });
      hostLaunches = true;
    }
    for (auto kernels : getOperation().getOps<gpu::GPUModuleOp>())
      if (hostLaunches && isOwned(kernels))
        if (const Chip *chip = findChipOf(kernels))
          attachTarget(kernels, *chip);
  }
};
} // namespace
