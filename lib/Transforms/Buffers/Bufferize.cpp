//===- Bufferize.cpp - Buffers and the calling convention -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "ForwardResults.h"
#include "HostCalls.h"
#include "Insertions.h"
#include "Passes.h"
#include "Transforms/Utils/CallerBuffers.h"
#include "Transforms/Utils/SharedMemory.h"
#include "Transforms/Utils/Utils.h"
#include "Views.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "Transforms/Buffers/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// States each dynamic extent of the results, in terms of the arguments.
static void stateResultSizes(func::FuncOp function, func::ReturnOp ret) {
  OpBuilder b(ret);
  Location loc = ret.getLoc();
  for (auto [index, result] : llvm::enumerate(ret.getOperands())) {
    auto type = cast<RankedTensorType>(result.getType());
    for (int64_t dim : llvm::seq(type.getRank()))
      if (type.isDynamicDim(dim))
        ResultSizeOp::create(b, loc, function.getNumArguments() + index, dim,
                             tensor::DimOp::create(b, loc, result, dim));
  }
  simplify(function);

  // A result's size must be checked before any kernel writes to it.
  for (auto size : llvm::to_vector(function.getOps<ResultSizeOp>())) {
    if (auto dim = size.getSize().getDefiningOp<tensor::DimOp>();
        dim && isa<BlockArgument>(dim.getSource()) && dim.getConstantIndex())
      dim->moveAfter(dim.getIndex().getDefiningOp());
    if (Operation *definition = size.getSize().getDefiningOp())
      size->moveAfter(definition);
    else
      size->moveBefore(&function.front().front());
  }
}

static void convertSignature(func::FuncOp function, func::ReturnOp ret) {
  OpBuilder b(function.getBody());
  Block &entry = function.front();
  for (BlockArgument argument : entry.getArguments()) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type)
      continue;
    argument.setType(getBufferType(function, type));
    auto tensor = bufferization::ToTensorOp::create(
        b, argument.getLoc(), type, argument, /*restrict=*/true);
    argument.replaceAllUsesExcept(tensor, tensor);
  }

  function.setType(b.getFunctionType(entry.getArgumentTypes(), {}));
  function.removeResAttrsAttr();
  Location loc = ret.getLoc();
  DictionaryAttr marker = b.getDictionaryAttr(
      b.getNamedAttr(FP4Dialect::resultAttrName, b.getUnitAttr()));
  for (Value result : ret.getOperands()) {
    auto type = cast<RankedTensorType>(result.getType());
    // Cannot fail: a function type can always take another input.
    (void)function.insertArgument(function.getNumArguments(),
                                  getBufferType(function, type), marker, loc);
    Value buffer = entry.getArguments().back();
    // Where possible, the kernel writes straight to the caller's buffer.
    Operation *end = ret;
    if (OpOperand *empty = findEmptyDestination(skipReshapes(result))) {
      b.setInsertionPoint(entry.findAncestorOpInBlock(*empty->getOwner()));
      reshapeResult(b, result, buffer, end);
      type = cast<RankedTensorType>(result.getType());
    }
    OpOperand *empty = findEmptyDestination(result);
    if (empty) {
      b.setInsertionPoint(empty->getOwner());
      Value tensor = bufferization::ToTensorOp::create(
          b, loc, type, buffer, /*restrict=*/true, /*writable=*/true);
      empty->set(
          b.createOrFold<tensor::CastOp>(loc, empty->get().getType(), tensor));
    }
    bool isInPlace =
        empty ||
        (isa<BlockArgument>(buffer) &&
         succeeded(updateInPlace(result, cast<BlockArgument>(buffer))));
    b.setInsertionPoint(end);
    bufferization::MaterializeInDestinationOp::create(
        b, loc, /*result=*/Type(), result, buffer, /*restrict=*/!isInPlace,
        /*writable=*/true);
  }
  ret->setOperands({});
}

