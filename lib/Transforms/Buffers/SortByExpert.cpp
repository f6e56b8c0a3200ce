//===- SortByExpert.cpp - The kernel of fp4.group_experts -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A counting sort, with a bucket for each expert and one for all other indices.
// Every workgroup counts all the vectors in shared memory, and so finds the
// same first tile for each bucket without waiting for another. It then places
// only its own share of the vectors. One launch thus does it all, and needs no
// zeroed memory.
//
//===----------------------------------------------------------------------===//

#include "SortByExpert.h"

#include "Support/BitBuilder.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::fp4;

using Predicate = arith::CmpIPredicate;

/// The prefix sum adds up runs of this many buckets first.
static constexpr int64_t runLength = 16;

namespace {
class Sorter {
public:
  Sorter(GroupExpertsOp op, const Chip &chip)
      : op(op), b(op.getLoc(), OpBuilder(op)),
        threads(std::min(chip.limits.elementsPerWorkgroup,
                         chip.limits.maxWorkgroupSize)),
        perWorkgroup(4 * chip.limits.elementsPerWorkgroup),
        buckets(op.getCountAttr().getInt() + 1),
        runs(llvm::divideCeilSigned(buckets, runLength)),
        tileVectors(op.getSources().getType().getDimSize(1)) {}

  scf::ForallOp build();

private:
  Value index(int64_t value) { return b.integer(b.getIndexType(), value); }
  Value toIndex(Value value) {
    return b.createOrFold<arith::IndexCastUIOp>(b.getIndexType(), value);
  }
  Value toI32(Value value) {
    return b.createOrFold<arith::IndexCastUIOp>(b.getI32Type(), value);
  }
  Value add(Value lhs, Value rhs) {
    return b.createOrFold<arith::AddIOp>(lhs, rhs);
  }
  Value isBelow(Value lhs, Value rhs) {
    return b.createOrFold<arith::CmpIOp>(Predicate::ult, lhs, rhs);
  }
  Value load(Value buffer, ValueRange indices) {
    return memref::LoadOp::create(b, buffer, indices);
  }
  void store(Value value, Value buffer, ValueRange indices) {
    memref::StoreOp::create(b, value, buffer, indices);
  }
  Value increment(Value buffer, ValueRange indices) {
    return memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::addi,
                                       b.integer(b.getI32Type(), 1), buffer,
                                       indices);
  }
  Value allocate(ArrayRef<int64_t> shape);
  void when(Value condition, function_ref<void()> body);
  /// One phase of the workgroup, with a thread for each index below `count`.
  void forEach(Value count, function_ref<void(Value)> body);
  /// A phase over the vectors from `first` to `end`, with their buckets.
  void forVectors(Value first, Value end, int64_t batch,
                  function_ref<void(Value vector, Value bucket)> body);
  /// The workgroup's part of `count` items.
  std::pair<Value, Value> getShare(Value count);

  Value countVectors(Value bucket);
  Value countTiles(Value bucket);
  void findFirstTiles();
  void pad();

  GroupExpertsOp op;
  BitBuilder b;
  int64_t threads, perWorkgroup, buckets, runs, tileVectors;
  Value workgroup, workgroups, slots;
  /// In shared memory: each bucket's vectors before the workgroup's share and
  /// from there on, the tiles of each run, and the first tile of each bucket
  /// and after.
  Value counts, runTiles, firstTiles;
};
} // namespace

Value Sorter::allocate(ArrayRef<int64_t> shape) {
  return memref::AllocOp::create(
      b, MemRefType::get(shape, b.getI32Type(), AffineMap(),
                         gpu::AddressSpaceAttr::get(
                             b.getContext(), gpu::AddressSpace::Workgroup)));
}

void Sorter::when(Value condition, function_ref<void()> body) {
  auto branch = scf::IfOp::create(b, condition);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(branch.thenYield());
  body();
}

void Sorter::forEach(Value count, function_ref<void(Value)> body) {
  OpBuilder::InsertionGuard guard(b);
  body(enterForall<gpu::GPUThreadMappingAttr>(b, b.getLoc(),
                                              getAsOpFoldResult(count)));
}

