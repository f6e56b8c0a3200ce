//===- OutlineProducts.cpp - Take products out of host code ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A cluster is a run of products and their elementwise consumers, which becomes
// one function. Ops that give FP4, or that cost nothing, belong to no cluster:
// each function gets a copy of those it uses, so only bytes cross a call.
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Dialect/Utils/TensorUtils.h"
#include "Placement.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;

static bool isFP4Op(Operation *op) {
  return isa_and_nonnull<FP4Dialect>(op->getDialect());
}

/// `op`'s operands, and the outer values that its regions use.
static SetVector<Value> getInputs(Operation *op) {
  SetVector<Value> inputs;
  op->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      if (!op->isAncestor(operand.getParentRegion()->getParentOp()))
        inputs.insert(operand);
  });
  return inputs;
}

namespace {
/// Builds a function on tensors that computes some of the host's values.
class Outliner {
public:
  /// `isCopied` says which ops it holds. Other values become arguments.
  Outliner(Operation *anchor, function_ref<bool(Operation *)> isCopied)
      : anchor(anchor), isCopied(isCopied),
        function(func::FuncOp::create(
            anchor->getLoc(), "products",
            FunctionType::get(anchor->getContext(), {}, {}))),
        b(OpBuilder::atBlockEnd(function->addEntryBlock())) {}

  /// `value` in the function, a tensor even if it was a memref. Null after an
  /// error.
  Value import(Value value);
  /// The same for the results of `op`.
  Operation *copy(Operation *op, TypeRange types);
  /// Ends the function with `results`, and calls it after the anchor.
  func::CallOp finish(ValueRange results, SymbolTable &symbols);

private:
  Value addArgument(Value value);

  Operation *anchor;
  function_ref<bool(Operation *)> isCopied;
  OwningOpRef<func::FuncOp> function;
  OpBuilder b;
  IRMapping mapping;
  SmallVector<Value> arguments;
};
} // namespace

static Type asTensor(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer
             ? RankedTensorType::get(buffer.getShape(), buffer.getElementType())
             : type;
}

Value Outliner::addArgument(Value value) {
  Type type = asTensor(value.getType());
  auto buffer = dyn_cast<MemRefType>(value.getType());
  if (isFP4(type))
    emitError(value.getLoc(), "expected the host's FP4 data as bytes given to "
                              "'fp4.from_bytes'; found ")
        << value.getType() << ", whose packing is unknown";
  else if (!canPass(type) || (buffer && !buffer.isStrided()))
    emitError(value.getLoc(), "expected a number, a plain tensor or a strided "
                              "memref for fp4 ops, found ")
        << value.getType();
  else
    return function->front().addArgument(
        type, arguments.emplace_back(value).getLoc());
  return {};
}

Operation *Outliner::copy(Operation *op, TypeRange types) {
  if (!llvm::all_of(getInputs(op), [&](Value input) { return import(input); }))
    return nullptr;
  if (llvm::none_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>))
    return b.clone(*op, mapping);

  // Each op on memrefs has a twin on tensors, with the same properties.
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return mapping.lookup(operand);
      });
  OperationState state(op->getLoc(), op->getName(), operands, types,
                       op->getAttrs());
  if (!isFP4Op(op))
    state.name = OperationName(
        isa<memref::SubViewOp>(op) ? tensor::ExtractSliceOp::getOperationName()
        : isa<memref::ExpandShapeOp>(op)
            ? tensor::ExpandShapeOp::getOperationName()
        : isa<memref::CollapseShapeOp>(op)
            ? tensor::CollapseShapeOp::getOperationName()
        : isa<memref::DimOp>(op) ? tensor::DimOp::getOperationName()
                                 : tensor::CastOp::getOperationName(),
        op->getContext());
  Operation *twin = b.create(state);
  mapping.map(op->getResults(), twin->getResults());
  return twin;
}

Value Outliner::import(Value value) {
  if (mapping.contains(value))
    return mapping.lookup(value);
  Operation *op = value.getDefiningOp();
  if (!op || !isCopied(op)) {
    mapping.map(value, addArgument(value));
    return mapping.lookup(value);
  }
  return copy(op, llvm::map_to_vector(op->getResultTypes(), asTensor))
             ? mapping.lookup(value)
             : nullptr;
}

