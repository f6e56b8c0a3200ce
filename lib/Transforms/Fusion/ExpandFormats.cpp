//===- ExpandFormats.cpp - Format ops as generics -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Dialect/Utils/Constants.h"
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

/// Upstream folds casts and reshapes only into `dense` constants. Of a resource
/// they would be kernels, which every call would run.
static void inlineResources(func::FuncOp function) {
  function.walk([](arith::ConstantOp op) {
    std::optional<ConstantElements> elements =
        ConstantElements::get(op.getValue());
    if (!elements || !isa<DenseResourceElementsAttr>(op.getValue()))
      return;
    ShapedType type = elements->getType();
    ArrayRef<char> bytes = elements->getBytes();
    op.setValueAttr(
        type.getElementType().isInteger(1)
            ? DenseElementsAttr::get(
                  type, ArrayRef(llvm::map_to_vector(
                            bytes, [](char byte) { return byte != 0; })))
            : DenseElementsAttr::getFromRawBuffer(type, bytes));
  });
}

namespace {
struct ExpandFormatsPass : fp4::impl::ExpandFormatsPassBase<ExpandFormatsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal() || !isOwned(function))
      return;
    composeSlices(function);
    inlineResources(function);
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
