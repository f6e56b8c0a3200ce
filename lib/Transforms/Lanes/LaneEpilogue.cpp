//===- LaneEpilogue.cpp - Epilogues on the sums in registers --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LaneEpilogue.h"

#include "Support/BitBuilder.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::fp4;

SetVector<SumPartialsOp> fp4::getSums(linalg::GenericOp epilogue) {
  SetVector<SumPartialsOp> all;
  for (auto extract : epilogue.getBody()->getOps<vector::ExtractOp>())
    if (auto sums = extract.getSource().getDefiningOp<SumPartialsOp>())
      all.insert(sums);
  return all;
}

SmallVector<linalg::GenericOp> fp4::collectRegisterEpilogues(KernelOp kernel) {
  return llvm::filter_to_vector(
      collectOps<linalg::GenericOp>(kernel),
      [](linalg::GenericOp op) { return !getSums(op).empty(); });
}

static AtomLayout getLayout(linalg::GenericOp epilogue) {
  return SumPartialsOp(getSums(epilogue).front()).getAtom().getLayout();
}

SmallVector<std::pair<OpOperand *, int64_t>>
fp4::planWideStores(KernelOp kernel) {
  SmallVector<std::pair<OpOperand *, int64_t>> stores;
  for (linalg::GenericOp epilogue : collectRegisterEpilogues(kernel))
    for (OpOperand &output : epilogue.getOutputsMutable()) {
      MemRefType type = getKernelBuffer(output.get(), kernel).getType();
      int64_t run = getLayout(epilogue).sumRows.run,
              bytes = run * getElementBytes(type),
              rows = type.getShape().back();
      // An odd dynamic M would send the whole kernel to its slowest copy.
      if (run > 1 && bytes <= 16 && ShapedType::isStatic(rows) &&
          rows % run == 0 &&
          cast<MemRefType>(output.get().getType()).isLastDimUnitStride() &&
          type.getElementType().isIntOrFloat() &&
          type.getElementTypeBitWidth() >= 16)
        stores.emplace_back(&output, bytes);
    }
  return stores;
}

namespace {
class LaneEpilogue : LaneAccess {
public:
  LaneEpilogue(const LaneContext &context, linalg::GenericOp op,
               const IRMapping &fragments)
      : LaneAccess(context), op(op), loc(op.getLoc()), fragments(fragments),
        layout(getLayout(op)) {}

  void run();

private:
  /// Where one of the lane's sums lies along one dimension of the tile.
  struct Coordinate {
    Value index, isInside;
    /// The nearest index inside the tile.
    Value clamped;
  };

  SmallVector<Coordinate> getCoordinates(DimLayout lanes, int64_t count,
                                         OpFoldResult size);
  SmallVector<Value> getIndices(Value vector, Value row);
  SmallVector<Value> runBody(ArrayRef<int64_t> sum, ArrayRef<Value> indices);
  void runBatch(int64_t first, ArrayRef<Coordinate> vectors,
                ArrayRef<Coordinate> rows);
  void planStores(Value output, ArrayRef<Value> values,
                  const Coordinate &vector, ArrayRef<Coordinate> rows);

  /// Each with a scalar or a run of rows.
  SmallVector<std::pair<Access, Value>> stores;
  linalg::GenericOp op;
  Location loc;
  const IRMapping &fragments;
  AtomLayout layout;
  bool hasVectorLoop =
      SumPartialsOp(getSums(op).front()).getType().getRank() == 2;
};
} // namespace

SmallVector<LaneEpilogue::Coordinate>
LaneEpilogue::getCoordinates(DimLayout lanes, int64_t count,
                             OpFoldResult size) {
  BitBuilder bits(loc, b);
  bool isWhole = getConstantIntValue(size) == count * lanes.getLanes();
  Value last = bits.with<arith::SubIOp>(
      getValueOrCreateConstantIndexOp(b, loc, size), 1);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t element) {
    Value index = atLane(
        loc, getTileIndex(lanes, laneExpr, b.getAffineConstantExpr(element)));
    if (isWhole)
      return Coordinate{index, bits.integer(b.getI1Type(), 1), index};
    return Coordinate{index, isBelow(loc, index, size),
                      bits.createOrFold<arith::MinSIOp>(index, last)};
  });
}

SmallVector<Value> LaneEpilogue::getIndices(Value vector, Value row) {
  SmallVector<Value> indices(op.getNumLoops(),
                             arith::ConstantIndexOp::create(b, loc, 0));
  indices.back() = row;
  if (hasVectorLoop)
    indices.end()[-2] = vector;
  return indices;
}