func::CallOp Outliner::finish(ValueRange results, SymbolTable &symbols) {
  func::ReturnOp::create(b, anchor->getLoc(), results);
  func::FuncOp callee = function.release();
  callee.setType(
      b.getFunctionType(callee.front().getArgumentTypes(), results.getTypes()));
  if (auto caller = anchor->getParentOfType<FunctionOpInterface>())
    callee.setName((caller.getName() + "_products").str());
  callee.setPrivate();
  markOwned(callee);
  callee->setAttr(FP4Dialect::CalledAttrHelper::getNameStr(), b.getUnitAttr());
  symbols.insert(callee);

  b.setInsertionPointAfter(anchor);
  for (Value &argument : arguments)
    if (isa<MemRefType>(argument.getType()))
      argument = bufferization::ToTensorOp::create(
          b, anchor->getLoc(), asTensor(argument.getType()), argument,
          /*restrict=*/true);
  return func::CallOp::create(b, anchor->getLoc(), callee, arguments);
}

static bool isView(Operation *op) {
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp, memref::CastOp, memref::CollapseShapeOp,
             memref::ExpandShapeOp, memref::SubViewOp>(op);
}

/// Whether each function that needs `op` gets a copy of it.
static bool isRepeatable(Operation *op) {
  // FP4 and swizzled data exist only inside our functions.
  if (isView(op) || isa<tensor::DimOp, memref::DimOp>(op)) {
    Operation *source = op->getOperand(0).getDefiningOp();
    return isFP4(op->getOperand(0).getType()) ||
           (source && (isFP4Op(source) || isView(source)) &&
            isRepeatable(source));
  }
  if (isa<arith::ConstantOp>(op)) {
    Attribute value = cast<arith::ConstantOp>(op).getValue();
    return isFP4(op->getResult(0).getType()) || !isa<ElementsAttr>(value) ||
           isa<SplatElementsAttr>(value);
  }
  if (auto fill = dyn_cast<linalg::FillOp>(op))
    return fill.hasPureTensorSemantics() &&
           fill.output().getDefiningOp<tensor::EmptyOp>();
  if (auto broadcast = dyn_cast<linalg::BroadcastOp>(op))
    return broadcast.hasPureTensorSemantics() && canPlace(op);
  return isa<QuantizeOp, SwizzleOp, UnswizzleOp, FromBytesOp, ToBytesOp,
             tensor::EmptyOp, tensor::SplatOp>(op);
}

static LogicalResult outlineOnBuffers(ScaledMatvecOp op, SymbolTable &symbols) {
  Outliner outliner(op, isRepeatable);
  Operation *product = outliner.copy(op, asTensor(op.getInit().getType()));
  if (!product)
    return failure();
  func::CallOp call = outliner.finish(product->getResults(), symbols);
  OpBuilder b(call->getBlock(), std::next(call->getIterator()));
  // The mark lets the kernel write straight to `outs`.
  markOwned(bufferization::MaterializeInDestinationOp::create(
      b, op.getLoc(), /*result=*/Type(), call.getResult(0), op.getInit(),
      /*restrict=*/false, /*writable=*/true));
  SmallVector<Operation *> producers;
  for (Value operand : op->getOperands())
    if (Operation *producer = operand.getDefiningOp())
      producers.push_back(producer);
  op.erase();
  eraseUnused(producers);
  return success();
}

namespace {
class Cluster {
public:
  bool isUsedBy(Operation *op) const {
    return llvm::any_of(getInputs(op), [&](Value input) {
      return ops.contains(input.getDefiningOp());
    });
  }
  void add(Operation *op, bool isMember) {
    ops.insert(op);
    if (isMember)
      members.insert(op);
  }
  LogicalResult outline(SymbolTable &symbols);

private:
  /// The members, and the repeatable ops that use them, in order.
  SetVector<Operation *> ops;
  DenseSet<Operation *> members;
};
} // namespace

