//===- IssueEarly.cpp - Loads that need not wait --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "IssueEarly.h"

#include "Transforms/Utils/Accesses.h"
#include "Transforms/Utils/SharedMemory.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fp4;

bool fp4::isGlobalLoad(Operation *op) {
  auto load = dyn_cast<LoadOp>(op);
  return load ? !isSharedMemory(load.getBuffer())
              : isa<LoadToSharedOp, LoadToCacheOp, CopyToStageOp>(op);
}

/// As `collectAddress`, for the loads that `mayMove` takes and any `scope`.
static bool collectSlice(Operation *load, SetVector<Operation *> &slice,
                         function_ref<bool(Operation *)> scope,
                         function_ref<bool(Operation *)> mayMove) {
  BackwardSliceOptions options(scope);
  options.inclusive = options.omitBlockArguments = true;
  return succeeded(getBackwardSlice(load, &slice, options)) &&
         llvm::all_of(slice, [&](Operation *op) {
           return (mayMove(op) || isMemoryEffectFree(op)) &&
                  op->getNumRegions() == 0;
         });
}

bool fp4::collectAddress(Operation *load, SetVector<Operation *> &slice) {
  return collectSlice(
      load, slice,
      [&](Operation *op) { return op->getBlock() == load->getBlock(); },
      isGlobalLoad);
}

static bool multiplies(Operation &op) {
  return op
      .walk([](Operation *inner) {
        return WalkResult(
            failure(isa<LaneContractOp, SharedContractOp>(inner)));
      })
      .wasInterrupted();
}

/// Whether `op` is a load that may go before `wait`.
static bool mayOvertake(Operation *op, Operation *wait) {
  // AMD's `s_waitcnt` counts the loads in flight, so those into shared memory
  // must stay in order.
  if (auto load = dyn_cast<LoadToSharedOp>(op))
    return !load.getCoherent() && isa<AwaitInputsOp>(wait);
  auto load = dyn_cast<LoadOp>(op);
  return isGlobalLoad(op) && !isa<CopyToStageOp>(op) &&
         !(load && load.getCoherent());
}

/// Outlining will move a load outside the kernel into it, behind the wait for
/// the kernel before.
static bool usesHostLoad(Operation *op) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return operand.getParentBlock() != op->getBlock() && comesFromLoad(operand);
  });
}

void fp4::issueFirstStepsEarly(gpu::LaunchOp kernel) {
  Operation *firstWait = nullptr;
  for (Operation &op : llvm::make_early_inc_range(kernel.getBody().front())) {
    if (multiplies(op))
      return;
    if (!firstWait && !isMemoryEffectFree(&op) &&
        !isa<LoadOp, LoadToSharedOp, LoadToCacheOp, AwaitLoadsOp,
             SyncSubgroupOp, StartNextKernelOp>(op))
      firstWait = &op;
    SetVector<Operation *> slice;
    if (firstWait && mayOvertake(&op, firstWait) &&
        collectAddress(&op, slice) &&
        !(isa<AwaitInputsOp>(firstWait) && llvm::any_of(slice, usesHostLoad)))
      for (Operation *needed : slice)
        if (firstWait->isBeforeInBlock(needed))
          needed->moveBefore(firstWait);
  }
}

/// A kernel writes global memory only in its epilogue, each element once.
static bool isEpilogueLoad(Operation *op) {
  auto load = dyn_cast<memref::LoadOp>(op);
  return load && !load.getMemRefType().getMemorySpace();
}

void fp4::issueEpilogueEarly(gpu::LaunchOp kernel) {
  Block &body = kernel.getBody().front();
  auto products = llvm::find_if(body, multiplies);
  auto loop = dyn_cast_or_null<scf::ForOp>(body.getTerminator()->getPrevNode());
  if (products == body.end() || !loop || multiplies(*loop) ||
      loop.getNumResults() != 0)
    return;
  auto isLater = [&](Operation *op) {
    Operation *top = body.findAncestorOpInBlock(*op);
    return top && !top->isBeforeInBlock(&*products);
  };

  SetVector<Operation *> slice;
  for (Value bound : {loop.getLowerBound(), loop.getUpperBound()})
    if (Operation *op = bound.getDefiningOp();
        op && !collectSlice(op, slice, isLater, isEpilogueLoad))
      return;
  size_t numBoundOps = slice.size();
  SmallVector<Value> loaded;
  for (Operation &op : *loop.getBody())
    if (SetVector<Operation *> wider = slice;
        isEpilogueLoad(&op) &&
        collectSlice(&op, wider, isLater, isEpilogueLoad)) {
      slice = std::move(wider);
      loaded.push_back(op.getResult(0));
    }
  if (loaded.empty())
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), &*products);
  IRMapping early;
  for (Operation *op : slice.getArrayRef().take_front(numBoundOps))
    b.clone(*op, early);
  Value first = early.lookupOrDefault(loop.getLowerBound());
  early.map(loop.getInductionVar(), first);
  auto guard = scf::IfOp::create(
      b,
      arith::CmpIOp::create(b, arith::CmpIPredicate::slt, first,
                            early.lookupOrDefault(loop.getUpperBound())),
      [&](OpBuilder &b, Location loc) {
        for (Operation *op : slice.getArrayRef().drop_front(numBoundOps))
          b.clone(*op, early);
        scf::YieldOp::create(b, loc,
                             llvm::map_to_vector(loaded, [&](Value value) {
                               return early.lookup(value);
                             }));
      },
      [&](OpBuilder &b, Location loc) {
        scf::YieldOp::create(
            b, loc, llvm::map_to_vector(loaded, [&](Value value) -> Value {
              return arith::ConstantOp::create(b, loc,
                                               b.getZeroAttr(value.getType()));
            }));
      });

  for (auto [late, ready] : llvm::zip_equal(loaded, guard.getResults())) {
    Operation *load = late.getDefiningOp();
    b.setInsertionPoint(load);
    auto choice = scf::IfOp::create(
        b,
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                              loop.getInductionVar(), loop.getLowerBound()),
        [&, ready = ready](OpBuilder &b, Location loc) {
          scf::YieldOp::create(b, loc, ready);
        },
        [&](OpBuilder &b, Location loc) {
          scf::YieldOp::create(b, loc, b.clone(*load)->getResults());
        });
    load->replaceAllUsesWith(choice);
    load->erase();
  }
}
