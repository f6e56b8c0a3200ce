//===- DistributeVectors.cpp - Vectors as lane fragments ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DistributeVectors.h"

#include "LaneEpilogue.h"
#include "Panels.h"
#include "SharedTile.h"
#include "Support/BitBuilder.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;

namespace {
class VectorDistributor : LaneAccess {
public:
  using LaneAccess::LaneAccess;

  LogicalResult distributeWrite(vector::TransferWriteOp write);
  /// The lane's `vectors x rows x partials` of `op`, or null after an error.
  Value distributeSums(SumPartialsOp op);

private:
  /// Sums that the lanes hold after a reduction, each in one place.
  struct ScatteredSums {
    SmallVector<Value> values;
    /// The position of `values[0]` among the lane's sums before the reduction.
    AffineExpr first;
    /// If several lanes hold the same sum, this is zero in the one that stores
    /// it.
    AffineExpr copy;
  };

  Value distributeContract(ContractOp op, Value partials);
  Value distributePartials(Value partials, VectorType fragment);
  ScatteredSums reduce(Location loc, Value partials, AtomAttr atom);

  void copyImage(const OperandRead &operand);
  Value getFragment(const OperandRead &operand, Type element);
  Value getStage(ReadStageOp read);
  /// Whether the matrix unit adds to the sums in place, over all of K.
  bool leavesSumsUnfinished() const {
    return KernelOp(context.kernel).getScheduleAttr().getShareVectors();
  }
};
} // namespace

/// Starts the copies of a step of an image.
void VectorDistributor::copyImage(const OperandRead &operand) {
  FillStageOp fill = ReadStageOp(operand.staged).getFill();
  b.setInsertionPoint(fill);
  AffineExpr zero = b.getAffineConstantExpr(0);
  Access access = locate(operand.read, {zero, zero});
  BitBuilder bits(fill.getLoc(), b);
  CopyToStageOp::create(bits, access.buffer, access.indices,
                        /*condition=*/Value(), fill.getStages(), fill.getStep(),
                        fill.getBarriers(), fill.getSharers());
}

Value VectorDistributor::getFragment(const OperandRead &operand, Type element) {
  if (!operand.staged)
    return loadFragment(operand, element);
  SharedTile tile(context, operand);
  tile.startLoads();
  return tile.readFragment(element);
}

/// The subgroup's section of the stage that `read` stands for.
Value VectorDistributor::getStage(ReadStageOp read) {
  FillStageOp fill = read.getFill();
  BitBuilder bits(fill.getLoc(), OpBuilder(read));
  auto type = cast<MemRefType>(fill.getStages().getType());
  SmallVector<OpFoldResult> offsets(type.getRank(), b.getIndexAttr(0)),
      sizes = getAsIndexOpFoldResult(b.getContext(), type.getShape()),
      strides(type.getRank(), b.getIndexAttr(1));
  offsets[0] = bits.createOrFold<arith::IndexCastUIOp>(
      b.getIndexType(),
      bits.with<arith::RemUIOp>(fill.getStep(), type.getDimSize(0)));
  if (type.getDimSize(1) > 1)
    offsets[1] = bits.with<arith::DivUIOp>(context.subgroup, fill.getSharers());
  sizes[0] = sizes[1] = b.getIndexAttr(1);
  return memref::SubViewOp::create(
      bits,
      memref::SubViewOp::inferRankReducedResultType(
          type.getShape().drop_front(2), type, offsets, sizes, strides),
      fill.getStages(), offsets, sizes, strides);
}

Value VectorDistributor::distributeContract(ContractOp op, Value partials) {
  FailureOr<SmallVector<OperandRead>> operands = getOperandReads(op);
  if (failed(operands))
    return {};
  std::array<Value, 4> inputs;
  const OperandRead &vectors = (*operands)[2];
  ReadStageOp stage = vectors.getImage() ? vectors.staged : vectors.converted;
  // Only the stages of an image have barriers.
  bool isStaged = stage && stage.getFill().getStep() &&
                  vectors.isConverted == !stage.getFill().getBarriers();
  if (describe(op.getAtom().getKind()).readsSharedMemory() && !isStaged) {
    op.emitOpError(
        "expected its vectors in a stage; run --fp4-stage-steps first");
    return {};
  }
  for (auto [index, operand] : llvm::enumerate(*operands))
    if (operand.getImage())
      copyImage(operand);
    else
      inputs[index] =
          getFragment(operand, getElementTypeOrSelf(op->getOperand(index + 1)));
  if (vectors.isConverted) {
    FillStageOp fill = stage.getFill();
    b.setInsertionPoint(fill);
    ConvertToStageOp::create(b, fill.getLoc(), inputs[2], inputs[3],
                             fill.getStages(), fill.getStep(),
                             fill.getSharers());
  }

  b.setInsertionPoint(op);
  if (stage)
    return SharedContractOp::create(
        b, op.getLoc(), partials, inputs[0], inputs[1], getStage(stage),
        op.getAtom(), /*in_flight=*/false,
        /*decoded_vectors=*/op.getVectorScales() != nullptr);
  return LaneContractOp::create(b, op.getLoc(), partials, inputs[0], inputs[1],
                                inputs[2], inputs[3], op.getAtom(),
                                leavesSumsUnfinished());
}

