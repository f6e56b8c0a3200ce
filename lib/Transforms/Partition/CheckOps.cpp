//===- CheckOps.cpp - What the pipeline can place -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM ends the process on an instruction that it cannot select, so anything
// not known to work on every target is refused here, at its own location.
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"
#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "Placement.h"
#include "Transforms/Utils/Utils.h"
#include "fp4-c/Runtime.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CHECKOPSPASS
#include "Transforms/Partition/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static bool isFP8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type, Float8E8M0FNUType>(type);
}

static bool isNibble(Type type) {
  return type.isSignlessInteger(4) || isa<Float4E2M1FNType>(type);
}

static LogicalResult checkType(Location loc, Type type) {
  if (isArithmeticType(type) || isFP8(type) || isNibble(type))
    return success();
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() || tensor.getRank() > FP4_MAX_RANK)
    return emitError(loc,
                     "expected a number or a plain tensor of rank at most ")
           << FP4_MAX_RANK << ", found " << type;
  Type element = tensor.getElementType();
  if (!isArithmeticType(element) && !isFP8(element) && !isFP4(element))
    return emitError(loc,
                     "expected elements of FP4, f8E4M3FN, f8E5M2, f8E8M0FNU, "
                     "f16, bf16, f32, f64 or a signless integer, found ")
           << type;
  // Keeps sizes in bytes, and sums of a few of them, within 64 bits.
  constexpr int64_t maxElements = int64_t{1} << 48;
  int64_t elements = 1;
  for (int64_t size : tensor.getShape())
    if (size > 0 &&
        (llvm::MulOverflow(elements, size, elements) || elements > maxElements))
      return emitError(loc, "expected at most 2^48 elements, found ") << type;
  return success();
}

static bool isStructural(Operation *op) {
  return isa<ScaledMatvecOp, QuantizeOp, UnswizzleOp, FromBytesOp, ToBytesOp,
             CheckSizeOp, arith::ConstantOp, tensor::CastOp,
             tensor::CollapseShapeOp, tensor::DimOp, tensor::EmptyOp,
             tensor::ExpandShapeOp, tensor::ExtractOp, tensor::ExtractSliceOp>(
      op);
}

bool fp4::canPass(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor && (tensor.getEncoding() || tensor.getRank() > FP4_MAX_RANK))
    return false;
  Type element = tensor ? tensor.getElementType() : type;
  return isArithmeticType(element) || isFP8(element) ||
         (tensor && isFP4(element));
}

bool fp4::canPlace(Operation *root) {
  auto isPlaceable = [](Operation *op) {
    auto isKnown = [](Type type) { return canPass(type) || isNibble(type); };
    if (!llvm::all_of(op->getOperandTypes(), isKnown) ||
        !llvm::all_of(op->getResultTypes(), isKnown))
      return false;
    if (isStructural(op) ||
        isa<DequantizeOp, SwizzleOp, tensor::SplatOp, linalg::YieldOp,
            linalg::IndexOp, func::ReturnOp>(op))
      return true;
    if (llvm::any_of(op->getOperandTypes(), [](Type type) {
          return isa<TensorType>(type) && isFP4(type);
        }))
      return false;
    auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
    if (!linalgOp)
      return isSupportedArithmetic(op);
    return linalgOp.getNumReductionLoops() == 0 &&
           llvm::all_of(linalgOp.getDpsInitsMutable(), [&](OpOperand &init) {
             return linalgOp.getMatchingIndexingMap(&init).isPermutation();
           });
  };
  return !root->walk([&](Operation *op) {
                return WalkResult(success(isPlaceable(op)));
              })
              .wasInterrupted();
}

static InFlightDiagnostic cannotPlace(Operation *op) {
  InFlightDiagnostic error =
      op->emitOpError("cannot be placed in a kernel: expected ");
  auto function = op->getParentOfType<func::FuncOp>();
  auto *codes = llvm::find_if(function.getArguments(), [](Value argument) {
    return isFP4(argument.getType());
  });
  // A host's op cannot take FP4 either.
  if (codes != function.getArguments().end() &&
      llvm::none_of(op->getOperandTypes(), isFP4))
    error.attachNote(codes->getLoc())
        << "a function with an FP4 argument is compiled whole; for "
           "--fp4-pipeline "
           "to leave this op to your compiler, pass the weights as 'i8' and "
           "view them with 'fp4.from_bytes'";
  return error;
}

