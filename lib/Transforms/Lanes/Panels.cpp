//===- Panels.cpp - Steps that are decoded into memory --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The blocked product of a BLAS, in which packing a panel also decodes it:
//
//   for each step along K:
//     vectors[n][k] = the step of each vector, as f32
//     for each 32 rows:
//       matrix[k][row] = the step of those rows, scaled, as f32
//       for each 12 vectors:
//         sums[those vectors][those rows] += vectors * matrix
//
// The one lane plays a lane for each row or vector in turn, so `LaneAccess`
// resolves tails and layouts as it does for every other atom.
//
//===----------------------------------------------------------------------===//

#include "Panels.h"

#include "Support/BitBuilder.h"
#include "Support/ElementBytes.h"
#include "Transforms/Utils/Utils.h"

using namespace mlir;
using namespace mlir::fp4;

/// The elements that are decoded at once, and the words of codes in a run.
static constexpr int64_t width = 16;
static constexpr int64_t codesPerWord = 8;
/// The vectors between prefetches, which is a multiple of every register tile.
static constexpr int64_t groupVectors = 12;

namespace {
class PanelProduct : LaneAccess {
public:
  PanelProduct(const LaneContext &context, SumPartialsOp first);

  LogicalResult replace(vector::TransferWriteOp write, SumPartialsOp op);

private:
  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(b, loc, value);
  }
  Value add(Value lhs, Value rhs) {
    return arith::AddIOp::create(b, loc, lhs, rhs);
  }
  void forEach(Value limit, int64_t step, function_ref<void(Value)> build);
  Value getExtent(VectorTransferOpInterface transfer, unsigned vectorDim);
  Value loadRunOf(OperandRead operand, Value item);
  void prefetchNextRunOf(const OperandRead &operand, Value item);

  void packVectors(ArrayRef<OperandRead> operands, Value count);
  void transposeRows(ArrayRef<OperandRead> operands, Value first);
  void decodeRows(Type scale, Value blocks, Value column);
  void prefetchVectors(const OperandRead &operand, Value first, Value end,
                       int64_t panels);
  void multiplyGroup(Value first, Value count, Value row, OpFoldResult k);
  void multiply(ArrayRef<OperandRead> operands);
  void zeroSums(Value count);
  void copySums(vector::TransferWriteOp write);

  Location loc;
  VectorType floats, words;
  Value sums, vectors, matrix;
  /// The words of codes and of scales of `width` rows, a row in each column.
  Value codes, scales;
};
} // namespace

PanelProduct::PanelProduct(const LaneContext &context, SumPartialsOp first)
    : LaneAccess(context), loc(first.getLoc()),
      floats(VectorType::get(width, b.getF32Type())),
      words(VectorType::get(width, b.getI32Type())) {
  b.setInsertionPointToStart(
      &first->getParentOfType<gpu::LaunchOp>().getBody().front());
  auto allocate = [&](ArrayRef<int64_t> shape, Type element) -> Value {
    return memref::AllocaOp::create(b, loc, MemRefType::get(shape, element),
                                    /*alignment=*/b.getI64IntegerAttr(64));
  };
  VectorType type = first.getPartials().getType();
  PanelShapes shapes(first.getAtom(), type.getDimSize(0), type.getDimSize(1));
  sums = allocate(shapes.sums, b.getF32Type());
  vectors = allocate(shapes.vectors, b.getF32Type());
  matrix = allocate(shapes.matrix, b.getF32Type());
  codes = allocate({width, width}, b.getI32Type());
  scales = allocate({2, width}, b.getI32Type());
}

void PanelProduct::forEach(Value limit, int64_t step,
                           function_ref<void(Value)> build) {
  Value zero = index(0);
  auto loop = scf::ForOp::create(b, loc, zero, limit, index(step));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  build(loop.getInductionVar());
}

/// How much of a dimension of the transfer's vector lies inside its memref.
Value PanelProduct::getExtent(VectorTransferOpInterface transfer,
                              unsigned vectorDim) {
  auto dim = dyn_cast<AffineDimExpr>(
      transfer.getPermutationMap().getResult(vectorDim));
  if (!dim)
    return index(1);
  Value size =
      b.createOrFold<memref::DimOp>(loc, transfer.getBase(), dim.getPosition());
  Value left = b.createOrFold<arith::SubIOp>(
      loc, size, transfer.getIndices()[dim.getPosition()]);
  return b.createOrFold<arith::MinSIOp>(
      loc, left, index(transfer.getVectorType().getDimSize(vectorDim)));
}

