//===- Pack.cpp - FP4 tensors as bytes ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_PACKPASS
#include "Transforms/Buffers/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static bool isFP4Tensor(Type type) {
  return isa<TensorType>(type) && isFP4(type);
}

static FailureOr<ShapedType> getPackedType(Location loc, Type type) {
  auto shaped = cast<ShapedType>(type);
  SmallVector<int64_t> shape(shaped.hasRank() ? shaped.getShape()
                                              : ArrayRef<int64_t>());
  if (shape.empty() || (ShapedType::isStatic(shape.back()) && shape.back() % 2))
    return emitError(loc, "expected FP4 rows of whole bytes, found ") << type;
  if (ShapedType::isStatic(shape.back()))
    shape.back() /= 2;
  return shaped.clone(shape, IntegerType::get(loc.getContext(), 8));
}

static DenseElementsAttr packConstant(DenseFPElementsAttr codes,
                                      ShapedType packed) {
  auto getCode = [&](int64_t index) {
    // Upstream stores a code in each byte.
    return codes.getRawData()[codes.isSplat() ? 0 : index] & 15;
  };
  SmallVector<uint8_t> bytes(codes.isSplat() ? 1 : packed.getNumElements());
  for (auto [index, byte] : llvm::enumerate(bytes)) {
    auto low = static_cast<int64_t>(2 * index);
    byte = getCode(low) | getCode(low + 1) << 4;
  }
  return DenseElementsAttr::get(packed, ArrayRef(bytes));
}

namespace {
/// Rebuilds the ops that define FP4 tensors, on bytes.
class Packer {
public:
  explicit Packer(MLIRContext *context) : b(context) {}

  /// The bytes of `tensor`, or null after an error.
  Value getBytes(Value tensor) {
    if (Value bytes = packed.lookupOrNull(tensor))
      return bytes;
    FailureOr<ShapedType> type =
        getPackedType(tensor.getLoc(), tensor.getType());
    if (failed(type))
      return {};
    Value bytes = pack(tensor, *type);
    packed.map(tensor, bytes);
    return bytes;
  }

  LogicalResult packRead(vector::TransferReadOp read) {
    Location loc = read.getLoc();
    AffineMap map = read.getPermutationMap();
    if (read.getMask() || !matchPattern(read.getPadding(), m_PosZeroFloat()) ||
        map.getNumResults() == 0 ||
        map.getResults().back() != b.getAffineDimExpr(map.getNumDims() - 1))
      return read.emitOpError("expected an FP4 read along the last dimension, "
                              "unmasked and padded with zeros");
    Value bytes = getBytes(read.getBase());
    FailureOr<ShapedType> type = getPackedType(loc, read.getVectorType());
    if (!bytes || failed(type))
      return failure();

    b.setInsertionPoint(read);
    SmallVector<Value> indices = read.getIndices();
    indices.back() =
        getValueOrCreateConstantIndexOp(b, loc, halve(loc, indices.back()));
    Value zero = arith::ConstantIntOp::create(b, loc, 0, 8);
    Value pairs = vector::TransferReadOp::create(
        b, loc, cast<VectorType>(*type), bytes, indices, zero,
        read.getPermutationMapAttr(), read.getInBounds());
    b.replaceOpWithNewOp<vector::BitCastOp>(read, read.getType(), pairs);
    return success();
  }

private:
  /// Leaves no new use of an `fp4.to_bytes` that has been replaced.
  Value skipToBytes(Value bytes) {
    auto view = bytes.getDefiningOp<ToBytesOp>();
    return view ? getBytes(view.getCodes()) : bytes;
  }

  Value pack(Value tensor, ShapedType type) {
    Operation *op = tensor.getDefiningOp();
    if (auto fromBytes = dyn_cast_or_null<FromBytesOp>(op))
      return skipToBytes(fromBytes.getBytes());
    DenseFPElementsAttr codes;
    if (matchPattern(tensor, m_Constant(&codes))) {
      b.setInsertionPoint(op);
      return arith::ConstantOp::create(b, op->getLoc(),
                                       packConstant(codes, type));
    }
    if (!isa_and_nonnull<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp, tensor::ExtractSliceOp,
                         UnswizzleOp>(op)) {
      emitError(tensor.getLoc(), "expected an FP4 tensor that is an argument, "
                                 "a dense constant or a view of one");
      return {};
    }
    Value source = getBytes(op->getOperand(0));
    if (!source)
      return {};
    b.setInsertionPoint(op);
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
      return packSlice(slice, source, cast<RankedTensorType>(type));
    if (auto expansion = dyn_cast<tensor::ExpandShapeOp>(op)) {
      SmallVector<OpFoldResult> sizes = expansion.getMixedOutputShape();
      sizes.back() = halve(op->getLoc(), sizes.back());
      return tensor::ExpandShapeOp::create(b, op->getLoc(), type, source,
                                           expansion.getReassociationIndices(),
                                           sizes);
    }
    SmallVector<Value> operands = op->getOperands();
    operands.front() = source;
    if (isa<UnswizzleOp>(op) && ShapedType::isDynamic(type.getShape().back()))
      operands.back() = cast<Value>(halve(op->getLoc(), operands.back()));
    return mlir::clone(b, op, type, operands)->getResult(0);
  }

