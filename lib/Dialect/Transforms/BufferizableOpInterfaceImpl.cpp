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
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>()) {
    if (isa<FromBytesOp>(view))
      return true;
    buffer = view.getViewSource();
  }
  return false;
}

namespace {
struct ScaledMatvecModel
    : DstBufferizableOpInterfaceExternalModel<ScaledMatvecModel,
                                              ScaledMatvecOp> {
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value> buffers;
    for (OpOperand &operand : op->getOpOperands()) {
      FailureOr<Value> buffer =
          getBuffer(rewriter, operand.get(), options, state);
      if (failed(buffer))
        return failure();
      if (isFP4(buffer->getType()) && !isViewOfBytes(*buffer))
        return op->emitOpError("expected the ")
               << cast<ScaledMatvecOp>(op).getOperandName(operand)
               << " to come from 'fp4.from_bytes', found " << buffer->getType()
               << ", whose packing is unknown";
      buffers.push_back(*buffer);
    }
    mlir::clone(rewriter, op, TypeRange(), buffers);
    replaceOpWithBufferizedValues(rewriter, op, buffers.back());
    return success();
  }
};

struct FromBytesModel
    : BufferizableOpInterface::ExternalModel<FromBytesModel, FromBytesOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return false;
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &,
                                      const AnalysisState &) const {
    return {{op->getResult(0), BufferRelation::Unknown}};
  }

  /// Upstream's stores would write a byte an element.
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
    // The view's strides are those of the bytes, so its own stay opaque.
    return cast<BufferLikeType>(getMemRefTypeWithFullyDynamicLayout(
        cast<TensorType>(value.getType()),
        cast<BaseMemRefType>(*bytes).getMemorySpace()));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    FailureOr<Value> bytes =
        getBuffer(rewriter, op->getOperand(0), options, state);
    FailureOr<BufferLikeType> type =
        bufferization::getBufferType(op->getResult(0), options, state);
    if (failed(bytes) || failed(type))
      return failure();
    replaceOpWithNewBufferizedOp<FromBytesOp>(rewriter, op, *type, *bytes);
    return success();
  }
};
} // namespace

void fp4::registerBufferizableOpInterfaceExternalModels(
    DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FP4Dialect *) {
    ScaledMatvecOp::attachInterface<ScaledMatvecModel>(*context);
    FromBytesOp::attachInterface<FromBytesModel>(*context);
  });
}