/// The bits of one step of row or vector `item`.
Value PanelProduct::loadRunOf(OperandRead operand, Value item) {
  auto items =
      static_cast<uint64_t>(operand.read.getVectorType().getDimSize(0));
  operand.outer = {LaneDigit{static_cast<int64_t>(llvm::bit_ceil(items)), 1},
                   1};
  lane = item;
  return loadRun(operand, /*index=*/0, /*run=*/0);
}

/// A step takes a few lines from each of many rows, which is more streams than
/// the hardware's prefetchers follow.
void PanelProduct::prefetchNextRunOf(const OperandRead &operand, Value item) {
  if (operand.getSwizzle() || isSharedMemory(operand.buffer))
    return;
  constexpr int64_t lineBytes = 64;
  int64_t run = operand.inner.run;
  lane = item;
  for (int64_t column = run; column < 2 * run;
       column += lineBytes / getElementBytes(operand.buffer.getType())) {
    Access access =
        locate(operand.read, {laneExpr, b.getAffineConstantExpr(column)});
    memref::PrefetchOp::create(b, loc, access.buffer, access.indices,
                               /*isWrite=*/false, /*localityHint=*/2,
                               /*isDataCache=*/true);
  }
}

/// The low four bits of each word, as the f32 that they encode.
static Value decodeLowCodes(BitBuilder &b, Value words) {
  Value nibbles =
      arith::TruncIOp::create(b, b.like(words, b.getI4Type()), words);
  return b.toF32(b.bitcast(nibbles, Float4E2M1FNType::get(b.getContext())));
}

static Type getElement(const OperandRead &operand) {
  return operand.buffer.getType().getElementType();
}

void PanelProduct::packVectors(ArrayRef<OperandRead> operands, Value count) {
  forEach(count, 1, [&](Value item) {
    Value run = loadRunOf(operands[0], item);
    Value factors =
        operands.size() > 1 ? loadRunOf(operands[1], item) : Value();
    BitBuilder bits(loc, b);
    auto getScaled = [&](int64_t start) -> Value {
      auto shifts =
          llvm::map_to_vector(llvm::seq<int32_t>(width),
                              [](int32_t lane) { return 4 * lane % 32; });
      Value pair = bits.pick(bits.reinterpret(run, b.getI32Type()), 2,
                             start / codesPerWord, 1, codesPerWord);
      Value shifted = arith::ShRUIOp::create(
          bits, pair,
          arith::ConstantOp::create(bits, b.getI32VectorAttr(shifts)));
      Value values = decodeLowCodes(bits, shifted);
      Type scale = getElement(operands[1]);
      Value all = bits.toF32(bits.reinterpret(factors, scale));
      return arith::MulFOp::create(
          bits, values,
          bits.pick(all, 1, start / getBlockSize(scale), 1, width));
    };
    for (int64_t start = 0; start < width * codesPerWord; start += width) {
      Value values = factors
                         ? getScaled(start)
                         : bits.toF32(bits.pick(
                               bits.reinterpret(run, getElement(operands[0])),
                               width, start, 1));
      vector::StoreOp::create(bits, values, vectors,
                              ValueRange{item, index(start)});
    }
  });
}

/// Each round exchanges one bit of an element's row with that of its column.
/// Upstream's `vector.transpose` would fold into moves of single elements.
static void transpose(BitBuilder &b, MutableArrayRef<Value> rows) {
  for (int64_t bit = 1; bit < width; bit *= 2) {
    SmallVector<int64_t> low, high;
    for (int64_t column : llvm::seq(width)) {
      low.push_back((column & ~bit) + ((column & bit) != 0 ? width : 0));
      high.push_back(low.back() + bit);
    }
    for (int64_t row : llvm::seq(width))
      if ((row & bit) == 0) {
        Value first = rows[row], second = rows[row + bit];
        rows[row] = vector::ShuffleOp::create(b, first, second, low);
        rows[row + bit] = vector::ShuffleOp::create(b, first, second, high);
      }
  }
}