  Value packSlice(tensor::ExtractSliceOp slice, Value source,
                  RankedTensorType type) {
    Location loc = slice.getLoc();
    SmallVector<OpFoldResult> offsets = slice.getMixedOffsets();
    SmallVector<OpFoldResult> sizes = slice.getMixedSizes();
    auto isOdd = [](OpFoldResult value) {
      return getConstantIntValue(value).value_or(0) % 2 != 0;
    };
    if (isOdd(offsets.back()) || isOdd(sizes.back()) ||
        !isOneInteger(slice.getMixedStrides().back())) {
      slice.emitOpError("expected whole bytes of FP4: an even offset and size "
                        "and a unit stride in the last dimension");
      return {};
    }
    offsets.back() = halve(loc, offsets.back());
    sizes.back() = halve(loc, sizes.back());
    return tensor::ExtractSliceOp::create(b, loc, type, source, offsets, sizes,
                                          slice.getMixedStrides());
  }

  OpFoldResult halve(Location loc, OpFoldResult elements) {
    AffineExpr count = b.getAffineSymbolExpr(0);
    // Inside a kernel the tiles are whole blocks; outside, the user chose.
    if (isa<func::FuncOp>(b.getBlock()->getParentOp())) {
      OpFoldResult parity =
          affine::makeComposedFoldedAffineApply(b, loc, count % 2, {elements});
      CheckSizeOp::create(b, loc, "an FP4 offset or size modulo 2",
                          arith::ConstantIndexOp::create(b, loc, 0),
                          getValueOrCreateConstantIndexOp(b, loc, parity));
    }
    OpFoldResult half = affine::makeComposedFoldedAffineApply(
        b, loc, count.floorDiv(2), {elements});
    // An extent that the type calls dynamic must stay a value.
    return isa<Value>(elements) ? getValueOrCreateConstantIndexOp(b, loc, half)
                                : half;
  }

  IRRewriter b;
  IRMapping packed;
};
} // namespace

static LogicalResult packArguments(func::FuncOp function) {
  OpBuilder b(function.getBody());
  for (BlockArgument argument : function.getArguments()) {
    Type type = argument.getType();
    if (!isFP4Tensor(type))
      continue;
    FailureOr<ShapedType> packed = getPackedType(argument.getLoc(), type);
    if (failed(packed))
      return failure();
    argument.setType(*packed);
    auto view = FromBytesOp::create(b, argument.getLoc(), type, argument);
    argument.replaceAllUsesExcept(view, view);
  }
  return success();
}

static LogicalResult pack(func::FuncOp function) {
  if (failed(packArguments(function)))
    return failure();
  Packer packer(function.getContext());
  for (auto read : collectOps<vector::TransferReadOp>(function))
    if (isFP4Tensor(read.getBase().getType()) && failed(packer.packRead(read)))
      return failure();

  for (ToBytesOp view : collectOps<ToBytesOp>(function)) {
    Value bytes = packer.getBytes(view.getCodes());
    if (!bytes)
      return failure();
    view.replaceAllUsesWith(bytes);
  }

  SmallVector<Type> resultTypes(function.getResultTypes());
  for (auto ret : function.getOps<func::ReturnOp>())
    for (auto [result, type] :
         llvm::zip_equal(ret->getOpOperands(), resultTypes)) {
      if (!isFP4Tensor(result.get().getType()))
        continue;
      Value bytes = packer.getBytes(result.get());
      if (!bytes)
        return failure();
      result.set(bytes);
      type = bytes.getType();
    }
  function.setType(FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(), resultTypes));
  simplify(function);

  WalkResult leftover = function.walk([](Operation *op) -> WalkResult {
    if (llvm::any_of(op->getOperandTypes(), isFP4Tensor) &&
        llvm::none_of(op->getResultTypes(), isFP4Tensor))
      return op->emitOpError("expected FP4 tensors to be used only by vector "
                             "reads, found this use");
    return success();
  });
  return failure(leftover.wasInterrupted());
}

namespace {
struct PackPass : fp4::impl::PackPassBase<PackPass> {
  void runOnOperation() override {
    if (getOperation().isExternal() || !isOwned(getOperation()))
      return;
    // It may be about to lose its last fp4 op.
    markOwned(getOperation());
    if (failed(pack(getOperation())))
      signalPassFailure();
  }
};
} // namespace
