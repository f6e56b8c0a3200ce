//===- InlinedPrologue.cpp - A prologue, run where it is read -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A reduction takes a phase of the workgroup. Each lane combines some chunks of
// a row, each subgroup its lanes, and whoever needs the result the subgroups.
//
//===----------------------------------------------------------------------===//

#include "InlinedPrologue.h"

#include "Transforms/Utils/Accesses.h"
#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Prologues.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fp4;

/// The buffer that `view` is a slice of, if a row stays a run of a row.
static Value skipSlices(Value view) {
  while (isa_and_nonnull<memref::SubViewOp, memref::CastOp>(
      view.getDefiningOp())) {
    auto slice = view.getDefiningOp<memref::SubViewOp>();
    // The tiles of a kernel start on whole blocks; a user's slices need not.
    if (slice && !isInKernel(slice))
      break;
    view = view.getDefiningOp()->getOperand(0);
  }
  return view;
}

linalg::GenericOp InlinedPrologue::find(Value source) {
  auto memory = skipSlices(source).getDefiningOp<memref::AllocOp>();
  if (!memory || isInKernel(memory))
    return {};
  linalg::GenericOp prologue;
  SmallVector<Operation *> readers;
  for (OpOperand *use : getAccesses(memory)) {
    Operation *user = use->getOwner();
    // An image is padded by reading the last elements of K again.
    bool canInline =
        isa<StoreBlocksOp>(user) ||
        (isa<PrepareVectorsOp>(user) && memory.getType().getShape().back() > 0);
    if (canInline && use->getOperandNumber() == 0 &&
        skipSlices(use->get()) == memory &&
        isa<Float16Type, BFloat16Type, Float32Type>(
            memory.getType().getElementType()))
      readers.push_back(user);
    else if (!prologue && use->get() == memory && isPrologue(user) &&
             !isInKernel(user))
      prologue = cast<linalg::GenericOp>(user);
    else
      return {};
  }
  if (!prologue)
    return {};

  Footprint own(prologue);
  own.ignore(memory);
  for (Operation *reader : readers) {
    Operation *last = prologue->getBlock()->findAncestorOpInBlock(*reader);
    if (!last)
      return {};
    for (Operation *next = last; next != prologue; next = next->getPrevNode())
      if (own.conflictsWith(Footprint(next)))
        return {};
  }
  return prologue;
}

SmallVector<Value> InlinedPrologue::resolve(BitBuilder &b, ValueRange row,
                                            Value column) {
  SmallVector<Value> indices = row;
  indices.push_back(column);
  IRRewriter rewriter(b);
  for (Value view = source; view != op.getOutputs().front();
       view = view.getDefiningOp()->getOperand(0))
    if (auto tile = view.getDefiningOp<memref::SubViewOp>())
      affine::resolveIndicesIntoOpWithOffsetsAndStrides(
          rewriter, b.getLoc(), tile.getMixedOffsets(), tile.getMixedStrides(),
          tile.getDroppedDims(), getAsOpFoldResult(std::exchange(indices, {})),
          indices);
  return indices;
}

/// Whether one wide load can take a run of the elements that `load` reads.
static bool canWiden(memref::LoadOp load) {
  MemRefType type = load.getMemRefType();
  return type.isLastDimUnitStride() && type.getElementType().isIntOrFloat() &&
         llvm::is_contained({8U, 16U, 32U}, type.getElementTypeBitWidth()) &&
         // The host checks the alignment of wide loads.
         !comesFromLoad(load.getMemref());
}

static Value combine(BitBuilder &b, scf::ParallelOp loop, Value lhs,
                     Value rhs) {
  Operation *combiner = &loop.getBody()->back().getRegion(0).front().front();
  return clone(b, combiner, lhs.getType(), ValueRange{lhs, rhs})->getResult(0);
}

/// The place of `row` among those of the workgroup.
static Value getRowNumber(BitBuilder &b, ArrayRef<OpFoldResult> rows,
                          ValueRange row) {
  auto all = llvm::to_vector<2>(llvm::seq<int64_t>(rows.size()));
  return getValueOrCreateConstantIndexOp(
      b, b.getLoc(),
      mergeIndices(b, b.getLoc(), all, rows, getAsOpFoldResult(row)).front());
}