Value VectorDistributor::distributeSums(SumPartialsOp op) {
  AtomLayout layout = op.getAtom().getLayout();
  VectorType type = op.getPartials().getType();
  Value partials = distributePartials(
      op.getPartials(),
      VectorType::get({type.getDimSize(0) / layout.sumVectors.getLanes(),
                       type.getDimSize(1) / layout.sumRows.getLanes(),
                       layout.partials.run},
                      b.getF32Type()));
  b.setInsertionPoint(op);
  return partials && leavesSumsUnfinished()
             ? FinishSumsOp::create(b, op.getLoc(), partials)
             : partials;
}

/// The lane's fragment of `partials`, or null after an error.
Value VectorDistributor::distributePartials(Value partials,
                                            VectorType fragment) {
  Location loc = partials.getLoc();
  if (matchPattern(partials, m_AnyZeroFloat())) {
    b.setInsertionPointAfterValue(context.lane);
    return arith::ConstantOp::create(b, loc, b.getZeroAttr(fragment));
  }
  if (auto contract = partials.getDefiningOp<ContractOp>()) {
    Value start = distributePartials(contract.getPartials(), fragment);
    return start ? distributeContract(contract, start) : Value();
  }

  auto loop = partials.getDefiningOp<scf::ForOp>();
  ContractOp contract;
  if (loop && loop.getNumResults() == 1 && partials.hasOneUse())
    contract = loop.getYieldedValues()[0].getDefiningOp<ContractOp>();
  if (!contract || contract.getPartials() != loop.getRegionIterArg(0) ||
      !contract->hasOneUse() || !contract.getPartials().hasOneUse()) {
    emitError(loc, "expected partial sums that start from zero and pass only "
                   "through 'fp4.contract'");
    return {};
  }
  Value start = distributePartials(loop.getInitArgs()[0], fragment);
  if (!start)
    return {};
  loop.getInitArgsMutable().assign(start);
  loop.getRegionIterArg(0).setType(fragment);
  partials.setType(fragment);
  Value next = distributeContract(contract, loop.getRegionIterArg(0));
  if (!next)
    return {};
  b.replaceOp(contract, next);
  return partials;
}

/// Sums over the lanes. In each round a lane gives half of its sums to a
/// partner and takes the other half, so four sums on 32 lanes cost 6 shuffles
/// and not 20. Every sum is added in the same order, wherever it ends.
VectorDistributor::ScatteredSums
VectorDistributor::reduce(Location loc, Value partials, AtomAttr atom) {
  ScatteredSums sums{
      {}, b.getAffineConstantExpr(0), b.getAffineConstantExpr(0)};
  SmallVector<Value> &values = sums.values;
  auto type = cast<VectorType>(partials.getType());
  for (int64_t vector : llvm::seq(type.getDimSize(0)))
    for (int64_t row : llvm::seq(type.getDimSize(1)))
      values.push_back(vector::ReductionOp::create(
          b, loc, vector::CombiningKind::ADD,
          vector::ExtractOp::create(b, loc, partials, ArrayRef{vector, row}),
          arith::FastMathFlags::reassoc));
  DimLayout layout = atom.getLayout().partials;
  if (layout.getLanes() == 1)
    return sums;
  Value zero = arith::ConstantOp::create(b, loc, b.getF32FloatAttr(0));
  values.resize(llvm::PowerOf2Ceil(values.size()), zero);

  // Each round pairs the lanes that differ in one bit of one digit.
  SmallVector<int32_t> partners;
  for (LaneDigit digit : layout.digits)
    for (int64_t half = digit.radix / 2; half > 0; half /= 2)
      partners.push_back(static_cast<int32_t>(half * digit.laneStride));
  // A lane off the diagonal holds nothing, so it must not store. The diagonal
  // may also tell rows apart.
  for (LaneDigit digit : {layout.digits[0], layout.digits[1],
                          atom.getLayout().sumRows.digits[1]}) {
    if (int64_t low = digit.laneStride & -digit.laneStride;
        low != digit.laneStride)
      sums.copy = sums.copy + (laneExpr.floorDiv(low) +
                               getDigit(digit, laneExpr) * (digit.radix - 1)) %
                                  digit.radix;
  }
  for (int32_t partner : partners) {
    auto exchange = [&](Value kept, Value given) -> Value {
      auto shuffle = gpu::ShuffleOp::create(
          b, loc, given, partner, static_cast<int32_t>(atom.getSubgroupSize()),
          gpu::ShuffleMode::XOR);
      return arith::AddFOp::create(b, loc, kept, shuffle.getShuffleResult());
    };
    AffineExpr side = getDigit({2, partner}, laneExpr);
    if (values.size() == 1) {
      values[0] = exchange(values[0], values[0]);
      sums.copy = sums.copy + side;
      continue;
    }
    size_t kept = values.size() / 2;
    Value isLow = isBelow(loc, atLane(loc, side), b.getIndexAttr(1));
    for (size_t index : llvm::seq(kept)) {
      Value low = values[index], high = values[index + kept];
      Value mine = arith::SelectOp::create(b, loc, isLow, low, high);
      values[index] =
          exchange(mine, arith::SelectOp::create(b, loc, isLow, high, low));
    }
    values.truncate(kept);
    sums.first = sums.first + side * static_cast<int64_t>(kept);
  }
  return sums;
}

