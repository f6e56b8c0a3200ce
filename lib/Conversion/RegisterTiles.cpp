//===- RegisterTiles.cpp - The inner loops of a CPU -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RegisterTiles.h"

#include "Support/BitBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fp4;

/// Builds the body of a loop, and leaves `b` after it.
static void buildLoop(BitBuilder &b, Value first, Value limit, int64_t step,
                      function_ref<void(Value)> build) {
  auto loop =
      scf::ForOp::create(b, first, limit, b.integer(b.getIndexType(), step));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  build(loop.getInductionVar());
}

namespace {
struct TileForRegisters : OpRewritePattern<linalg::MatmulOp> {
  TileForRegisters(MLIRContext *context, int64_t rows, int64_t lanes)
      : OpRewritePattern(context), maxRows(rows), lanes(lanes) {}

  LogicalResult matchAndRewrite(linalg::MatmulOp op,
                                PatternRewriter &rewriter) const override {
    auto isPanel = [](Type type) {
      auto panel = dyn_cast<MemRefType>(type);
      return panel && panel.getElementType().isF32() &&
             panel.isLastDimUnitStride();
    };
    int64_t columns = op.getStaticLoopRanges()[1];
    if (!llvm::all_of(op->getOperandTypes(), isPanel) ||
        op.hasUserDefinedMaps() || ShapedType::isDynamic(columns) ||
        columns % (registers * lanes) != 0)
      return failure();

    BitBuilder b(op.getLoc(), rewriter);
    Value zero = b.integer(b.getIndexType(), 0);
    Value count = b.createOrFold<memref::DimOp>(op.getOutputs()[0], 0);
    // Ever smaller tiles take the rows that are left.
    Value first = zero;
    for (int64_t rows = maxRows; rows > 0;
         rows = rows > 5 ? rows * 2 / 3 : rows - 1) {
      Value left = b.createOrFold<arith::SubIOp>(count, first);
      Value limit = b.createOrFold<arith::SubIOp>(
          count, b.with<arith::RemUIOp>(left, rows));
      if (!isEqualConstantIntOrValue(first, limit))
        buildLoop(b, first, limit, rows, [&](Value row) {
          buildLoop(b, zero, b.integer(b.getIndexType(), columns),
                    registers * lanes,
                    [&](Value column) { buildTile(b, op, row, rows, column); });
        });
      first = limit;
    }
    rewriter.eraseOp(op);
    return success();
  }

private:
  /// Sums start from zero, which also keeps the rounding errors of a long K
  /// small.
  void buildTile(BitBuilder &b, linalg::MatmulOp op, Value row, int64_t rows,
                 Value column) const {
    Value lhs = op.getInputs()[0], rhs = op.getInputs()[1],
          result = op.getOutputs()[0];
    auto type = VectorType::get(lanes, b.getF32Type());
    SmallVector<Value> rowIndices, columnIndices;
    for (int64_t offset : llvm::seq(rows))
      rowIndices.push_back(b.with<arith::AddIOp>(row, offset));
    for (int64_t offset : llvm::seq(registers))
      columnIndices.push_back(b.with<arith::AddIOp>(column, offset * lanes));

    Value zero = b.integer(b.getIndexType(), 0),
          one = b.integer(b.getIndexType(), 1);
    SmallVector<Value> sums(rows * registers, b.real(type, 0));
    auto loop = scf::ForOp::create(
        b, zero, b.createOrFold<memref::DimOp>(rhs, 0), one, sums);
    b.setInsertionPointToStart(loop.getBody());
    Value k = loop.getInductionVar();
    auto factors =
        llvm::map_to_vector(columnIndices, [&](Value index) -> Value {
          return vector::LoadOp::create(b, type, rhs, ValueRange{k, index});
        });
    sums.clear();
    for (Value index : rowIndices) {
      Value splat = vector::BroadcastOp::create(
          b, type, memref::LoadOp::create(b, lhs, ValueRange{index, k}));
      for (Value factor : factors)
        sums.push_back(vector::FMAOp::create(
            b, splat, factor, loop.getRegionIterArg(sums.size())));
    }
    scf::YieldOp::create(b, sums);

    b.setInsertionPointAfter(loop);
    for (auto [number, sum] : llvm::enumerate(loop.getResults())) {
      SmallVector<Value> indices = {rowIndices[number / registers],
                                    columnIndices[number % registers]};
      Value before = vector::LoadOp::create(b, type, result, indices);
      vector::StoreOp::create(b, arith::AddFOp::create(b, before, sum), result,
                              indices);
    }
  }

  /// Registers across a tile. With two, each broadcast feeds two multiply-adds.
  static constexpr int64_t registers = 2;
  int64_t maxRows, lanes;
};
} // namespace

void fp4::populateRegisterTilePatterns(RewritePatternSet &patterns,
                                       int64_t rows, int64_t lanes) {
  patterns.add<TileForRegisters>(patterns.getContext(), rows, lanes);
}