LogicalResult Cluster::outline(SymbolTable &symbols) {
  // What the host goes on using is a result, or else is computed after the
  // call.
  SmallVector<Value> results;
  SetVector<Operation *> kept;
  for (Operation *op : llvm::reverse(ops))
    for (Value result : op->getResults()) {
      if (llvm::all_of(result.getUsers(), [&](Operation *user) {
            user = op->getBlock()->findAncestorOpInBlock(*user);
            return ops.contains(user) && !kept.contains(user);
          }))
        continue;
      // A view as a result would be a copy.
      if (members.contains(op) && !isFP4(result.getType()) && !isView(op))
        results.insert(results.begin(), result);
      else
        kept.insert(op);
    }

  if (!results.empty()) {
    auto isCopied = [&](Operation *op) {
      return ops.contains(op) || isRepeatable(op);
    };
    Outliner outliner(ops.back(), isCopied);
    SmallVector<Value> returned;
    for (Value result : results)
      if (!returned.emplace_back(outliner.import(result)))
        return failure();
    func::CallOp call = outliner.finish(returned, symbols);
    for (Operation *op : kept)
      op->moveAfter(call);
    for (auto [result, replacement] : llvm::zip(results, call.getResults()))
      result.replaceAllUsesWith(replacement);
  }
  eraseUnused(ops.takeVector());
  members.clear();
  return success();
}

/// Whether `op` must run in a kernel, and not only serve a product.
static bool startsCluster(Operation *op) {
  if (isa<ScaledMatvecOp, DequantizeOp>(op))
    return true;
  return isFP4Op(op) && llvm::any_of(op->getResults(), [](Value result) {
           return isa<TensorType>(result.getType()) &&
                  !isFP4(result.getType()) &&
                  llvm::any_of(result.getUsers(), [](Operation *user) {
                    return !isFP4Op(user) && !isRepeatable(user);
                  });
         });
}

static bool isEpilogue(Operation *op) {
  return !isRepeatable(op) && canPlace(op) && op->getNumResults() != 0 &&
         isa<TensorType>(op->getResult(0).getType());
}

/// Asks `outs` for a product's size. A sum that is needed for no more than that
/// would be a result, and be parted from its epilogue.
static void forwardSize(Operation *op) {
  if (auto size = dyn_cast<tensor::DimOp>(op))
    while (auto product = size.getSource().getDefiningOp<ScaledMatvecOp>())
      size.getSourceMutable().assign(product.getInit());
}

static LogicalResult outlineBlock(Block &block, SymbolTable &symbols) {
  Cluster cluster;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    forwardSize(&op);
    bool isUser = cluster.isUsedBy(&op);
    auto product = dyn_cast<ScaledMatvecOp>(op);
    if (product && product.hasPureBufferSemantics()) {
      if (failed(cluster.outline(symbols)) ||
          failed(outlineOnBuffers(product, symbols)))
        return failure();
    } else if (startsCluster(&op) || (isUser && isEpilogue(&op))) {
      cluster.add(&op, /*isMember=*/true);
    } else if (isUser && (isRepeatable(&op) || isa<tensor::DimOp>(op))) {
      cluster.add(&op, /*isMember=*/false);
    } else if ((isUser || !isMemoryEffectFree(&op)) &&
               failed(cluster.outline(symbols))) {
      return failure();
    }
  }
  return cluster.outline(symbols);
}

LogicalResult fp4::outlineProducts(Operation *root, SymbolTable &symbols) {
  SetVector<Block *> blocks;
  WalkResult placed = root->walk([&](Operation *op) -> WalkResult {
    if (!isFP4Op(op))
      return success();
    if (op == root || op->getParentOfType<gpu::LaunchOp>() ||
        op->getParentOfType<linalg::LinalgOp>())
      return op->emitOpError("expected a function's code around it, found '")
             << op->getParentOp()->getName() << "'";
    blocks.insert(op->getBlock());
    return success();
  });
  if (placed.wasInterrupted())
    return failure();
  // Outlining erases dead ops, and with them perhaps a block.
  while (!blocks.empty()) {
    Block *next = blocks.pop_back_val();
    bool exists = root->walk([&](Block *block) {
                        return WalkResult(failure(block == next));
                      })
                      .wasInterrupted();
    if (exists && failed(outlineBlock(*next, symbols)))
      return failure();
  }

  auto getLeftovers = [&] {
    return llvm::filter_to_vector(collectOps<Operation *>(root), isFP4Op);
  };
  eraseUnused(getLeftovers());
  if (getLeftovers().empty())
    return success();
  Operation *op = getLeftovers().back();
  InFlightDiagnostic error =
      op->emitOpError("expected only fp4 ops to use it, found the host's");
  for (Operation *user : op->getUsers())
    error.attachNote(user->getLoc()) << "used by '" << user->getName() << "'";
  return error;
}
