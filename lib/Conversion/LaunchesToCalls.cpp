//===- LaunchesToCalls.cpp - Launches that upstream can go on from --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "Target/Chip.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_LAUNCHESTOCALLSPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// `value` as a kernel takes it. A memref is its bare pointer.
static Value toArgument(ImplicitLocOpBuilder &b, Value value) {
  bool isBuffer = isa<MemRefType>(value.getType());
  if (isBuffer)
    value = memref::ExtractAlignedPointerAsIndexOp::create(b, value);
  if (value.getType().isIndex())
    value = b.createOrFold<arith::IndexCastOp>(b.getI64Type(), value);
  if (isBuffer)
    return LLVM::IntToPtrOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                    value);
  // LLVM has no type for a scale.
  if (!LLVM::isCompatibleType(value.getType()))
    return arith::BitcastOp::create(b, b.getI8Type(), value);
  return value;
}

static void callForEachWorkgroup(gpu::LaunchFuncOp launch,
                                 LLVM::LLVMFuncOp kernel) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  SmallVector<Value> arguments;
  for (Value operand : launch.getKernelOperands())
    arguments.push_back(toArgument(b, operand));
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value one = arith::ConstantIndexOp::create(b, 1);
  auto loop = scf::ParallelOp::create(b, zero, launch.getGridSizeX(), one);
  b.setInsertionPointToStart(loop.getBody());
  arguments.push_back(toArgument(b, loop.getInductionVars().front()));
  LLVM::CallOp::create(b, kernel, arguments);
  launch.erase();
}

static void callThroughStub(gpu::LaunchFuncOp launch, SymbolTable &symbols) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  SmallVector<Value> arguments;
  for (Value operand : launch->getOperands())
    arguments.push_back(toArgument(b, operand));
  OpBuilder inside(launch.getContext());
  auto stub = LLVM::LLVMFuncOp::create(
      inside, launch.getLoc(),
      (launch.getKernelName().strref() + "_launch").str(),
      LLVM::LLVMFunctionType::get(
          b.getType<LLVM::LLVMVoidType>(),
          llvm::to_vector(ValueRange(arguments).getTypes())),
      LLVM::Linkage::Internal);
  symbols.insert(stub);
  LLVM::CallOp::create(b, stub, arguments);

  Block *body = stub.addEntryBlock(inside);
  inside.setInsertionPointToStart(body);
  launch->moveBefore(
      LLVM::ReturnOp::create(inside, launch.getLoc(), ValueRange()));
  launch->setOperands(body->getArguments());
}

/// Moves the kernels and their constants into the module, as private symbols.
static LogicalResult dissolve(gpu::GPUModuleOp kernels, SymbolTable &symbols) {
  SymbolTable own(kernels);
  for (Operation &op : kernels.getOps())
    if (symbols.lookup(SymbolTable::getSymbolName(&op)) &&
        failed(own.renameToUnique(&op, &symbols)))
      return op.emitOpError("expected a name that can be made unique");
  for (Operation &op : llvm::make_early_inc_range(kernels.getOps())) {
    op.removeAttr(gpu::GPUDialect::getKernelFuncAttrName());
    if (auto kernel = dyn_cast<LLVM::LLVMFuncOp>(op);
        kernel && !kernel.isExternal())
      kernel.setLinkage(LLVM::Linkage::Internal);
    op.remove();
    symbols.insert(&op);
  }
  return success();
}

namespace {
struct LaunchesToCallsPass
    : fp4::impl::LaunchesToCallsPassBase<LaunchesToCallsPass> {
  void runOnOperation() override {
    for (auto kernels :
         llvm::to_vector(getOperation().getOps<gpu::GPUModuleOp>()))
      if (isOwned(kernels) && failed(convert(kernels)))
        return signalPassFailure();
  }

  LogicalResult convert(gpu::GPUModuleOp kernels) {
    const Chip *chip = findChipOf(kernels);
    if (!chip)
      return failure();
    if (!kernels.getOps<gpu::GPUFuncOp>().empty())
      return kernels.emitOpError(
          "expected kernels in the LLVM dialect; run --fp4-pipeline first");
    SmallVector<gpu::LaunchFuncOp> launches;
    getOperation().walk([&](gpu::LaunchFuncOp launch) {
      if (launch.getKernelModuleName() == kernels.getName() &&
          launch->getParentOfType<ModuleOp>() == getOperation())
        launches.push_back(launch);
    });
    if (llvm::any_of(launches, [](gpu::LaunchFuncOp launch) {
          return launch.getAsyncToken() ||
                 !launch.getAsyncDependencies().empty();
        }))
      return kernels.emitOpError(
          "expected launches without tokens; run --gpu-async-region later");

    SymbolTable symbols(getOperation());
    if (!chip->isHost()) {
      for (gpu::LaunchFuncOp launch : launches)
        callThroughStub(launch, symbols);
      return success();
    }
    // The kernels may be renamed as they move.
    auto callees = llvm::map_to_vector(launches, [&](gpu::LaunchFuncOp launch) {
      return kernels.lookupSymbol<LLVM::LLVMFuncOp>(launch.getKernelName());
    });
    if (failed(dissolve(kernels, symbols)))
      return failure();
    for (auto [launch, kernel] : llvm::zip_equal(launches, callees))
      callForEachWorkgroup(launch, kernel);
    symbols.erase(kernels);
    return success();
  }
};
} // namespace
