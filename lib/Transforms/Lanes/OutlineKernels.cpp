//===- OutlineKernels.cpp - Launches as gpu functions ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "JoinLaunches.h"
#include "Passes.h"
#include "Target/Chip.h"
#include "Transforms/Utils/Accesses.h"
#include "Transforms/Utils/SharedMemory.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_OUTLINEKERNELSPASS
#include "Transforms/Lanes/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

namespace {
/// Rebuilds inside a launch the values that the host cannot pass as they are.
class Capturer {
public:
  explicit Capturer(gpu::LaunchOp launch)
      : launch(launch), host(launch), kernel(launch.getBody()) {
    // The kernel before may write what these values are loaded from.
    if (auto waits = launch.getOps<AwaitInputsOp>(); !waits.empty())
      wait = *waits.begin();
  }

  void run() {
    SmallVector<OpOperand *> uses;
    visitUsedValuesDefinedAbove(launch.getBody(), launch.getBody(),
                                [&](OpOperand *use) { uses.push_back(use); });
    for (OpOperand *use : uses)
      use->set(capture(use->get()));
  }

private:
  /// Whether `value` comes from floats, or from memory that only the device can
  /// address.
  bool needsDevice(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || isa<memref::DimOp, memref::AllocOp>(op))
      return false;
    if (auto known = deviceValues.find(value); known != deviceValues.end())
      return known->second;
    bool result =
        isa<memref::LoadOp, memref::GetGlobalOp>(op) ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return isa<FloatType>(operand.getType()) || needsDevice(operand);
        });
    return deviceValues[value] = result;
  }

  Value capture(Value value) {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    Operation *op = value.getDefiningOp();
    // The host computes sizes; floats are left to the target's own lowering.
    if (op && (op->hasTrait<OpTrait::ConstantLike>() ||
               isa<FloatType>(value.getType()) || needsDevice(value))) {
      for (Value operand : op->getOperands())
        capture(operand);
      bool isLate =
          wait && (isa<memref::LoadOp>(op) ||
                   llvm::any_of(op->getOperands(), [&](Value operand) {
                     return late.contains(operand);
                   }));
      if (!isLate) {
        kernel.clone(*op, mapping);
      } else {
        OpBuilder after(wait->getNextNode());
        wait = after.clone(*op, mapping);
        late.insert_range(op->getResults());
      }
    } else if (auto type = dyn_cast<MemRefType>(value.getType())) {
      mapping.map(value, decompose(value, type));
    } else {
      mapping.map(value, value);
    }
    return mapping.lookup(value);
  }

  /// `buffer`, rebuilt from its pointer and whatever its type leaves open.
  Value decompose(Value buffer, MemRefType type) {
    Location loc = buffer.getLoc();
    auto metadata = memref::ExtractStridedMetadataOp::create(host, loc, buffer);
    auto mix = [&](ArrayRef<int64_t> statics, ValueRange values) {
      SmallVector<OpFoldResult> mixed;
      for (auto [known, value] : llvm::zip_equal(statics, values))
        mixed.push_back(ShapedType::isStatic(known)
                            ? OpFoldResult(host.getIndexAttr(known))
                            : OpFoldResult(value));
      return mixed;
    };
    auto [strides, offset] = type.getStridesAndOffset();
    return memref::ReinterpretCastOp::create(
        kernel, loc, type, metadata.getBaseBuffer(),
        mix(offset, metadata.getOffset()).front(),
        mix(type.getShape(), metadata.getSizes()),
        mix(strides, metadata.getStrides()));
  }

  gpu::LaunchOp launch;
  OpBuilder host, kernel;
  IRMapping mapping;
  DenseMap<Value, bool> deviceValues;
  /// The `fp4.await_inputs`, or the last op that had to follow it; or null.
  Operation *wait = nullptr;
  DenseSet<Value> late;
};
} // namespace

/// A name that PTX and ELF both take.
static std::string getKernelName(func::FuncOp function) {
  std::string name = "fp4_" + function.getName().str();
  std::replace_if(
      name.begin(), name.end(), [](char c) { return !llvm::isAlnum(c); }, '_');
  return name;
}

/// Makes the arrays in shared memory views of one that the launch provides, if
/// the kernel cannot declare that much.
static void shareDynamically(gpu::LaunchOp launch) {
  const Chip *chip = findChipOf(launch);
  SmallVector<BlockArgument> arrays(launch.getWorkgroupAttributions());
  int64_t bytes = llvm::sum_of(llvm::map_range(arrays, getSharedBytes));
  if (!chip || bytes <= chip->getMaxStaticSharedBytes())
    return;

  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  launch.getDynamicSharedMemorySizeMutable().assign(
      arith::ConstantIntOp::create(b, bytes, 32));
  Block &body = launch.getBody().front();
  b.setInsertionPointToStart(&body);
  Value whole = gpu::DynamicSharedMemoryOp::create(
      b,
      MemRefType::get(ShapedType::kDynamic, b.getI8Type(), AffineMap(),
                      cast<MemRefType>(arrays[0].getType()).getMemorySpace()));
  int64_t offset = 0;
  for (BlockArgument array : arrays) {
    array.replaceAllUsesWith(memref::ViewOp::create(
        b, array.getType(), whole, arith::ConstantIndexOp::create(b, offset),
        ValueRange()));
    offset += getSharedBytes(array);
  }
  body.eraseArguments(arrays[0].getArgNumber(), arrays.size());
  launch->removeAttr(gpu::LaunchOp::getNumWorkgroupAttributionsAttrName());
}

