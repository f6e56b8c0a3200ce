//===- StepLoads.cpp - The loads of a loop's steps ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StepLoads.h"

#include "IssueEarly.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::fp4;

StepLoads::StepLoads(scf::ForOp loop, int64_t depth)
    : b(loop), loop(loop), loc(loop.getLoc()), depth(depth),
      registerLoads(
          llvm::filter_to_vector(loop.getOps<LoadOp>(), isGlobalLoad)) {
  for (LoadToSharedOp load : loop.getOps<LoadToSharedOp>()) {
    rings.insert(load.getSlots());
    ++groupSize;
    padsRings |= load.getCondition() != nullptr;
  }
}

bool StepLoads::analyze() {
  auto isCarried = [&](Value value) {
    return llvm::is_contained(loop.getRegionIterArgs(), value);
  };
  auto hasAllStages = [&](Value memory) {
    return cast<MemRefType>(memory.getType()).getDimSize(0) > depth;
  };
  return loop.getInductionVar().getType().isIndex() &&
         llvm::all_of(rings, hasAllStages) &&
         llvm::all_of(loop.getOps<CopyToStageOp>(),
                      [&](CopyToStageOp copy) {
                        return hasAllStages(copy.getStages());
                      }) &&
         llvm::all_of(*loop.getBody(),
                      [&](Operation &op) {
                        return !isGlobalLoad(&op) || collectAddress(&op, slice);
                      }) &&
         llvm::none_of(slice, [&](Operation *op) {
           return llvm::any_of(op->getOperands(), isCarried);
         });
}

Value StepLoads::constant(int64_t value) {
  return arith::ConstantIndexOp::create(b, loc, value);
}

Value StepLoads::advance(Value iv, int64_t steps) {
  return b.createOrFold<arith::AddIOp>(
      loc, iv,
      b.createOrFold<arith::MulIOp>(loc, loop.getStep(), constant(steps)));
}

Value StepLoads::isInRange(Value iv) {
  return b.createOrFold<arith::CmpIOp>(loc, arith::CmpIPredicate::slt, iv,
                                       loop.getUpperBound());
}

void StepLoads::await(int64_t pending) {
  if (groupSize)
    AwaitLoadsOp::create(b, loc, pending, groupSize);
}

void StepLoads::synchronize() {
  auto barrier = llvm::find_if(*loop.getBody(),
                               llvm::IsaPred<SyncSubgroupOp, gpu::BarrierOp>);
  if (barrier != loop.getBody()->end())
    b.clone(*barrier);
}

Value StepLoads::restrict(Value inRange, Value maybeCondition,
                          const IRMapping &mapping) {
  return maybeCondition
             ? arith::AndIOp::create(b, loc, inRange,
                                     mapping.lookupOrDefault(maybeCondition))
             : inRange;
}

/// The loads are predicated, and not under a branch. After a branch, AMD's
/// `s_waitcnt` could not count them, and would wait for all.
SmallVector<Value> StepLoads::start(unsigned kinds, Value iv, Value stage) {
  Value inRange = isInRange(iv);
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), iv);
  auto cloneInRange = [&](auto original) {
    Value condition = restrict(inRange, original.getCondition(), mapping);
    auto copy = cast<decltype(original)>(b.clone(*original, mapping));
    copy.getConditionMutable().assign(condition);
    return copy;
  };
  for (Operation *op : slice) {
    if (auto load = dyn_cast<LoadOp>(op)) {
      if (kinds & Registers)
        cloneInRange(load).setUnpadded(load.getUnpadded() ||
                                       !load.getCondition());
    } else if (auto load = dyn_cast<LoadToSharedOp>(op)) {
      if (!(kinds & Rings))
        continue;
      LoadToSharedOp copy = cloneInRange(load);
      copy.getStepMutable().assign(stage);
      copy.setUnpadded(!load.getCondition());
    } else if (auto copy = dyn_cast<CopyToStageOp>(op)) {
      if (kinds & Images)
        cloneInRange(copy);
    } else {
      b.clone(*op, mapping);
    }
  }
  if (!(kinds & Registers))
    return {};
  return llvm::map_to_vector(registerLoads, [&](LoadOp op) -> Value {
    return mapping.lookup(op.getResult());
  });
}

void StepLoads::loadToCache(Value iv) {
  // The hint only pays if the loop goes on after its step.
  Value goesOn = isInRange(advance(iv, 2));
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), iv);
  auto map = [&](Value value) { return mapping.lookupOrDefault(value); };
  for (Operation *op : slice) {
    if (!isGlobalLoad(op))
      b.clone(*op, mapping);
    else if (auto load = dyn_cast<LoadOp>(op); load && !load.getCoherent())
      LoadToCacheOp::create(b, loc, map(load.getBuffer()),
                            llvm::map_to_vector(load.getIndices(), map),
                            restrict(goesOn, load.getCondition(), mapping));
  }
}

IRMapping StepLoads::mapStep(Value iv, ValueRange loaded, ValueRange carried) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), iv);
  mapping.map(loop.getRegionIterArgs(), carried);
  for (auto [op, value] : llvm::zip_equal(registerLoads, loaded))
    mapping.map(op.getResult(), value);
  return mapping;
}

Operation *StepLoads::cloneForStage(Operation &op, IRMapping &mapping,
                                    Value stage) {
  Operation *copy = b.clone(op, mapping);
  if (auto read = dyn_cast<LoadOp>(copy);
      read && rings.contains(read.getBuffer()))
    read.getIndicesMutable()[0].set(stage);
  return copy;
}

SmallVector<Value> StepLoads::getYielded(const IRMapping &mapping) {
  return llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) {
    return mapping.lookupOrDefault(value);
  });
}
