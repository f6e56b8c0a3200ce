//===- DistributeVectors.cpp - Vectors as lane fragments ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DistributeVectors.h"

#include "SharedTile.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;

namespace {
class VectorDistributor : LaneAccess {
public:
  using LaneAccess::LaneAccess;

  LogicalResult distributeWrite(vector::TransferWriteOp write);

private:
  /// Sums that the lanes hold after a reduction, each in one place.
  struct ScatteredSums {
    SmallVector<Value> values;
    /// The position of `values[0]` among the lane's sums before the reduction.
    AffineExpr first;
    /// Zero in the one lane that stores a sum which several hold.
    AffineExpr copy;
  };

  Value distributeContract(ContractOp op, Value partials);
  Value distributePartials(Value partials, VectorType fragment);
  ScatteredSums reduce(Location loc, Value partials, AtomAttr atom);

  /// By input and type. Products run one after another, so they share them.
  DenseMap<std::pair<size_t, Type>, Value> slots;
};
} // namespace

Value VectorDistributor::distributeContract(ContractOp op, Value partials) {
  FailureOr<SmallVector<OperandRead>> operands =
      getOperandReads(op, context.kernel);
  if (failed(operands))
    return {};
  std::array<Value, 4> inputs;
  std::array<std::optional<SharedTile>, 4> tiles;
  auto getElement = [&](size_t index) {
    return getElementTypeOrSelf(op->getOperand(index + 1));
  };
  for (auto [index, operand] : llvm::enumerate(*operands)) {
    LoadPlan plan = operand.planLoads(context.chip);
    bool isAligned = operand.getKnownAlignment() >= plan.bytes;
    if (plan.kind == LoadPlan::Shared && isAligned)
      tiles[index].emplace(context, operand, plan.bytes, op);
    else
      inputs[index] = loadFragment(operand, getElement(index));
  }

  b.setInsertionPoint(op);
  auto getSlots = [&](size_t index, const SharedTile &tile) {
    Value &memory = slots[{index, tile.getSlotsType()}];
    if (!memory)
      memory = gpu::LaunchOp(context.kernel)
                   .addWorkgroupAttribution(tile.getSlotsType(), op.getLoc());
    return memory;
  };
  if (llvm::any_of(tiles, [](const auto &tile) { return tile.has_value(); })) {
    // Other lanes may still be reading the step before.
    SyncSubgroupOp::create(b, op.getLoc());
    int64_t loads = 0;
    for (auto [index, tile] : llvm::enumerate(tiles))
      loads += tile ? tile->startLoads(getSlots(index, *tile)) : 0;
    AwaitLoadsOp::create(b, op.getLoc(), /*pending=*/0, loads);
    SyncSubgroupOp::create(b, op.getLoc());
    for (auto [index, tile] : llvm::enumerate(tiles))
      if (tile)
        inputs[index] =
            tile->readFragment(getSlots(index, *tile), getElement(index));
  }
  return LaneContractOp::create(b, op.getLoc(), partials, inputs[0], inputs[1],
                                inputs[2], inputs[3], op.getSchedule());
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
  if (layout.lanes == 1)
    return sums;
  bool isDiagonal = atom.getLayout().isDiagonal;
  if (isDiagonal)
    sums.copy = (laneExpr + laneExpr.floorDiv(8) * 3) % 4;
  Value zero = arith::ConstantOp::create(b, loc, b.getF32FloatAttr(0));
  values.resize(llvm::PowerOf2Ceil(values.size()), zero);

  for (int64_t half = layout.lanes / 2; half > 0; half /= 2) {
    int64_t distance = half * layout.laneStride;
    auto partner = static_cast<int32_t>(distance + (isDiagonal ? half / 2 : 0));
    auto exchange = [&](Value kept, Value given) -> Value {
      auto shuffle = gpu::ShuffleOp::create(
          b, loc, given, partner, static_cast<int32_t>(atom.getSubgroupSize()),
          gpu::ShuffleMode::XOR);
      return arith::AddFOp::create(b, loc, kept, shuffle.getShuffleResult());
    };
    AffineExpr side = laneExpr.floorDiv(distance) % 2;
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
  VectorType type = sum.getPartials().getType();
  int64_t vectors = type.getDimSize(0) / layout.sumVectors.lanes;
  int64_t rows = type.getDimSize(1) / layout.sumRows.lanes;
  Value partials = distributePartials(
      sum.getPartials(),
      VectorType::get({vectors, rows, layout.partials.run}, b.getF32Type()));
  if (!partials)
    return failure();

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
    if (std::optional<OperandRead> block = getBlockRead(read, context.kernel))
      thread.lowerBlockRead(*block);

  VectorDistributor distributor(context);
  for (auto write : collectOps<vector::TransferWriteOp>(context.kernel))
    if (write.getVectorType().getRank() == 1 && !write.hasOutOfBoundsDim() &&
        !write.getMask() && !write.getVector().getDefiningOp<SumPartialsOp>())
      thread.lowerBlockWrite(write);
    else if (failed(distributor.distributeWrite(write)))
      return failure();
  return success();
}