/// Keeps the size of the compiled code independent of a splat's extents.
static void splatsToFills(func::FuncOp function) {
  IRRewriter b(function.getContext());
  for (auto constant : collectOps<arith::ConstantOp>(function)) {
    auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
    // A few scales or codes are worth storing, to spare each call a kernel.
    if (!splat || !isa<TensorType>(splat.getType()) ||
        (getElementBytes(splat.getType()) == 1 && splat.size() <= 4096))
      continue;
    b.setInsertionPoint(constant);
    Location loc = constant.getLoc();
    Value scalar =
        arith::ConstantOp::create(b, loc, splat.getSplatValue<TypedAttr>());
    Value empty =
        tensor::EmptyOp::create(b, loc, splat.getType(), ValueRange());
    b.replaceOpWithNewOp<linalg::FillOp>(constant, scalar, empty);
  }
}

/// CSE may have replaced the zeros that a thread adds to by equal ones outside
/// the kernel, which all threads would share.
static void fillInsideKernels(func::FuncOp function) {
  for (auto fill : llvm::to_vector(function.getOps<linalg::FillOp>())) {
    for (OpOperand &use : llvm::make_early_inc_range(fill->getUses()))
      if (auto user = dyn_cast<linalg::LinalgOp>(use.getOwner());
          user && user.isDpsInit(&use) && user->getParentOfType<KernelOp>())
        use.set(OpBuilder(user).clone(*fill)->getResult(0));
    if (isOpTriviallyDead(fill))
      fill.erase();
  }
}

