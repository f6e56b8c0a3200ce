//===- BufferizableOpInterfaceImpl.cpp - Bufferization --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Dialect/IR/FP4.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::fp4;

/// Whether `buffer` is known to hold two elements a byte.
static bool isViewOfBytes(Value buffer) {
  while (isa_and_nonnull<ViewLikeOpInterface, UnswizzleOp>(
      buffer.getDefiningOp())) {
    if (buffer.getDefiningOp<FromBytesOp>())
      return true;
    buffer = buffer.getDefiningOp()->getOperand(0);
  }
  return false;
}

namespace {
/// An op that works in place on its outputs.
template <typename OpT>
struct InPlaceModel
    : DstBufferizableOpInterfaceExternalModel<InPlaceModel<OpT>, OpT> {
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value> buffers = op->getOperands();
    for (auto [index, operand] : llvm::enumerate(buffers)) {
      if (!isa<TensorType>(operand.getType()))
        continue;
      FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
      if (failed(buffer))
        return failure();
      if (isFP4(buffer->getType()) && !isViewOfBytes(*buffer))
        return op->emitOpError("expected operand ")
               << index << " to come from 'fp4.from_bytes', found "
               << buffer->getType() << ", whose packing is unknown";
      operand = *buffer;
    }
    mlir::clone(rewriter, op, TypeRange(), buffers);
    replaceOpWithBufferizedValues(
        rewriter, op, ValueRange(buffers).take_back(op->getNumResults()));
    return success();
  }
};

/// A view of its first operand that no strides describe. It reads any others.
template <typename OpT>
struct OpaqueViewModel
    : BufferizableOpInterface::ExternalModel<OpaqueViewModel<OpT>, OpT> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &operand,
                              const AnalysisState &) const {
    return operand.getOperandNumber() != 0;
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    if (operand.getOperandNumber() != 0)
      return {};
    return {{op->getResult(0), BufferRelation::Unknown}};
  }

  /// Upstream's stores would not find the right bits.
  bool isWritable(Operation *, Value, const AnalysisState &) const {
    return false;
  }

  FailureOr<BufferLikeType>
  getBufferType(Operation *op, Value value, const BufferizationOptions &options,
                const BufferizationState &state,
                SmallVector<Value> &invocationStack) const {
    FailureOr<BufferLikeType> bytes = bufferization::getBufferType(
        op->getOperand(0), options, state, invocationStack);
    if (failed(bytes))
      return failure();
    return cast<BufferLikeType>(getMemRefTypeWithStaticIdentityLayout(
        cast<TensorType>(value.getType()),
        cast<BaseMemRefType>(*bytes).getMemorySpace()));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    FailureOr<BufferLikeType> type =
        bufferization::getBufferType(op->getResult(0), options, state);
    SmallVector<Value> operands = op->getOperands();
    for (Value &operand : operands) {
      if (!isa<TensorType>(operand.getType()))
        continue;
      FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
      if (failed(buffer) || failed(type))
        return failure();
      operand = *buffer;
    }
    replaceOpWithBufferizedValues(
        rewriter, op,
        mlir::clone(rewriter, op, Type(*type), operands)->getResults());
    return success();
  }
};
/// A kernel's result is the buffer of what it yields.
struct KernelModel
    : BufferizableOpInterface::ExternalModel<KernelModel, KernelOp> {
  static OpOperand &getYielded(Operation *op, Value result) {
    return cast<KernelOp>(op).getBody()->getTerminator()->getOpOperand(
        cast<OpResult>(result).getResultNumber());
  }

  AliasingOpOperandList getAliasingOpOperands(Operation *op, Value result,
                                              const AnalysisState &) const {
    return {{&getYielded(op, result), BufferRelation::Equivalent}};
  }

  FailureOr<BufferLikeType>
  getBufferType(Operation *op, Value result,
                const BufferizationOptions &options,
                const BufferizationState &state,
                SmallVector<Value> &invocationStack) const {
    return bufferization::getBufferType(getYielded(op, result).get(), options,
                                        state, invocationStack);
  }

  /// The workgroups are bufferized by now, so they have no results, and their
  /// buffers are among the ops that leave.
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    cast<KernelOp>(op).trim(rewriter);
    return success();
  }
};

struct YieldModel
    : BufferizableOpInterface::ExternalModel<YieldModel, YieldOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  bool mustBufferizeInPlace(Operation *, OpOperand &,
                            const AnalysisState &) const {
    return true;
  }
  AliasingValueList getAliasingValues(Operation *op, OpOperand &value,
                                      const AnalysisState &) const {
    return {{op->getParentOp()->getResult(value.getOperandNumber()),
             BufferRelation::Equivalent}};
  }
  /// The kernel replaces it.
  LogicalResult bufferize(Operation *, RewriterBase &,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    return success();
  }
};

} // namespace

void fp4::registerBufferizableOpInterfaceExternalModels(
    DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FP4Dialect *) {
    ScaledMatvecOp::attachInterface<InPlaceModel<ScaledMatvecOp>>(*context);
    StoreBlocksOp::attachInterface<InPlaceModel<StoreBlocksOp>>(*context);
    PrepareVectorsOp::attachInterface<InPlaceModel<PrepareVectorsOp>>(*context);
    ViewImageOp::attachInterface<OpaqueViewModel<ViewImageOp>>(*context);
    GroupExpertsOp::attachInterface<InPlaceModel<GroupExpertsOp>>(*context);
    UngroupOp::attachInterface<InPlaceModel<UngroupOp>>(*context);
    ViewGroupedOp::attachInterface<OpaqueViewModel<ViewGroupedOp>>(*context);
    KernelOp::attachInterface<KernelModel>(*context);
    YieldOp::attachInterface<YieldModel>(*context);
    FromBytesOp::attachInterface<OpaqueViewModel<FromBytesOp>>(*context);
    UnswizzleOp::attachInterface<OpaqueViewModel<UnswizzleOp>>(*context);
  });
}
