//===- HostCalls.cpp - Calls from the host's code -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "HostCalls.h"

#include "Dialect/IR/Ownership.h"
#include "Dialect/Utils/TensorUtils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fp4;

static bool isCalled(func::FuncOp function) {
  return function->hasAttr(FP4Dialect::CalledAttrHelper::getNameStr());
}

MemRefType fp4::getBufferType(func::FuncOp function, RankedTensorType type) {
  if (type.getRank() <= 1 && !isCalled(function))
    return MemRefType::get(type.getShape(), type.getElementType());
  SmallVector<int64_t> strides(type.getRank(), ShapedType::kDynamic);
  if (!strides.empty())
    strides.back() = 1;
  // An entry gets the address of the first element.
  int64_t offset = isCalled(function) ? ShapedType::kDynamic : 0;
  return MemRefType::get(
      type.getShape(), type.getElementType(),
      StridedLayoutAttr::get(type.getContext(), offset, strides));
}

/// With any strides, so that the host's bufferization has no reason to copy.
static Value toBuffer(ImplicitLocOpBuilder &b, Value tensor, bool isWritten) {
  if (auto view = tensor.getDefiningOp<bufferization::ToTensorOp>();
      view && isa<MemRefType>(view.getBuffer().getType()) &&
      cast<MemRefType>(view.getBuffer().getType()).isStrided())
    return view.getBuffer();
  // A result is a new allocation, whose layout the host's later ops should
  // know.
  auto type = cast<TensorType>(tensor.getType());
  return bufferization::ToBufferOp::create(
      b,
      isWritten ? bufferization::getMemRefTypeWithStaticIdentityLayout(type)
                : bufferization::getMemRefTypeWithFullyDynamicLayout(type),
      tensor, /*read_only=*/!isWritten);
}

/// `buffer` as `type`, whose elements are its own, or scales where it has
/// bytes.
static Value adapt(ImplicitLocOpBuilder &b, Value buffer, MemRefType type) {
  auto found = cast<MemRefType>(buffer.getType());
  if (found.getMemorySpace())
    buffer = memref::MemorySpaceCastOp::create(
        b, MemRefType(MemRefType::Builder(found).setMemorySpace({})), buffer);
  auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
  SmallVector<OpFoldResult> strides = getAsOpFoldResult(metadata.getStrides());
  Value zero = arith::ConstantIndexOp::create(b, 0);
  if (!strides.empty()) {
    Value one = arith::ConstantIndexOp::create(b, 1);
    Value isContiguous = arith::OrIOp::create(
        b,
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                              metadata.getStrides().back(), one),
        arith::CmpIOp::create(b, arith::CmpIPredicate::ule,
                              metadata.getSizes().back(), one));
    cf::AssertOp::create(b, isContiguous,
                         "expected the last stride of an fp4 operand to be 1");
    strides.back() = b.getIndexAttr(1);
  }
  Value base = metadata.getBaseBuffer();
  if (found.getElementType() != type.getElementType())
    base = memref::ViewOp::create(
        b, MemRefType::get({}, type.getElementType()),
        memref::ReinterpretCastOp::create(
            b, MemRefType::get({1}, found.getElementType()), base, 0,
            ArrayRef<int64_t>{1}, ArrayRef<int64_t>{1}),
        zero, ValueRange());
  return memref::ReinterpretCastOp::create(
      b, type, base, metadata.getOffset(),
      memref::getMixedSizes(b, b.getLoc(), buffer), strides);
}

/// Computes at the call what the callee computes from its arguments' sizes.
static Value recompute(OpBuilder &b, Value size, IRMapping &mapping) {
  if (mapping.contains(size))
    return mapping.lookup(size);
  Operation *op = size.getDefiningOp();
  if (!op || isa<ShapedType>(size.getType()) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return recompute(b, operand, mapping);
      }))
    return {};
  b.clone(*op, mapping);
  return mapping.lookup(size);
}

static LogicalResult bufferizeCall(func::CallOp call, func::FuncOp function) {
  ImplicitLocOpBuilder b(call.getLoc(), call);
  SmallVector<Value> operands;
  SmallVector<Operation *> leftovers;
  for (Value operand : call.getOperands()) {
    if (auto type = dyn_cast<RankedTensorType>(operand.getType())) {
      if (Operation *producer = operand.getDefiningOp())
        leftovers.push_back(producer);
      if (auto bitcast = operand.getDefiningOp<arith::BitcastOp>();
          bitcast && getElementTypeOrSelf(bitcast.getIn()).isInteger(8))
        operand = bitcast.getIn();
      operand = adapt(b, toBuffer(b, operand, /*isWritten=*/false),
                      getBufferType(function, type));
    }
    operands.push_back(operand);
  }

  IRMapping mapping;
  mapping.map(function.getArguments(), call.getOperands());
  SmallVector<std::pair<Value, Value>> results;
  for (Value result : call.getResults()) {
    auto type = cast<RankedTensorType>(result.getType());
    SmallVector<Value> sizes(type.getNumDynamicDims());
    for (auto size : function.getOps<ResultSizeOp>())
      if (size.getArgument() == operands.size())
        sizes[type.getDynamicDimIndex(size.getDim())] =
            recompute(b, size.getSize(), mapping);
    if (llvm::is_contained(sizes, Value()))
      return call.emitOpError("expected results whose sizes follow from the "
                              "operands', found ")
             << type;
    auto store = dyn_cast<bufferization::MaterializeInDestinationOp>(
        call->getNextNode());
    Value buffer;
    if (store && isOwned(store) && result.hasOneUse() &&
        store.getSource() == result) {
      buffer = store.getDest();
      store.erase();
    } else {
      buffer = toBuffer(b, bufferization::AllocTensorOp::create(b, type, sizes),
                        /*isWritten=*/true);
      results.emplace_back(result, buffer);
    }
    for (Value size : sizes)
      if (Operation *producer = size.getDefiningOp())
        leftovers.push_back(producer);
    operands.push_back(adapt(b, buffer, getBufferType(function, type)));
  }
  func::CallOp::create(b, call.getCalleeAttr(), TypeRange(), operands);
  for (auto [result, buffer] : results)
    result.replaceAllUsesWith(bufferization::ToTensorOp::create(
        b, result.getType(), buffer, /*restrict=*/true, /*writable=*/true));
  call.erase();
  eraseUnused(leftovers);
  return success();
}

LogicalResult fp4::bufferizeCalls(func::FuncOp function) {
  std::optional<SymbolTable::UseRange> uses =
      function.getSymbolUses(function->getParentOp());
  // An unregistered op may hide uses from the search.
  SmallVector<func::CallOp> calls = llvm::filter_to_vector(
      collectOps<func::CallOp>(function->getParentOp()),
      [&](func::CallOp call) {
        return call.getCallee() == function.getName() &&
               call->getParentOfType<ModuleOp>() == function->getParentOp();
      });
  bool hasUsers = uses && llvm::any_of(*uses, [](SymbolTable::SymbolUse use) {
                    return !isa<VariantOp>(use.getUser());
                  });
  if (!isCalled(function) && (!calls.empty() || hasUsers))
    return function.emitOpError(
        "expected no callers; run --fp4-partition first");
  return success(llvm::all_of(calls, [&](func::CallOp call) {
    return succeeded(bufferizeCall(call, function));
  }));
}
