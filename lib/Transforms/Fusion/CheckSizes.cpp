//===- CheckSizes.cpp - Run-time checks of extents ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CheckBounds.h"
#include "Dialect/IR/Ownership.h"
#include "Dialect/IR/StorageLayout.h"
#include "Passes.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CHECKSIZESPASS
#include "Transforms/Fusion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// Our passes and upstream's follow a scalar or a view back to its sources, by
/// recursion and for each use.
static LogicalResult checkChains(func::FuncOp function) {
  constexpr int64_t maxLength = 1024;
  DenseMap<Value, int64_t> lengths;
  for (Operation &op : function.getOps()) {
    int64_t length = 1;
    for (Value operand : op.getOperands())
      length = std::max(length, lengths.lookup(operand) + 1);
    for (Value result : op.getResults()) {
      if (isa<ShapedType>(result.getType()) &&
          !isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
               tensor::ExtractSliceOp>(op))
        continue;
      if (length > maxLength)
        return op.emitError("expected a chain of at most ")
               << maxLength << " views and ops on scalars, found more";
      lengths[result] = length;
    }
  }
  return success();
}

namespace {
/// Builds the checks of one op, before it.
class SizeChecker {
public:
  explicit SizeChecker(Operation *op) : b(op), loc(op->getLoc()) {}

  void checkMatvec(ScaledMatvecOp op) {
    SmallVector<OpFoldResult> ranges(op.getExpertAxis() + 1);
    AffineExpr size = b.getAffineSymbolExpr(0);
    for (OpOperand &operand : op->getOpOperands())
      for (auto [dim, loop] : llvm::enumerate(op.getLoopsOf(operand))) {
        OpFoldResult found = getSize(operand.get(), dim);
        int64_t unit = op.getElementsPerIteration(operand, dim);
        std::string what =
            llvm::formatv("dimension {0} of {1} ({2})", dim,
                          op.getOperandName(operand), op.getLoopName(loop));
        if (ranges[loop]) {
          checkEqual(what, apply(size * unit, ranges[loop]), found);
          continue;
        }
        ranges[loop] = apply(size.floorDiv(unit), found);
        checkEqual(what + " modulo " + Twine(unit), b.getIndexAttr(0),
                   apply(size % unit, found));
      }
    // A workgroup with no expert still reads the first.
    if (OpFoldResult experts = ranges[op.getExpertAxis()]) {
      Value count = getValueOrCreateConstantIndexOp(b, loc, experts);
      Value one = arith::ConstantIndexOp::create(b, loc, 1);
      checkEqual("the number of experts at least", one,
                 b.createOrFold<arith::MinUIOp>(loc, count, one));
    }
  }

  void checkBlocks(StringRef name, Value elements, int64_t block) {
    checkEqual(
        "the last dimension of " + name + " modulo " + Twine(block),
        b.getIndexAttr(0),
        apply(b.getAffineSymbolExpr(0) % block, getSizes(elements).back()));
  }

  void checkDequantize(DequantizeOp op) {
    checkBlocks("fp4.dequantize's codes", op.getCodes(), op.getBlockSize());
    SmallVector<OpFoldResult> sizes = getSizes(op.getCodes());
    sizes.back() = apply(b.getAffineSymbolExpr(0).floorDiv(op.getBlockSize()),
                         sizes.back());
    checkShape("fp4.dequantize's scales", sizes, op.getScales());
  }

  void checkSwizzled(Layout kind, ArrayRef<OpFoldResult> sizes, Type element) {
    StorageLayout layout = StorageLayout::get(kind);
    if (!layout.holdsCodes)
      return;
    std::array multiples = {layout.rowMultiple,
                            layout.columnMultiple * (isFP4(element) ? 2 : 1)};
    for (auto [size, multiple, name] :
         llvm::zip(sizes.take_back(2), multiples, std::array{"M", "K"}))
      checkEqual(name + (" of " + stringifyLayout(kind)) + " modulo " +
                     Twine(multiple),
                 b.getIndexAttr(0),
                 apply(b.getAffineSymbolExpr(0) % multiple, size));
  }

  void checkSwizzle(SwizzleOp op) {
    checkSwizzled(op.getLayout(), getSizes(op.getSource()),
                  op.getType().getElementType());
  }

  void checkUnswizzle(UnswizzleOp op) {
    SmallVector<OpFoldResult> sizes = op.getMixedSizes();
    Type element = op.getType().getElementType();
    checkSwizzled(op.getLayout(), sizes, element);
    SmallVector<OpFoldResult> expected(
        ArrayRef(sizes).take_front(op.getStorage().getType().getRank() - 1));
    expected.push_back(getStorageSize(b, loc, op.getLayout(), element, sizes));
    checkShape("fp4.unswizzle's storage", expected, op.getStorage());
  }

  void checkLinalg(linalg::LinalgOp op) {
    checkLoops(op, op.getIndexingMapsArray());
  }

  void checkElementwise(Operation *op) {
    checkLoops(op, llvm::map_to_vector(op->getOperandTypes(), [&](Type type) {
                 auto tensor = dyn_cast<RankedTensorType>(type);
                 return b.getMultiDimIdentityMap(tensor ? tensor.getRank() : 0);
               }));
  }

