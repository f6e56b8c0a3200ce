//===- FP4KernelOps.cpp - Kernels, and what comes before products ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp4;

//===----------------------------------------------------------------------===//
// KernelOp
//===----------------------------------------------------------------------===//

static bool hasRegion(Operation &op) { return op.getNumRegions() != 0; }

Operation *KernelOp::getWorkgroups() {
  auto found = llvm::find_if(*getBody(), hasRegion);
  return found == getBody()->end() ? nullptr : &*found;
}

KernelOp KernelOp::wrap(RewriterBase &rewriter, Operation *workgroups,
                        const Properties &properties) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(workgroups);
  Location loc = workgroups->getLoc();
  auto kernel = KernelOp::create(rewriter, loc, workgroups->getResultTypes(),
                                 ValueRange(), properties);
  rewriter.replaceAllOpUsesWith(workgroups, kernel);
  rewriter.createBlock(&kernel.getRegion());
  rewriter.moveOpBefore(
      workgroups, YieldOp::create(rewriter, loc, workgroups->getResults()));
  return kernel;
}

void KernelOp::trim(RewriterBase &rewriter) {
  Operation *workgroups = getWorkgroups(), *yield = getBody()->getTerminator();
  Properties properties = getProperties();
  rewriter.inlineBlockBefore(getBody(), *this);
  rewriter.replaceOp(*this, yield->getOperands());
  rewriter.eraseOp(yield);
  if (workgroups)
    wrap(rewriter, workgroups, properties);
}

/// Checks that `op`, somewhere in `kernel`, does what its schedule says.
static LogicalResult verifyFollowsSchedule(KernelOp kernel, Operation *op) {
  ScheduleAttr schedule = kernel.getScheduleAttr();
  if (isa<KernelOp>(op))
    return op->emitOpError("expected to be launched by a function, found it "
                           "in another kernel");
  if (!isa<ScaledMatvecOp, ContractOp, LaneContractOp, SharedContractOp>(op))
    return success();
  if (!schedule)
    return op->emitOpError(
        "expected its kernel to have a schedule, found none");
  auto expect = [&](StringRef what, auto expected, auto found) {
    if (expected == found)
      return success();
    return LogicalResult(op->emitOpError("expected ")
                         << what << " of its kernel's schedule, " << expected
                         << ", found " << found);
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](ScaledMatvecOp product) {
        return expect("a copy", Attribute(schedule),
                      product.getSchedule()
                          ? Attribute(product.getScheduleAttr())
                          : UnitAttr::get(op->getContext()));
      })
      .Case([&](ContractOp contract) {
        VectorType matrix = contract.getMatrix().getType();
        return failure(failed(expect("the atom", schedule.getAtom(),
                                     contract.getAtom())) ||
                       failed(expect("the step",
                                     VectorType::get({schedule.getStepRows(),
                                                      schedule.getStepK()},
                                                     matrix.getElementType()),
                                     matrix)) ||
                       failed(expect("a subgroup's vectors",
                                     Schedule(schedule).getSubgroupVectors(),
                                     contract.getType().getDimSize(0))));
      })
      .Case<LaneContractOp, SharedContractOp>([&](auto contract) {
        return expect("the atom", schedule.getAtom(), contract.getAtom());
      });
}

LogicalResult KernelOp::verifyRegions() {
  if (int64_t count = llvm::count_if(*getBody(), hasRegion); count > 1)
    return emitOpError("expected one op with a region, for the workgroups, "
                       "found ")
           << count;
  Operation *yield = getBody()->getTerminator();
  if (yield->getOperandTypes() != getResultTypes())
    return emitOpError("expected to yield (")
           << getResultTypes() << "), found (" << yield->getOperandTypes()
           << ")";
  return failure(getBody()
                     ->walk([&](Operation *op) {
                       return WalkResult(verifyFollowsSchedule(*this, op));
                     })
                     .wasInterrupted());
}

/// Casts and sizes that other patterns leave around the workgroups can only
/// fold with their neighbours outside.
static LogicalResult trimKernel(KernelOp kernel, PatternRewriter &rewriter) {
  Operation *workgroups = kernel.getWorkgroups();
  if (workgroups && workgroups == &kernel.getBody()->front() &&
      workgroups->getNextNode() == kernel.getBody()->getTerminator() &&
      workgroups->getResults() == workgroups->getNextNode()->getOperands())
    return failure();
  kernel.trim(rewriter);
  return success();
}

