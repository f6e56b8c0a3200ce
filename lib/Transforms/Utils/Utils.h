//===- Utils.h - Helpers that passes share ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_TRANSFORMS_UTILS_UTILS_H
#define FP4_LIB_TRANSFORMS_UTILS_UTILS_H

#include "Dialect/Utils/TensorUtils.h"
#include "Support/ElementBytes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fp4 {

/// Whether `op` is an `scf.forall` whose loops are mapped by `MappingAttr`s.
template <typename MappingAttr>
bool isForallOver(Operation *op) {
  auto forall = dyn_cast_or_null<scf::ForallOp>(op);
  return forall && forall.getMapping() && !forall.getMapping()->empty() &&
         llvm::all_of(*forall.getMapping(), llvm::IsaPred<MappingAttr>);
}

/// The mapping of linear dimension `dim`, of which 0 varies fastest.
template <typename MappingAttr>
Attribute getLinearMapping(MLIRContext *context, uint64_t dim) {
  return MappingAttr::get(
      context, static_cast<gpu::MappingId>(
                   static_cast<uint64_t>(gpu::MappingId::LinearDim0) + dim));
}

/// Builds a mapped `scf.forall` of `count` iterations, moves `b` into it, and
/// returns its index.
template <typename MappingAttr>
Value enterForall(OpBuilder &b, Location loc, OpFoldResult count) {
  auto forall = scf::ForallOp::create(
      b, loc, count, ValueRange(),
      b.getArrayAttr(getLinearMapping<MappingAttr>(b.getContext(), 0)));
  b.setInsertionPointToStart(forall.getBody());
  return forall.getInductionVar(0);
}

/// Whether `op` is inside an `fp4.kernel`.
inline bool isInKernel(Operation *op) {
  return op->getParentOfType<KernelOp>() != nullptr;
}

/// The most kernels that share a launch.
inline constexpr size_t maxJoinedKernels = 4;

/// The kernels that share a launch with `kernel`, and itself, in order.
SmallVector<KernelOp> getJoinedKernels(KernelOp kernel);

/// The `scf.forall` over the workgroups of `kernel`, on memrefs; or null after
/// an error.
scf::ForallOp requireWorkgroups(KernelOp kernel);

/// The largest value that dimension `dim` of `shaped` can take.
FailureOr<int64_t> getMaxExtent(Value shaped, int64_t dim);

/// The schedule of `op`, or null after an error.
ScheduleAttr requireSchedule(ScaledMatvecOp op);

/// The elementwise generic or the copy that consumes `op`, which has a
/// schedule; or null after an error.
linalg::LinalgOp requireEpilogue(ScaledMatvecOp op);

/// Replaces an epilogue that is a copy by a generic, whose body can be edited.
linalg::GenericOp generalize(RewriterBase &rewriter, linalg::LinalgOp epilogue);

/// Turns an epilogue that has become the identity back into copies, where
/// canonicalization would erase it.
void populateKeepEpiloguePatterns(RewritePatternSet &patterns);

/// Applies `patterns` with the canonicalizations of the dialects that kernels
/// are made of and those that trace `dim` ops to their source, then shares
/// equal ops.
void simplify(Operation *root, RewritePatternSet &&patterns,
              bool topDown = false);
void simplify(Operation *root);

/// Hoists invariant ops out of the serial loops under `root`.
void hoistFromSerialLoops(Operation *root);

OpFoldResult multiplySizes(OpBuilder &b, Location loc,
                           ArrayRef<OpFoldResult> sizes);

/// The digits of `index` in the mixed radix `sizes`, slowest first. The first
/// size is not used, and may be null.
SmallVector<Value> delinearize(OpBuilder &b, Location loc, Value index,
                               ArrayRef<OpFoldResult> sizes);

} // namespace mlir::fp4

#endif // FP4_LIB_TRANSFORMS_UTILS_UTILS_H