Value InlinedPrologue::mergePartials(BitBuilder &b, scf::ParallelOp loop,
                                     Value start, ValueRange row) {
  TypedValue<MemRefType> memory = partials.at(loop);
  Value number = getRowNumber(b, rows, row);
  SmallVector<Value> values;
  for (int64_t index : llvm::seq(memory.getType().getDimSize(1)))
    values.push_back(memref::LoadOp::create(
        b, memory, ValueRange{number, b.integer(b.getIndexType(), index)}));
  // Pairs make a shorter chain than a running sum.
  for (size_t next = 0; next + 1 < values.size(); next += 2)
    values.push_back(combine(b, loop, values[next], values[next + 1]));
  return combine(b, loop, start, values.back());
}

/// Runs the ops before `end` in its block for `count` columns, and returns the
/// first operand of `end` for each. What is the same for all runs once.
SmallVector<Value> InlinedPrologue::evaluate(BitBuilder &b, Operation *end,
                                             IRMapping &mapping, ValueRange row,
                                             Value column, int64_t count) {
  Block *block = end->getBlock();
  SmallVector<Value> indices = resolve(b, row, column);
  DenseSet<Value> columns;
  if (auto loop = dyn_cast<scf::ParallelOp>(block->getParentOp())) {
    columns.insert(loop.getInductionVars().front());
    indices.back() = column;
  }
  for (auto index : block->getOps<linalg::IndexOp>())
    if (index.getDim() + 1 == op.getNumLoops())
      columns.insert(index);

  DenseSet<Value> varying = columns;
  auto varies = [&](Value value) { return varying.contains(value); };
  DenseMap<Operation *, Value> runs;
  SmallVector<Value> results;
  for (int64_t element : llvm::seq(count)) {
    for (Value value : columns)
      mapping.map(value, b.with<arith::AddIOp>(indices.back(), element));
    for (Operation &inner :
         llvm::make_range(block->begin(), end->getIterator())) {
      SetVector<Value> inputs(llvm::from_range, inner.getOperands());
      getUsedValuesDefinedAbove(inner.getRegions(), inputs);
      if (llvm::any_of(inputs, varies))
        varying.insert_range(inner.getResults());
      else if (element > 0 || llvm::any_of(inner.getResults(), varies))
        continue;

      auto load = dyn_cast<memref::LoadOp>(inner);
      if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
        mapping.map(index.getResult(), indices[index.getDim()]);
      } else if (auto loop = dyn_cast<scf::ParallelOp>(inner)) {
        mapping.map(
            loop.getResult(0),
            mergePartials(b, loop,
                          mapping.lookupOrDefault(loop.getInitVals()[0]), row));
      } else if (load && count > 1 &&
                 llvm::count_if(load.getIndices(), varies) == 1 &&
                 columns.contains(load.getIndices().back()) && canWiden(load)) {
        if (element == 0)
          runs[load] = vector::TransferReadOp::create(
              b, VectorType::get(count, load.getType()), load.getMemref(),
              llvm::map_to_vector(
                  load.getIndices(),
                  [&](Value index) { return mapping.lookupOrDefault(index); }),
              /*padding=*/std::nullopt, ArrayRef(true));
        mapping.map(load.getResult(), b.extract(runs[load], element));
      } else {
        b.clone(inner, mapping);
      }
    }
    results.push_back(mapping.lookupOrDefault(end->getOperand(0)));
  }
  return results;
}

Value InlinedPrologue::read(BitBuilder &b, ValueRange row, Value column,
                            int64_t count) {
  IRMapping mapping;
  SmallVector<Value> elements =
      evaluate(b, op.getBody()->getTerminator(), mapping, row, column, count);
  return vector::FromElementsOp::create(
      b, VectorType::get(count, elements.front().getType()), elements);
}

namespace {
/// How the terms of a reduction are shared out. Only their number and the chip
/// decide it, so every schedule and count of vectors gives the same bits.
struct Chunks {
  Chunks(scf::ParallelOp loop, const Chip &chip) {
    if (auto terms = getConstantIntValue(loop.getUpperBound().front())) {
      size = std::gcd(*terms, int64_t{8});
      subgroups = std::clamp<int64_t>(
          llvm::divideCeilSigned(*terms, size * chip.getSubgroupSize()), 1,
          maxRowPartials);
    }
  }
  /// Adjacent terms that a lane takes at once.
  int64_t size = 1;
  int64_t subgroups = maxRowPartials;
};
} // namespace

