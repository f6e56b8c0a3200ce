//===- TileElementwise.cpp - Elementwise kernels --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Utils.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "fp4/Target/Chip.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_TILEELEMENTWISEPASS
#include "fp4/Dialect/Transforms/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

template <typename MappingAttr>
static Value enterForall(OpBuilder &b, Location loc, OpFoldResult count) {
  auto forall = scf::ForallOp::create(
      b, loc, count, ValueRange(),
      b.getArrayAttr(getLinearMapping<MappingAttr>(b.getContext(), 0)));
  b.setInsertionPointToStart(forall.getBody());
  return forall.getInductionVar(0);
}

/// Shares out the iterations of `op` in order, whatever its rank and extents,
/// so that neighbouring threads touch neighbouring elements.
static LogicalResult tile(linalg::LinalgOp op, int64_t perWorkgroup) {
  IRRewriter b(op);
  Location loc = op.getLoc();
  auto tileable = cast<TilingInterface>(*op);
  AffineExpr s0, s1;
  bindSymbols(b.getContext(), s0, s1);

  SmallVector<OpFoldResult> sizes;
  OpFoldResult total = b.getIndexAttr(1);
  for (Range range : tileable.getIterationDomain(b)) {
    sizes.push_back(range.size);
    total = affine::makeComposedFoldedAffineApply(b, loc, s0 * s1,
                                                  {total, range.size});
  }
  if (!isZeroInteger(total)) {
    Value workgroup = enterForall<gpu::GPUBlockMappingAttr>(
        b, loc,
        affine::makeComposedFoldedAffineApply(b, loc, s0.ceilDiv(perWorkgroup),
                                              {total}));
    AffineMap remaining = AffineMap::get(
        0, 2, {b.getAffineConstantExpr(perWorkgroup), s0 - s1 * perWorkgroup},
        b.getContext());
    Value thread = enterForall<gpu::GPUThreadMappingAttr>(
        b, loc,
        affine::makeComposedFoldedAffineMin(b, loc, remaining,
                                            {total, workgroup}));
    Value index = affine::makeComposedAffineApply(
        b, loc, s0 * perWorkgroup + s1, {workgroup, thread});
    if (failed(tileable.generateScalarImplementation(
            b, loc, delinearize(b, loc, index, sizes))))
      return failure();
  }
  b.eraseOp(op);
  return success();
}

namespace {
struct TileElementwisePass
    : fp4::impl::TileElementwisePassBase<TileElementwisePass> {
  void runOnOperation() override {
    for (auto op : llvm::to_vector(getOperation().getOps<linalg::LinalgOp>())) {
      if (!op.hasPureBufferSemantics() || op.getNumReductionLoops() != 0)
        continue;
      const Chip *chip = findChipOf(op);
      if (!chip || failed(tile(op, chip->getElementsPerWorkgroup())))
        return signalPassFailure();
    }
  }
};
} // namespace
