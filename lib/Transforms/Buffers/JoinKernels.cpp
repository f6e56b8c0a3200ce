//===- JoinKernels.cpp - One launch for several kernels -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Schedule.h"
#include "Insertions.h"
#include "Passes.h"
#include "Transforms/Utils/Accesses.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_JOINKERNELSPASS
#include "Transforms/Buffers/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// An elementwise kernel takes on the workgroups of a product, which are too
/// large to waste many of.
static bool isSmall(KernelOp kernel) {
  constexpr int64_t maxWorkgroups = 64;
  auto forall = dyn_cast_or_null<scf::ForallOp>(kernel.getWorkgroups());
  return forall &&
         llvm::all_of(forall.getStaticUpperBound(), [](int64_t count) {
           return ShapedType::isStatic(count) && count <= maxWorkgroups;
         });
}

static bool areAlike(KernelOp lhs, KernelOp rhs) {
  if (!lhs.getSchedule() || !rhs.getSchedule())
    return lhs.getSchedule() == rhs.getSchedule() ||
           isSmall(lhs.getSchedule() ? rhs : lhs);
  return Schedule(lhs.getScheduleAttr())
      .hasWorkgroupsOf(Schedule(rhs.getScheduleAttr()));
}

/// Moves `kernel` up to an earlier one whose launch it can share, if any.
static void join(KernelOp kernel) {
  // Kernels far apart seldom have anything in common.
  int64_t reach = 8;
  Footprint own(kernel), group;
  SmallVector<KernelOp> members;
  for (Operation *op = kernel->getPrevNode(); op && reach > 0;
       op = op->getPrevNode()) {
    if (own.conflictsWith(Footprint(op)))
      return;
    auto other = dyn_cast<KernelOp>(op);
    if (!other)
      continue;
    --reach;
    members.push_back(other);
    group.add(other);
    if (other.getJoined())
      continue;
    if (members.size() < maxJoinedKernels && own.sharesMemoryWith(group) &&
        llvm::all_of(
            members,
            [&](KernelOp member) { return areAlike(member, kernel); }) &&
        succeeded(hoistOperands(kernel, other))) {
      kernel->moveAfter(members.front());
      return kernel.setJoined(true);
    }
    members.clear();
    group = {};
  }
}

/// An epilogue may write a result over an argument that it alone reads, as for
/// a residual. A prologue or a joined kernel that read it would race with that.
static void checkOverlaps(KernelOp kernel) {
  SmallVector<KernelOp> group = getJoinedKernels(kernel);
  Footprint own(kernel), others;
  for (KernelOp other : group)
    if (other != kernel)
      others.add(other);
  if (Operation *workgroups = kernel.getWorkgroups()) {
    auto phases =
        llvm::to_vector(workgroups->getRegion(0).getOps<scf::ForallOp>());
    for (scf::ForallOp phase : phases)
      if (kernel.getSchedule() && phase != phases.back() &&
          isForallOver<gpu::GPUThreadMappingAttr>(phase))
        others.add(phase);
  }

  auto function = kernel->getParentOfType<func::FuncOp>();
  BitBuilder b(kernel.getLoc(), OpBuilder(group.front()));
  for (BlockArgument result : function.getArguments())
    for (BlockArgument argument : function.getArguments())
      if (argument != result && argument.getType() == result.getType() &&
          own.writes(result) && others.reads(argument))
        checkDistinct(b, argument, result);
}

/// In a CUDA graph an allocation is a node, and the kernels on its two sides
/// cannot overlap. Temporaries last until the call ends, so this costs nothing.
static void allocateFirst(func::FuncOp function) {
  auto kernels = function.getOps<KernelOp>();
  if (llvm::none_of(kernels,
                    [](KernelOp kernel) { return kernel.getChained(); }))
    return;
  KernelOp first = *kernels.begin();
  for (memref::AllocOp alloc :
       llvm::to_vector(function.getOps<memref::AllocOp>()))
    if (first->isBeforeInBlock(alloc) && succeeded(hoistOperands(alloc, first)))
      alloc->moveBefore(first);
}

namespace {
struct JoinKernelsPass : fp4::impl::JoinKernelsPassBase<JoinKernelsPass> {
  void runOnOperation() override {
    auto kernels = llvm::to_vector(getOperation().getOps<KernelOp>());
    if (llvm::any_of(kernels, [](KernelOp kernel) {
          return kernel.getNumResults() != 0;
        }))
      return;
    for (KernelOp kernel : kernels)
      if (!kernel.getJoined())
        join(kernel);
    allocateFirst(getOperation());
    // A host compiler's buffers may share an address and differ in their
    // offsets.
    if (!getOperation()->hasAttr(FP4Dialect::CalledAttrHelper::getNameStr()))
      llvm::for_each(kernels, checkOverlaps);
  }
};
} // namespace