/// Memory for one use of `empty`, in the space of the threads that share it.
static FailureOr<Value> allocate(tensor::EmptyOp empty, Operation *user) {
  OpBuilder b(user);
  Location loc = empty.getLoc();
  RankedTensorType type = empty.getType();
  auto scope = user->getParentOfType<scf::ForallOp>();
  if (!scope)
    return {bufferization::AllocTensorOp::create(b, loc, type,
                                                 empty.getDynamicSizes())};

  SmallVector<int64_t> shape;
  for (int64_t dim : llvm::seq(type.getRank())) {
    FailureOr<int64_t> extent = getMaxExtent(empty, dim);
    if (failed(extent))
      return empty.emitOpError("expected a bounded size in a kernel, found ")
             << type;
    shape.push_back(*extent);
  }
  if (isa<StoreBlocksOp>(user))
    shape.back() = padStagedRow(shape.back(), getElementBytes(type));
  else if (isForallOver<gpu::GPUBlockMappingAttr>(scope))
    padSums(shape);
  auto space = gpu::AddressSpaceAttr::get(
      b.getContext(), isForallOver<gpu::GPUBlockMappingAttr>(scope)
                          ? gpu::AddressSpace::Workgroup
                          : gpu::AddressSpace::Private);
  Value whole = bufferization::AllocTensorOp::create(
      b, loc, type.clone(shape), ValueRange(), /*copy=*/Value(),
      /*size_hint=*/Value(), space);
  SmallVector<OpFoldResult> zeros(shape.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> ones(shape.size(), b.getIndexAttr(1));
  return {tensor::ExtractSliceOp::create(b, loc, type, whole, zeros,
                                         empty.getMixedSizes(), ones)};
}

static LogicalResult prepare(func::FuncOp function) {
  auto ret = dyn_cast<func::ReturnOp>(function.front().getTerminator());
  if (!ret || !function.getBody().hasOneBlock() ||
      !llvm::all_of(function.getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return function.emitOpError("expected one block that returns tensors");
  markOwned(function);
  stateResultSizes(function, ret);
  if (failed(bufferizeCalls(function)))
    return failure();
  splatsToFills(function);
  fillInsideKernels(function);
  splitStridedSlices(function);
  convertSignature(function, ret);
  viewArguments(function);
  writeIntoSlices(function);
  // Each use gets memory of its own, so no buffer is ever written twice.
  for (auto empty : collectOps<tensor::EmptyOp>(function)) {
    for (OpOperand &use : llvm::make_early_inc_range(empty->getUses())) {
      FailureOr<Value> memory = allocate(empty, use.getOwner());
      if (failed(memory))
        return failure();
      use.set(*memory);
    }
    empty.erase();
  }
  return success();
}

/// Upstream shares one global among all constants with the same value. Ours are
/// lowered with their function, so this keeps them apart from those of a host
/// compiler's code.
static void claimGlobals(func::FuncOp function,
                         const DenseSet<Operation *> &older) {
  StringRef called = FP4Dialect::CalledAttrHelper::getNameStr();
  SymbolTable symbols(function->getParentOp());
  for (auto use : collectOps<memref::GetGlobalOp>(function)) {
    Operation *global = symbols.lookup(use.getName());
    if (isOwned(global) && global->hasAttr(called) == function->hasAttr(called))
      continue;
    if (older.contains(global)) {
      global = global->clone();
      global->removeAttr(called);
      SymbolTable::setSymbolVisibility(global,
                                       SymbolTable::Visibility::Private);
      use.setName(symbols.insert(global));
    }
    markOwned(global);
    if (function->hasAttr(called))
      global->setAttr(called, function->getAttr(called));
  }
}

/// Has the kernel that fills the tiles of `op` store each row where it belongs.
static LogicalResult writeUngrouped(UngroupOp op) {
  auto tiles = op.getTiles().getDefiningOp<memref::AllocOp>();
  IRRewriter b(op.getContext());
  DominanceInfo dominance;
  if (!tiles || !dominance.properlyDominates(op.getSources(), tiles))
    return op.emitOpError("expected tiles in a temporary of their own");
  if (!dominance.properlyDominates(op.getBase(), tiles)) {
    // A temporary's sizes and views are free to move, and so is the temporary.
    SetVector<Operation *> slice;
    BackwardSliceOptions options([&](Operation *other) {
      return !dominance.properlyDominates(other, tiles);
    });
    options.inclusive = options.omitBlockArguments = true;
    (void)getBackwardSlice(op.getBase(), &slice, options);
    for (Operation *needed : slice)
      needed->moveBefore(tiles);
  }
  b.setInsertionPoint(tiles);
  b.replaceOpWithNewOp<ViewGroupedOp>(tiles, tiles.getType(), op.getBase(),
                                      op.getSources());
  b.eraseOp(op);
  return success();
}

static LogicalResult bufferize(func::FuncOp function) {
  if (failed(prepare(function)))
    return failure();
  bufferization::OneShotBufferizationOptions options;
  options.memCpyFn = [](OpBuilder &b, Location loc, Value from, Value to) {
    memref::CopyOp::create(b, loc, from, to);
    return success();
  };
  copyStridedRows(function, options);
  DenseSet<Operation *> older(llvm::from_range,
                              llvm::make_pointer_range(*function->getBlock()));
  bufferization::BufferizationState state;
  if (failed(bufferization::runOneShotBufferize(function, options, state)))
    return failure();
  claimGlobals(function, older);
  simplify(function);
  resolveExpansions(function);
  for (UngroupOp op : collectOps<UngroupOp>(function))
    if (failed(writeUngrouped(op)))
      return failure();

  // The copies that remain are real, and are lowered as elementwise ops.
  IRRewriter b(function.getContext());
  for (auto copy : collectOps<memref::CopyOp>(function)) {
    b.setInsertionPoint(copy);
    b.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                         copy.getTarget());
  }
  forwardResults(function);
  return success();
}

namespace {
struct BufferizePass : fp4::impl::BufferizePassBase<BufferizePass> {
  void runOnOperation() override {
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (!function.isExternal() && isOwned(function) &&
          failed(bufferize(function)))
        return signalPassFailure();
  }
};
} // namespace