/// Fills `codes` and `scales` from the rows that start at `first`. Codes are
/// eight times cheaper to transpose than their values.
void PanelProduct::transposeRows(ArrayRef<OperandRead> operands, Value first) {
  Value zero = index(0);
  forEach(index(width), 1, [&](Value row) {
    Value item = add(first, row);
    Value run = loadRunOf(operands[0], item),
          factors = loadRunOf(operands[1], item);
    prefetchNextRunOf(operands[0], item);
    prefetchNextRunOf(operands[1], item);
    BitBuilder bits(loc, b);
    vector::StoreOp::create(bits, bits.reinterpret(run, b.getI32Type()), codes,
                            ValueRange{row, zero});
    factors = bits.reinterpret(factors, b.getI32Type());
    for (int64_t word :
         llvm::seq(cast<VectorType>(factors.getType()).getNumElements())) {
      Value four = bits.extract(factors, word);
      memref::StoreOp::create(bits, four, scales, ValueRange{index(word), row});
    }
  });

  BitBuilder bits(loc, b);
  SmallVector<Value> square;
  for (int64_t row : llvm::seq(width))
    square.push_back(vector::LoadOp::create(bits, words, codes,
                                            ValueRange{index(row), zero}));
  transpose(bits, square);
  for (int64_t word : llvm::seq(width))
    vector::StoreOp::create(bits, square[word], codes,
                            ValueRange{index(word), zero});
}

/// Fills `width` columns of `matrix` from `codes` and `scales`.
void PanelProduct::decodeRows(Type scale, Value blocks, Value column) {
  int64_t blockWords = getBlockSize(scale) / codesPerWord;
  Value zero = index(0);
  forEach(blocks, 1, [&](Value block) {
    BitBuilder bits(loc, b);
    Value fours = vector::LoadOp::create(
        bits, words, scales, ValueRange{bits.shiftRight(block, 2), zero});
    Value shift = arith::IndexCastOp::create(
        bits, b.getI32Type(), bits.shiftLeft(bits.bitAnd(block, 3), 3));
    Value bytes = arith::TruncIOp::create(
        bits, words.clone(b.getI8Type()),
        arith::ShRUIOp::create(
            bits, fours, vector::BroadcastOp::create(bits, words, shift)));
    Value factors = bits.toF32(bits.bitcast(bytes, scale));

    for (int64_t offset : llvm::seq(blockWords)) {
      Value word = bits.with<arith::AddIOp>(
          bits.with<arith::MulIOp>(block, blockWords), offset);
      Value eight =
          vector::LoadOp::create(bits, words, codes, ValueRange{word, zero});
      for (int64_t code : llvm::seq(codesPerWord)) {
        Value values = arith::MulFOp::create(
            bits, decodeLowCodes(bits, bits.shiftRight(eight, 4 * code)),
            factors);
        Value k = bits.with<arith::AddIOp>(
            bits.with<arith::MulIOp>(word, codesPerWord), code);
        vector::StoreOp::create(bits, values, matrix, ValueRange{k, column});
      }
    }
  });
}

/// Prefetches the next step for every `panels`-th vector of a group. Each panel
/// takes its share, so that a few lines at a time arrive during the products.
void PanelProduct::prefetchVectors(const OperandRead &operand, Value first,
                                   Value end, int64_t panels) {
  auto loop = scf::ForOp::create(b, loc, first, end, index(panels));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  prefetchNextRunOf(operand, loop.getInductionVar());
}

/// Adds the products of `count` vectors with the panel, whose first row is
/// `row`.
void PanelProduct::multiplyGroup(Value first, Value count, Value row,
                                 OpFoldResult k) {
  OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1),
               columns = memref::getMixedSize(b, loc, matrix, 1);
  auto view = [&](Value panel, ArrayRef<OpFoldResult> starts,
                  ArrayRef<OpFoldResult> sizes) -> Value {
    return memref::SubViewOp::create(b, loc, panel, starts, sizes,
                                     ArrayRef({one, one}));
  };
  SmallVector<Value> inputs = {view(vectors, {first, zero}, {count, k}),
                               view(matrix, {zero, zero}, {k, columns})};
  linalg::MatmulOp::create(b, loc, inputs,
                           view(sums, {first, row}, {count, columns}));
}