/// Whether `init` has an element for each iteration of the parallel loops, and
/// no other.
static bool isWrittenOnce(linalg::LinalgOp op, OpOperand &init) {
  AffineMap map = op.getMatchingIndexingMap(&init);
  if (op.getNumReductionLoops() == 0)
    return map.isPermutation();
  for (auto [index, size] : llvm::zip(map.getResults(), op.getShape(&init)))
    if (isa<AffineConstantExpr>(index) && size != 1)
      return false;
  for (auto [loop, type] : llvm::enumerate(op.getIteratorTypesArray()))
    if (map.isFunctionOfDim(loop) != (type == utils::IteratorType::parallel))
      return false;
  return map.isProjectedPermutation(/*allowZeroInResults=*/true);
}

static LogicalResult checkLinalgOp(linalg::LinalgOp op) {
  if (op.getNumReductionLoops() != 0 && !isa<func::FuncOp>(op->getParentOp()))
    return cannotPlace(op) << "a reduction outside other 'linalg' ops";
  for (OpOperand &operand : op->getOpOperands()) {
    if (isFP4(operand.get().getType()))
      return cannotPlace(op) << "FP4 elements to be used by fp4 ops alone, "
                             << "found " << operand.get().getType();
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (op.isDpsInit(&operand) && !isWrittenOnce(op, operand))
      return cannotPlace(op) << "each output to be written once, found "
                             << AffineMapAttr::get(map);
  }
  return success();
}

static LogicalResult checkOp(Operation *op) {
  if (isa<linalg::YieldOp, linalg::IndexOp, func::ReturnOp>(op))
    return success();
  if (auto extract = dyn_cast<tensor::ExtractOp>(op);
      extract && isFP4(extract.getType()))
    return cannotPlace(op) << "FP4 elements to be used by fp4 ops alone, found "
                           << extract.getTensor().getType();
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
    if (failed(checkLinalgOp(linalgOp)))
      return failure();
  } else if (isa<tensor::InsertSliceOp, tensor::ConcatOp>(op)) {
    // A host compiler writes slices in place, so `canPlace` leaves it these.
    if (isFP4(op->getResult(0).getType()))
      return cannotPlace(op)
             << "FP4 tensors to be joined before the call, found "
             << op->getResultTypes();
  } else if (!isStructural(op) &&
             (llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>) ||
              !isSupportedArithmetic(op))) {
    InFlightDiagnostic error = cannotPlace(op);
    error << "an fp4 op, a view of a tensor, or elementwise arithmetic that "
          << "every target has; found '" << op->getName() << "'";
    if (op->getNumResults() != 0)
      error << " giving " << op->getResultTypes();
    if (StringRef forms = describeSupportedForms(op->getName()); !forms.empty())
      error << ", which needs " << forms;
    return error;
  }
  return success(llvm::all_of(op->getResultTypes(), [&](Type type) {
    return succeeded(checkType(op->getLoc(), type));
  }));
}

static LogicalResult checkSignature(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    Type type = argument.getType();
    if (isa<BaseMemRefType>(type) && isFP4(type))
      return emitError(argument.getLoc(),
                       "expected FP4 data as a tensor, or as bytes given to "
                       "'fp4.from_bytes'; found ")
             << type << ", whose packing is unknown";
    if (isNibble(type))
      return emitError(argument.getLoc(),
                       "expected a number of whole bytes, found ")
             << type;
    if (failed(checkType(argument.getLoc(), type)))
      return failure();
  }
  for (Type type : function.getResultTypes())
    if (!isa<RankedTensorType>(type))
      return function.emitOpError("expected to return tensors, found ") << type;
  return success();
}

namespace {
struct CheckOpsPass : fp4::impl::CheckOpsPassBase<CheckOpsPass> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    func::FuncOp function = getOperation();
    if (function.isExternal() || !isOwned(function))
      return;
    if (failed(checkSignature(function)) ||
        function.getBody()
            .walk<WalkOrder::PreOrder>(
                [](Operation *op) { return WalkResult(checkOp(op)); })
            .wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