  void checkCast(tensor::CastOp op) {
    auto type = dyn_cast<RankedTensorType>(op.getType());
    if (!type || !op.getSource().getType().hasRank())
      return;
    for (auto [dim, size] : llvm::enumerate(type.getShape()))
      if (ShapedType::isStatic(size))
        checkEqual("dimension " + Twine(dim) + " of tensor.cast's source",
                   b.getIndexAttr(size), getSize(op.getSource(), dim));
  }

  void checkInsertSlice(tensor::InsertSliceOp op) {
    SmallVector<OpFoldResult> sizes;
    for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
      if (!op.getDroppedDims().test(dim))
        sizes.push_back(size);
    checkShape("tensor.insert_slice's source", sizes, op.getSource());
  }

  void checkConcat(tensor::ConcatOp op) {
    SmallVector<OpFoldResult> sizes = getSizes(op.getInputs().front());
    OpFoldResult total = b.getIndexAttr(0);
    for (auto [index, piece] : llvm::enumerate(op.getInputs())) {
      sizes[op.getDim()] = getSize(piece, op.getDim());
      total = apply(b.getAffineSymbolExpr(0) + b.getAffineSymbolExpr(1),
                    {total, sizes[op.getDim()]});
      checkShape(llvm::formatv("operand {0} of tensor.concat", index).str(),
                 sizes, piece);
    }
    sizes[op.getDim()] = total;
    for (auto [dim, size] : llvm::enumerate(op.getType().getShape()))
      if (ShapedType::isStatic(size))
        checkEqual("dimension " + Twine(dim) + " of tensor.concat",
                   b.getIndexAttr(size), sizes[dim]);
  }

  void checkExpandShape(tensor::ExpandShapeOp op) {
    SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
    for (auto [dim, group] : llvm::enumerate(op.getReassociationIndices())) {
      OpFoldResult product = b.getIndexAttr(1);
      for (int64_t index : group)
        product = apply(b.getAffineSymbolExpr(0) * b.getAffineSymbolExpr(1),
                        {product, sizes[index]});
      checkEqual("dimension " + Twine(dim) + " of tensor.expand_shape's source",
                 product, getSize(op.getSrc(), dim));
    }
  }

private:
  void checkShape(StringRef name, ArrayRef<OpFoldResult> expected,
                  Value shaped) {
    for (auto [dim, size] : llvm::enumerate(expected))
      checkEqual("dimension " + Twine(dim) + " of " + name, size,
                 getSize(shaped, dim));
  }

  SmallVector<OpFoldResult> getSizes(Value tensor) {
    return tensor::getMixedSizes(b, loc, tensor);
  }

  /// Checks that all dimensions indexed by the same loop agree.
  void checkLoops(Operation *op, ArrayRef<AffineMap> maps) {
    DenseMap<AffineExpr, OpFoldResult> ranges;
    for (auto [index, operand, map] : llvm::enumerate(op->getOperands(), maps))
      for (auto [dim, loop] : llvm::enumerate(map.getResults())) {
        if (!isa<AffineDimExpr>(loop))
          continue;
        OpFoldResult found = getSize(operand, dim);
        checkEqual(llvm::formatv("dimension {0} of operand {1} of {2}", dim,
                                 index, op->getName().getStringRef()),
                   ranges.try_emplace(loop, found).first->second, found);
      }
  }

  void checkEqual(const Twine &what, OpFoldResult expected,
                  OpFoldResult found) {
    if (!isEqualConstantIntOrValue(expected, found))
      CheckSizeOp::create(b, loc, b.getStringAttr(what),
                          getValueOrCreateConstantIndexOp(b, loc, expected),
                          getValueOrCreateConstantIndexOp(b, loc, found));
  }

  OpFoldResult getSize(Value shaped, size_t dim) {
    return linalg::createFoldedDimOp(b, loc, shaped, static_cast<int64_t>(dim));
  }

  OpFoldResult apply(AffineExpr expr, ArrayRef<OpFoldResult> operands) {
    return affine::makeComposedFoldedAffineApply(b, loc, expr, operands);
  }

  OpBuilder b;
  Location loc;
};

struct CheckSizesPass : fp4::impl::CheckSizesPassBase<CheckSizesPass> {
  void runOnOperation() override {
    if (!isOwned(getOperation()))
      return;
    if (failed(checkChains(getOperation())) ||
        failed(checkBounds(getOperation())))
      return signalPassFailure();
    for (Operation &op : getOperation().getOps()) {
      SizeChecker checker(&op);
      TypeSwitch<Operation *>(&op)
          .Case([&](ScaledMatvecOp op) { checker.checkMatvec(op); })
          .Case([&](QuantizeOp op) {
            checker.checkBlocks("fp4.quantize's input", op.getInput(),
                                op.getBlockSize());
          })
          .Case([&](DequantizeOp op) { checker.checkDequantize(op); })
          .Case([&](SwizzleOp op) { checker.checkSwizzle(op); })
          .Case([&](UnswizzleOp op) { checker.checkUnswizzle(op); })
          .Case([&](linalg::LinalgOp op) { checker.checkLinalg(op); })
          .Case([&](tensor::CastOp op) { checker.checkCast(op); })
          .Case([&](tensor::ConcatOp op) { checker.checkConcat(op); })
          .Case([&](tensor::InsertSliceOp op) { checker.checkInsertSlice(op); })
          .Case([&](tensor::ExpandShapeOp op) { checker.checkExpandShape(op); })
          .Default([&](Operation *op) {
            if (op->hasTrait<OpTrait::Elementwise>())
              checker.checkElementwise(op);
          });
    }
  }
};
} // namespace