LogicalResult
VectorDistributor::distributeWrite(vector::TransferWriteOp write) {
  auto sum = write.getVector().getDefiningOp<SumPartialsOp>();
  if (!sum || !sum->hasOneUse() || write.getMask() ||
      !isa<MemRefType>(write.getBase().getType()))
    return write.emitOpError(
        "expected an unmasked write of 'fp4.sum_partials' to a memref");
  AtomLayout layout = sum.getAtom().getLayout();
  Value partials = distributeSums(sum);
  if (!partials)
    return failure();
  int64_t vectors = cast<VectorType>(partials.getType()).getDimSize(0),
          rows = cast<VectorType>(partials.getType()).getDimSize(1);

  Location loc = write.getLoc();
  b.setInsertionPoint(write);
  ScatteredSums sums = reduce(loc, partials, sum.getAtom());
  for (auto [index, value] : llvm::enumerate(sums.values)) {
    AffineExpr flat = sums.first + static_cast<int64_t>(index);
    std::array<AffineExpr, 2> position = {
        getTileIndex(layout.sumVectors, laneExpr, flat.floorDiv(rows)),
        getTileIndex(layout.sumRows, laneExpr, flat % rows)};
    Access access =
        locate(write, ArrayRef(position).take_back(sum.getType().getRank()));
    Value stores =
        both(loc, access.isInside,
             isBelow(loc, atLane(loc, sums.copy), b.getIndexAttr(1)));
    if (sum.getType().getRank() == 1)
      stores = both(loc, stores,
                    isBelow(loc, atLane(loc, position[0]), b.getIndexAttr(1)));
    if (!llvm::isPowerOf2_64(vectors * rows))
      stores =
          both(loc, stores,
               isBelow(loc, atLane(loc, flat), b.getIndexAttr(vectors * rows)));
    OpBuilder inside = scf::IfOp::create(b, loc, stores).getThenBodyBuilder();
    memref::StoreOp::create(inside, loc, value, access.buffer, access.indices);
  }
  b.eraseOp(write);
  b.eraseOp(sum);
  return success();
}

LogicalResult fp4::distributeVectors(const LaneContext &context) {
  // A thread's own vectors are 1-D, and involve no contraction.
  LaneAccess thread(context);
  for (auto read : collectOps<vector::TransferReadOp>(context.kernel))
    if (std::optional<OperandRead> block = getBlockRead(read))
      thread.lowerBlockRead(*block);

  if (failed(multiplyInPanels(context)))
    return failure();
  VectorDistributor distributor(context);
  for (auto write : collectOps<vector::TransferWriteOp>(context.kernel))
    if (write.getVectorType().getRank() == 1 && !write.hasOutOfBoundsDim() &&
        !write.getMask() && !write.getVector().getDefiningOp<SumPartialsOp>())
      thread.lowerBlockWrite(write);
    else if (failed(distributor.distributeWrite(write)))
      return failure();

  for (linalg::GenericOp epilogue : collectRegisterEpilogues(context.kernel)) {
    IRMapping fragments;
    for (SumPartialsOp sums : getSums(epilogue)) {
      fragments.map(sums.getResult(), distributor.distributeSums(sums));
      if (!fragments.lookup(sums.getResult()))
        return failure();
    }
    distributeEpilogue(context, epilogue, fragments);
  }

  for (auto store : collectOps<memref::StoreOp>(context.kernel))
    thread.resolveGrouping(store);

  // The lanes' own ops have replaced these. They have side effects, so nothing
  // else would erase them.
  context.kernel->walk<WalkOrder::PostOrder, ReverseIterator>(
      [](Operation *op) {
        if (op->use_empty() && isa<SumPartialsOp, ContractOp, vector::BitCastOp,
                                   ReadStageOp, FillStageOp>(op))
          op->erase();
      });
  return success();
}