/// One step, of which only the part inside the operands is multiplied.
void PanelProduct::multiply(ArrayRef<OperandRead> operands) {
  Type scale = getElement(operands[1]);
  Value rows = getExtent(operands[1].read, 0),
        blocks = getExtent(operands[1].read, 1),
        count = getExtent(operands[2].read, 0);
  // A part of a split may start past the end of K.
  blocks = b.createOrFold<arith::MaxSIOp>(loc, blocks, index(0));
  OpFoldResult k = getAsOpFoldResult(
      b.createOrFold<arith::MulIOp>(loc, blocks, index(getBlockSize(scale))));
  packVectors(operands.drop_front(2), count);

  int64_t panelRows = operands[0].outer.run,
          panels = cast<MemRefType>(sums.getType()).getDimSize(1) / panelRows;
  forEach(rows, panelRows, [&](Value first) {
    forEach(index(panelRows), width, [&](Value column) {
      transposeRows(operands, add(first, column));
      decodeRows(scale, blocks, column);
    });
    Value panel = b.createOrFold<arith::DivUIOp>(loc, first, index(panelRows));
    forEach(count, groupVectors, [&](Value item) {
      Value group = b.createOrFold<arith::MinSIOp>(
          loc, b.createOrFold<arith::SubIOp>(loc, count, item),
          index(groupVectors));
      prefetchVectors(operands[2], add(item, panel), add(item, group), panels);
      multiplyGroup(item, group, first, k);
    });
  });
}

void PanelProduct::zeroSums(Value count) {
  Value zeros = arith::ConstantOp::create(b, loc, b.getZeroAttr(floats));
  forEach(count, 1, [&](Value item) {
    forEach(index(cast<MemRefType>(sums.getType()).getDimSize(1)), width,
            [&](Value row) {
              vector::StoreOp::create(b, loc, zeros, sums,
                                      ValueRange{item, row});
            });
  });
}

void PanelProduct::copySums(vector::TransferWriteOp write) {
  unsigned rank = write.getTransferRank();
  Value rows = getExtent(write, rank - 1);
  forEach(rank == 1 ? index(1) : getExtent(write, 0), 1, [&](Value item) {
    forEach(rows, 1, [&](Value row) {
      SmallVector<Value> indices = write.getIndices();
      indices.back() = add(indices.back(), row);
      if (rank > 1)
        indices.end()[-2] = add(indices.end()[-2], item);
      memref::StoreOp::create(
          b, loc, memref::LoadOp::create(b, loc, sums, ValueRange{item, row}),
          write.getBase(), indices);
    });
  });
}

LogicalResult PanelProduct::replace(vector::TransferWriteOp write,
                                    SumPartialsOp op) {
  Value start = op.getPartials();
  auto loop = start.getDefiningOp<scf::ForOp>();
  if (loop && loop.getNumResults() != 1)
    loop = nullptr;
  auto contract =
      (loop ? loop.getYieldedValues()[0] : start).getDefiningOp<ContractOp>();
  if (contract)
    start = contract.getPartials();
  if (loop && start == loop.getRegionIterArg(0))
    start = loop.getInitArgs()[0];
  if (!matchPattern(start, m_AnyZeroFloat()) || write.getMask() ||
      !write.getPermutationMap().isMinorIdentity() ||
      !isa<MemRefType>(write.getBase().getType()) ||
      op.getPartials().getType().getShape().drop_back() !=
          cast<MemRefType>(sums.getType()).getShape())
    return op.emitOpError(
        "expected one step's partial sums that start from zero, pass only "
        "through 'fp4.contract' and are written to a memref");

  // Where K is empty, the contraction has folded away.
  b.setInsertionPoint(loop ? loop : contract ? contract : op.getOperation());
  zeroSums(index(op.getPartials().getType().getDimSize(0)));
  if (contract) {
    FailureOr<SmallVector<OperandRead>> operands = getOperandReads(contract);
    if (failed(operands))
      return failure();
    b.setInsertionPoint(contract);
    multiply(*operands);
    b.replaceOp(contract, contract.getPartials());
  }
  b.setInsertionPoint(write);
  copySums(write);
  b.eraseOp(write);
  return success();
}

LogicalResult fp4::multiplyInPanels(const LaneContext &context) {
  std::optional<PanelProduct> panels;
  for (auto write : collectOps<vector::TransferWriteOp>(context.kernel)) {
    auto sums = write.getVector().getDefiningOp<SumPartialsOp>();
    if (!sums || !describe(sums.getAtom().getKind()).usesPanels)
      continue;
    if (!panels)
      panels.emplace(context, sums);
    if (failed(panels->replace(write, sums)))
      return failure();
  }
  return success();
}