/// A thread loads a `batch` of indices before it uses any, to hide their
/// latency.
void Sorter::forVectors(Value first, Value end, int64_t batch,
                        function_ref<void(Value, Value)> body) {
  Value size = b.createOrFold<arith::SubIOp>(end, first);
  if (std::optional<int64_t> known = getConstantIntValue(size))
    batch =
        std::clamp<int64_t>(llvm::divideCeilSigned(*known, threads), 1, batch);
  Value count = b.with<arith::MulIOp>(
      b.with<arith::CeilDivUIOp>(size, threads * batch), threads);
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, b.getLoc(), op.getIndices());
  forEach(count, [&](Value thread) {
    Value base =
        add(add(first, b.with<arith::RemUIOp>(thread, threads)),
            b.with<arith::MulIOp>(b.with<arith::DivUIOp>(thread, threads),
                                  threads * batch));
    SmallVector<std::pair<Value, Value>> loaded;
    for (int64_t item : llvm::seq(batch)) {
      Value vector = b.with<arith::AddIOp>(base, item * threads);
      Value inside =
          arith::MinUIOp::create(b, vector, b.with<arith::SubIOp>(end, 1));
      // A negative index is a large one here, so all strays share the last
      // bucket.
      Value expert =
          load(op.getIndices(), delinearize(b, b.getLoc(), inside, sizes));
      loaded.emplace_back(vector,
                          b.with<arith::MinUIOp>(toIndex(expert), buckets - 1));
    }
    for (const std::pair<Value, Value> &item : loaded)
      when(isBelow(item.first, end), [&] { body(item.first, item.second); });
  });
}

std::pair<Value, Value> Sorter::getShare(Value count) {
  Value share = b.createOrFold<arith::CeilDivUIOp>(count, workgroups);
  auto getStart = [&](Value number) {
    return b.createOrFold<arith::MinUIOp>(
        b.createOrFold<arith::MulIOp>(number, share), count);
  };
  return {getStart(workgroup), getStart(b.with<arith::AddIOp>(workgroup, 1))};
}

Value Sorter::countVectors(Value bucket) {
  Value before = load(counts, {index(0), bucket});
  return add(before, load(counts, {index(1), bucket}));
}

Value Sorter::countTiles(Value bucket) {
  return b.with<arith::DivUIOp>(
      b.with<arith::AddIOp>(countVectors(bucket), tileVectors - 1),
      tileVectors);
}

void Sorter::findFirstTiles() {
  Value zero = b.integer(b.getI32Type(), 0);
  forEach(index(runs), [&](Value run) {
    Value sum = zero;
    for (int64_t item : llvm::seq(runLength))
      sum = add(sum, countTiles(b.with<arith::AddIOp>(
                         b.with<arith::MulIOp>(run, runLength), item)));
    store(sum, runTiles, run);
  });
  forEach(index(buckets + 1), [&](Value bucket) {
    Value run = b.with<arith::MinUIOp>(
        b.with<arith::DivUIOp>(bucket, runLength), runs - 1);
    Value sum = zero;
    for (int64_t other : llvm::seq(runs - 1)) {
      Value tiles = load(runTiles, index(other));
      sum = add(sum, arith::SelectOp::create(b, isBelow(index(other), run),
                                             tiles, zero));
    }
    for (int64_t item : llvm::seq(runLength)) {
      Value other =
          b.with<arith::AddIOp>(b.with<arith::MulIOp>(run, runLength), item);
      Value tiles = countTiles(other);
      sum = add(
          sum, arith::SelectOp::create(b, isBelow(other, bucket), tiles, zero));
    }
    store(sum, firstTiles, bucket);
  });
}