/// The results for the lane's sum at position `sum`, which is at `indices`.
SmallVector<Value> LaneEpilogue::runBody(ArrayRef<int64_t> sum,
                                         ArrayRef<Value> indices) {
  IRMapping mapping;
  for (OpOperand &operand : op->getOpOperands()) {
    Value element = operand.get();
    if (!op.payloadUsesValueFromOperand(&operand))
      continue;
    if (isa<MemRefType>(element.getType())) {
      AffineMap map = op.getMatchingIndexingMap(&operand);
      element = memref::LoadOp::create(
          b, loc, skipPromises(element),
          *affine::expandAffineMap(b, loc, map, indices));
    }
    mapping.map(op.getMatchingBlockArgument(&operand), element);
  }
  for (Operation &inner : op.getBody()->without_terminator()) {
    auto extract = dyn_cast<vector::ExtractOp>(inner);
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      mapping.map(index.getResult(), indices[index.getDim()]);
    else if (extract && fragments.contains(extract.getSource()))
      mapping.map(extract.getResult(),
                  b.createOrFold<vector::ReductionOp>(
                      loc, vector::CombiningKind::ADD,
                      vector::ExtractOp::create(
                          b, loc, fragments.lookup(extract.getSource()), sum),
                      arith::FastMathFlags::reassoc));
    else
      b.clone(inner, mapping);
  }
  return llvm::map_to_vector(
      op.getBody()->getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// Lists the stores of one vector's results, a run of rows at once if `output`
/// allows.
void LaneEpilogue::planStores(Value output, ArrayRef<Value> values,
                              const Coordinate &vector,
                              ArrayRef<Coordinate> rows) {
  int64_t bytes =
      layout.sumRows.run * getElementBytes(cast<ShapedType>(output.getType()));
  int64_t run = getKnownAlignment(output) >= bytes ? layout.sumRows.run : 1;
  for (size_t first = 0; first < rows.size(); first += run) {
    Access access{skipPromises(output),
                  getIndices(vector.index, rows[first].index),
                  both(loc, vector.isInside, rows[first].isInside)};
    resolveGrouping(loc, access);
    stores.emplace_back(
        access, run == 1
                    ? values[first]
                    : vector::FromElementsOp::create(
                          b, loc, VectorType::get(run, values[first].getType()),
                          values.slice(first, run)));
  }
}

/// All bodies come before any store, and under no branch, so that their loads
/// are in flight together and those that repeat are shared.
void LaneEpilogue::runBatch(int64_t first, ArrayRef<Coordinate> vectors,
                            ArrayRef<Coordinate> rows) {
  stores.clear();
  for (auto [index, vector] : llvm::enumerate(vectors)) {
    SmallVector<SmallVector<Value>> results(op.getNumDpsInits());
    for (int64_t row : llvm::seq<int64_t>(rows.size()))
      for (auto [values, value] : llvm::zip_equal(
               results, runBody({first + static_cast<int64_t>(index), row},
                                getIndices(vector.clamped, rows[row].clamped))))
        values.push_back(value);
    for (auto [output, values] : llvm::zip_equal(op.getOutputs(), results))
      planStores(output, values, vector, rows);
  }
  for (auto &[access, value] : stores) {
    OpBuilder inside =
        scf::IfOp::create(b, loc, access.isInside).getThenBodyBuilder();
    if (auto run = dyn_cast<VectorType>(value.getType()))
      vector::StoreOp::create(
          inside, loc, value, access.buffer, access.indices,
          /*nontemporal=*/false,
          llvm::MaybeAlign(run.getNumElements() * getElementBytes(run)));
    else
      memref::StoreOp::create(inside, loc, value, access.buffer,
                              access.indices);
  }
}

void LaneEpilogue::run() {
  b.setInsertionPoint(op);
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, loc, skipPromises(op.getOutputs().front()));
  OpFoldResult vectorCount =
      hasVectorLoop ? sizes.end()[-2] : b.getIndexAttr(1);
  // An empty tile has no element to clamp to.
  Value zero = arith::ConstantIndexOp::create(b, loc, 0);
  auto guard = scf::IfOp::create(b, loc,
                                 both(loc, isBelow(loc, zero, vectorCount),
                                      isBelow(loc, zero, sizes.back())));
  b.setInsertionPoint(guard.thenYield());

  auto fragment = cast<VectorType>(
      fragments.lookup(SumPartialsOp(getSums(op).front()).getResult())
          .getType());
  SmallVector<Coordinate> vectors =
      getCoordinates(layout.sumVectors, fragment.getDimSize(0), vectorCount);
  SmallVector<Coordinate> rows =
      getCoordinates(layout.sumRows, fragment.getDimSize(1), sizes.back());

  // A larger batch would hide more latency, but its addresses would spill.
  constexpr int64_t batch = 16;
  for (int64_t first = 0; first < fragment.getDimSize(0); first += batch)
    runBatch(first, ArrayRef(vectors).drop_front(first).take_front(batch),
             rows);
  b.eraseOp(op);
}

void fp4::distributeEpilogue(const LaneContext &context,
                             linalg::GenericOp epilogue,
                             const IRMapping &fragments) {
  LaneEpilogue(context, epilogue, fragments).run();
}
