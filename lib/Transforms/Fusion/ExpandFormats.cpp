//===- ExpandFormats.cpp - Format ops as generics -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Dialect/Utils/FormatGathers.h"
#include "Passes.h"
#include "Transforms/Utils/ArgumentViews.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_EXPANDFORMATSPASS
#include "Transforms/Fusion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// Whether products alone read `tensor`, or whole rows of it.
static bool isReadInPlace(Value tensor) {
  return llvm::all_of(tensor.getUsers(), [](Operation *user) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (!slice)
      return isa<ScaledMatvecOp, tensor::DimOp>(user);
    int64_t columns = slice.getSourceType().getShape().back();
    return slice.getDroppedDims().none() && ShapedType::isStatic(columns) &&
           slice.getType().getShape().back() == columns &&
           slice.getStaticStrides().back() == 1 && isReadInPlace(slice);
  });
}

namespace {
struct ExpandFormatsPass : fp4::impl::ExpandFormatsPassBase<ExpandFormatsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal() || !isOwned(function))
      return;
    composeSlices(function);
    if (!function->hasAttr(FP4Dialect::CalledAttrHelper::getNameStr()))
      retypeScaleArguments(function);
    IRRewriter rewriter(&getContext());
    function.walk([&](Operation *op) {
      auto view = dyn_cast<UnswizzleOp>(op);
      if (isa<DequantizeOp, SwizzleOp>(op) ||
          (view && isa<TensorType>(view.getType()) && !isReadInPlace(view)))
        expandFormatOp(rewriter, op);
    });
  }
};
} // namespace