/// The work of the lane at `slot` among those of a row.
void InlinedPrologue::reduceChunks(BitBuilder &b, scf::ParallelOp loop,
                                   ValueRange row, Value slot) {
  Chunks chunks(loop, chip);
  auto lanes = static_cast<int32_t>(chip.getSubgroupSize());
  IRMapping mapping;
  evaluate(b, loop, mapping, row, b.integer(b.getIndexType(), 0), 1);

  Operation *terms = loop.getBody()->getTerminator();
  Value neutral = arith::ConstantOp::create(
      b, *arith::getNeutralElement(&terms->getRegion(0).front().front()));
  auto walk = scf::ForOp::create(
      b, b.with<arith::MulIOp>(slot, chunks.size),
      mapping.lookupOrDefault(loop.getUpperBound().front()),
      b.integer(b.getIndexType(), chunks.subgroups * lanes * chunks.size),
      neutral);
  BitBuilder body(b.getLoc(), OpBuilder::atBlockBegin(walk.getBody()));
  Value result = walk.getRegionIterArg(0);
  for (Value term :
       evaluate(body, terms, mapping, row, walk.getInductionVar(), chunks.size))
    result = combine(body, loop, result, term);
  scf::YieldOp::create(body, result);

  result = walk.getResult(0);
  for (int32_t distance = lanes / 2; distance > 0; distance /= 2)
    result = combine(b, loop, result,
                     gpu::ShuffleOp::create(b, result, distance, lanes,
                                            gpu::ShuffleMode::XOR)
                         .getShuffleResult());

  Value isFirst = b.compare(arith::CmpIPredicate::eq,
                            b.with<arith::RemUIOp>(slot, lanes), 0);
  b.setInsertionPoint(scf::IfOp::create(b, isFirst).thenYield());
  memref::StoreOp::create(b, result, partials.at(loop),
                          ValueRange{getRowNumber(b, rows, row),
                                     b.with<arith::DivUIOp>(slot, lanes)});
}

/// A norm's weights are read only after its reductions, and are seldom in the
/// cache. A hint is safe even while the kernel before still runs.
void InlinedPrologue::prefetchWeights(BitBuilder &b, Value thread) {
  constexpr int64_t lineBytes = 128;
  for (auto load : op.getOps<memref::LoadOp>()) {
    MemRefType type = load.getMemRefType();
    if (type.getRank() != 1 || !type.hasStaticShape() || !canWiden(load) ||
        !load.getIndices().front().getDefiningOp<linalg::IndexOp>())
      continue;
    Value index =
        b.with<arith::MulIOp>(thread, lineBytes / getElementBytes(type));
    LoadToCacheOp::create(
        b, load.getMemref(), index,
        b.compare(arith::CmpIPredicate::ult, index, type.getDimSize(0)));
  }
}

void InlinedPrologue::reduce(BitBuilder &b, int64_t maxRows,
                             ValueRange onlyRow) {
  Location loc = b.getLoc();
  for (scf::ParallelOp loop : getReductions(op)) {
    int64_t subgroups = Chunks(loop, chip).subgroups;
    bool isFirst = partials.empty();
    partials[loop] = memref::AllocOp::create(
        b, MemRefType::get({maxRows, subgroups}, b.getF32Type(), AffineMap(),
                           gpu::AddressSpaceAttr::get(
                               b.getContext(), gpu::AddressSpace::Workgroup)));

    SmallVector<OpFoldResult> sizes = rows;
    sizes.push_back(b.getIndexAttr(subgroups * chip.getSubgroupSize()));
    OpBuilder::InsertionGuard guard(b);
    Value thread = enterForall<gpu::GPUThreadMappingAttr>(
        b, loc, multiplySizes(b, loc, sizes));
    if (isFirst && chip.has(Chip::OverlapLaunches))
      prefetchWeights(b, thread);
    SmallVector<Value> row = delinearize(b, loc, thread, sizes);
    Value slot = row.pop_back_val();
    reduceChunks(b, loop, rows.empty() ? onlyRow : ValueRange(row), slot);
  }
}

void InlinedPrologue::reduceRow(BitBuilder &b, ValueRange row) {
  reduce(b, /*maxRows=*/1, row);
}

void InlinedPrologue::reduceAll(BitBuilder &b, int64_t maxRows) {
  rows = memref::getMixedSizes(b, b.getLoc(), source);
  rows.pop_back();
  reduce(b, maxRows, /*onlyRow=*/{});
}