/// Whether `launch` is joined to `others`. A kernel between them that has
/// folded away leaves its mark on the next one, so this checks again.
static bool joins(gpu::LaunchOp launch, ArrayRef<gpu::LaunchOp> others) {
  auto kernel = dyn_cast<KernelOp>(launch->getParentOp());
  if (!kernel || !kernel.getJoined())
    return false;
  gpu::LaunchOp first = others.front();
  Operation *next = first->getParentOp();
  if (!isa<KernelOp>(next) || next->getBlock() != kernel->getBlock() ||
      !isEqualConstantIntOrValue(first.getBlockSizeX(), launch.getBlockSizeX()))
    return false;
  Footprint own(kernel);
  for (; next != kernel; next = next->getNextNode())
    if (isa<KernelOp>(next) ? own.conflictsWith(Footprint(next))
                            : !isMemoryEffectFree(next))
      return false;
  return true;
}

static void outline(ArrayRef<gpu::LaunchOp> launches, SymbolTable &hostSymbols,
                    SymbolTable &kernelSymbols) {
  int64_t resident = 0;
  bool isOverlapped = true;
  for (gpu::LaunchOp launch : launches) {
    isOverlapped &= !launch.getOps<AwaitInputsOp>().empty();
    if (auto wrapper = dyn_cast<KernelOp>(launch->getParentOp())) {
      if (ScheduleAttr schedule = wrapper.getScheduleAttr())
        resident = schedule.getResident();
      IRRewriter b(wrapper);
      b.eraseOp(wrapper.getBody()->getTerminator());
      b.inlineBlockBefore(wrapper.getBody(), wrapper);
      b.eraseOp(wrapper);
    }
    Capturer(launch).run();
  }
  gpu::LaunchOp launch = joinLaunches(launches);
  auto facts = LaunchAttr::get(launch.getContext(), resident, isOverlapped);
  shareDynamically(launch);
  SmallVector<Value> operands;
  gpu::GPUFuncOp kernel = outlineKernelFunc(
      launch, getKernelName(launch->getParentOfType<func::FuncOp>()), operands);
  kernelSymbols.insert(kernel);
  StringRef factsName = FP4Dialect::LaunchAttrHelper::getNameStr();
  kernel->setAttr(factsName, facts);
  // The grid is how many workgroups there are, not a fact about the kernel.
  kernel.removeKnownGridSizeAttr();
  OpBuilder b(launch);
  for (unsigned index : llvm::seq(kernel.getNumWorkgroupAttributions()))
    kernel.setWorkgroupAttributionAttr(index, b.getStringAttr("llvm.align"),
                                       b.getI64IntegerAttr(16));
  kernel.walk([&](memref::GetGlobalOp use) {
    if (!kernelSymbols.lookup(use.getName()))
      kernelSymbols.insert(hostSymbols.lookup(use.getName())->clone());
  });

  auto call = gpu::LaunchFuncOp::create(
      b, launch.getLoc(), kernel, launch.getGridSizeOperandValues(),
      launch.getBlockSizeOperandValues(), launch.getDynamicSharedMemorySize(),
      operands);
  call->setAttr(factsName, facts);
  launch.erase();
}

namespace {
struct OutlineKernelsPass
    : fp4::impl::OutlineKernelsPassBase<OutlineKernelsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<func::FuncOp> functions =
        llvm::filter_to_vector(module.getOps<func::FuncOp>(), isOwned);
    if (functions.empty())
      return;
    OpBuilder b(&getContext());
    SymbolTable hostSymbols(module);
    auto kernels = gpu::GPUModuleOp::create(b, module.getLoc(), "kernels");
    markOwned(kernels);
    hostSymbols.insert(kernels);
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    b.getUnitAttr());

    SymbolTable kernelSymbols(kernels);
    for (func::FuncOp function : functions) {
      markOwned(function);
      SmallVector<SmallVector<gpu::LaunchOp>> groups;
      for (gpu::LaunchOp launch : collectOps<gpu::LaunchOp>(function)) {
        if (groups.empty() || !joins(launch, groups.back()))
          groups.emplace_back();
        groups.back().push_back(launch);
      }
      for (ArrayRef<gpu::LaunchOp> launches : groups)
        outline(launches, hostSymbols, kernelSymbols);
      simplify(function);
    }
    simplify(kernels);
    for (auto global : llvm::to_vector(module.getOps<memref::GlobalOp>()))
      if (isOwned(global) && llvm::all_of(functions, [&](Operation *function) {
            return SymbolTable::symbolKnownUseEmpty(global, function);
          }))
        global.erase();
  }
};
} // namespace