/// A result has the extents of the tensor that the workgroups write it to.
static LogicalResult resolveDimOfKernel(tensor::DimOp dim,
                                        PatternRewriter &rewriter) {
  auto kernel = dim.getSource().getDefiningOp<KernelOp>();
  if (!kernel)
    return failure();
  Value result = kernel.getBody()->getTerminator()->getOperand(
      cast<OpResult>(dim.getSource()).getResultNumber());
  auto writer = result.getDefiningOp<DestinationStyleOpInterface>();
  Value init =
      writer ? writer.getTiedOpOperand(cast<OpResult>(result))->get() : Value();
  if (!init || init.getParentBlock() == kernel.getBody())
    return failure();
  rewriter.modifyOpInPlace(dim, [&] { dim.getSourceMutable().assign(init); });
  return success();
}

void KernelOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                           MLIRContext *) {
  patterns.add(trimKernel).add(resolveDimOfKernel);
}

//===----------------------------------------------------------------------===//
// StoreBlocksOp
//===----------------------------------------------------------------------===//

LogicalResult StoreBlocksOp::verify() {
  ShapedType source = getSource().getType();
  auto matches = [&](Value output) {
    return cast<ShapedType>(output.getType()).getRank() == source.getRank();
  };
  if (source.getRank() == 0 || getOutputs().empty() ||
      getOutputs().size() > 2 || !llvm::all_of(getOutputs(), matches))
    return emitOpError(
               "expected one or two outputs of the source's rank, found ")
           << getOutputs().getTypes();
  Type first = getElementTypeOrSelf(getOutputs().front());
  bool isValid =
      quantizes()
          ? first.isInteger(8) &&
                isa<Float16Type, BFloat16Type, Float32Type>(
                    source.getElementType()) &&
                getBlockSize(getElementTypeOrSelf(getOutputs().back())) ==
                    getBlockAttr().getInt()
          : first == source.getElementType() && !isFP4(first);
  if (!isValid)
    return emitOpError("expected a copy of whole bytes, or floats into bytes "
                       "and the block's scales; found ")
           << getOperandTypes();
  return success();
}

void StoreBlocksOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (hasPureTensorSemantics())
    return;
  effects.emplace_back(MemoryEffects::Read::get(), &getSourceMutable());
  for (OpOperand &output : getOutputsMutable())
    effects.emplace_back(MemoryEffects::Write::get(), &output);
}

//===----------------------------------------------------------------------===//
// Images
//===----------------------------------------------------------------------===//

static LogicalResult verifyImage(Operation *op, ShapedType image,
                                 int64_t vectorRank) {
  constexpr int64_t tile =
      PrepareVectorsOp::tileK * PrepareVectorsOp::tileVectors;
  if (vectorRank >= 1 && vectorRank <= image.getRank() - 2 &&
      vectorRank >= image.getRank() - 3 && image.getRank() <= 5 &&
      image.getShape().back() == tile &&
      llvm::is_contained({1, 2}, image.getShape().end()[-3]) &&
      isa<Float16Type, BFloat16Type>(image.getElementType()) &&
      image.getRank() >= 4)
    return success();
  return op->emitOpError("expected an image of [L x] K/128 x pieces x N/8 x ")
         << tile << " 16-bit floats for vectors of rank " << vectorRank
         << ", found " << image;
}

LogicalResult PrepareVectorsOp::verify() {
  ShapedType source = getSource().getType();
  Type element = source.getElementType();
  bool isValid = getScales()
                     ? element.isInteger(8) &&
                           getBlockSize(getElementTypeOrSelf(getScales())) &&
                           getScales().getType().getRank() == source.getRank()
                     : isa<Float16Type, BFloat16Type>(element);
  if (!isValid)
    return emitOpError("expected 16-bit floats, or bytes with their scales; "
                       "found ")
           << getOperandTypes();
  return verifyImage(*this, getImage().getType(), source.getRank());
}

void PrepareVectorsOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (hasPureTensorSemantics())
    return;
  for (OpOperand *input : getDpsInputOperands())
    effects.emplace_back(MemoryEffects::Read::get(), input);
  effects.emplace_back(MemoryEffects::Write::get(), &getImageMutable());
}

LogicalResult ViewImageOp::verify() {
  if (getSizes().size() != getType().getNumDynamicDims())
    return emitOpError("expected ")
           << getType().getNumDynamicDims() << " dynamic sizes, found "
           << getSizes().size();
  return verifyImage(*this, getImage().getType(), getType().getRank());
}

LogicalResult
ViewImageOp::reifyResultShapes(OpBuilder &,
                               ReifiedRankedShapedTypeDims &shapes) {
  shapes.push_back(
      getMixedValues(getType().getShape(), getSizes(), getContext()));
  return success();
}