/// Marks the places that no vector takes: the end of each bucket's last tile,
/// and the spare tiles.
void Sorter::pad() {
  Value none = b.integer(b.getI32Type(), -1);
  SmallVector<OpFoldResult> inTiles = {OpFoldResult(),
                                       b.getIndexAttr(tileVectors)};
  Value ends = index(buckets * tileVectors);
  auto [first, end] = getShare(b.createOrFold<arith::MaxUIOp>(ends, slots));
  forEach(b.createOrFold<arith::SubIOp>(end, first), [&, first = first](
                                                         Value thread) {
    Value item = add(first, thread);
    SmallVector<Value> place = delinearize(b, b.getLoc(), item, inTiles);
    when(isBelow(item, ends), [&] {
      Value taken =
          toIndex(b.with<arith::RemUIOp>(countVectors(place[0]), tileVectors));
      Value next =
          toIndex(load(firstTiles, b.with<arith::AddIOp>(place[0], 1)));
      when(isBelow(b.with<arith::SubIOp>(taken, 1), place[1]), [&] {
        store(none, op.getSources(),
              {b.with<arith::SubIOp>(next, 1), place[1]});
      });
    });
    Value isSpare = arith::CmpIOp::create(
        b, Predicate::uge, place[0], toIndex(load(firstTiles, index(buckets))));
    when(arith::AndIOp::create(b, isSpare, isBelow(item, slots)), [&] {
      store(none, op.getSources(), place);
      when(b.compare(Predicate::eq, place[1], 0),
           [&] { store(none, op.getExperts(), place[0]); });
    });
  });
}

scf::ForallOp Sorter::build() {
  Location loc = b.getLoc();
  Value vectors = index(1);
  for (OpFoldResult size : memref::getMixedSizes(b, loc, op.getIndices()))
    vectors = b.createOrFold<arith::MulIOp>(
        vectors, getValueOrCreateConstantIndexOp(b, loc, size));
  slots = b.with<arith::MulIOp>(
      b.createOrFold<memref::DimOp>(op.getSources(), 0), tileVectors);
  // Each workgroup counts all the vectors, so more of them would only repeat
  // that.
  constexpr int64_t maxWorkgroups = 64;
  workgroups = b.with<arith::MinUIOp>(
      b.with<arith::CeilDivUIOp>(slots, perWorkgroup), maxWorkgroups);
  workgroup = enterForall<gpu::GPUBlockMappingAttr>(
      b, loc, getAsOpFoldResult(workgroups));
  auto kernel = cast<scf::ForallOp>(b.getBlock()->getParentOp());
  if (getConstantIntValue(workgroups) == 1)
    workgroup = index(0);

  counts = allocate({2, runs * runLength});
  runTiles = allocate(runs);
  firstTiles = allocate(buckets + 1);
  Value cursors = allocate(buckets);
  auto [first, end] = getShare(vectors);
  forEach(index(runs * runLength), [&](Value bucket) {
    for (int64_t side : {0, 1})
      store(b.integer(b.getI32Type(), 0), counts, {index(side), bucket});
  });
  forVectors(index(0), vectors, /*batch=*/16,
             [&, first = first](Value vector, Value bucket) {
               increment(counts, {toIndex(arith::CmpIOp::create(
                                      b, Predicate::uge, vector, first)),
                                  bucket});
             });
  findFirstTiles();
  forEach(index(buckets), [&](Value bucket) {
    Value start = b.with<arith::MulIOp>(load(firstTiles, bucket), tileVectors);
    store(add(start, load(counts, {index(0), bucket})), cursors, bucket);
  });
  forVectors(first, end, /*batch=*/4, [&](Value vector, Value bucket) {
    SmallVector<Value> place =
        delinearize(b, loc, toIndex(increment(cursors, bucket)),
                    {OpFoldResult(), b.getIndexAttr(tileVectors)});
    store(toI32(vector), op.getSources(), place);
    when(b.compare(Predicate::eq, place[1], 0),
         [&] { store(toI32(bucket), op.getExperts(), place[0]); });
  });
  pad();
  return kernel;
}

scf::ForallOp fp4::buildSortByExpert(GroupExpertsOp op, const Chip &chip) {
  return Sorter(op, chip).build();
}
