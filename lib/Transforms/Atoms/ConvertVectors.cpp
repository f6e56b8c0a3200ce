//===- ConvertVectors.cpp - Stages that the subgroups write ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A lane decodes its vectors as it would for `mma`. The four pairs of a word
// then belong to four adjacent blocks of the image, which one store writes.
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"
#include "Expansions.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fp4;

/// Formats whose products read stages of the same type as `op` writes.
static Formats getFormats(ConvertToStageOp op) {
  if (Value scales = op.getScales()) {
    Format both = isa<Float8E4M3FNType>(getElementTypeOrSelf(scales))
                      ? Format::NVFP4
                      : Format::MXFP4;
    return {both, both};
  }
  return {getElementTypeOrSelf(op.getStages()).isF16() ? Format::NVFP4
                                                       : Format::MXFP4,
          getElementTypeOrSelf(op.getVector()).isF16() ? Format::F16
                                                       : Format::BF16};
}

void fp4::expandConversion(BitBuilder &b, ConvertToStageOp op,
                           const Chip &chip) {
  constexpr int64_t words = 4, tileElements = PrepareVectorsOp::tileK *
                                              PrepareVectorsOp::tileVectors;
  MemRefType stages = op.getStages().getType();
  VectorType fragment = op.getVector().getType();
  int64_t lanes = chip.getSubgroupSize(),
          sharers = op.getSharersAttr().getInt(),
          kSubgroups = op.getKSubgroups(), sets = sharers / kSubgroups,
          tiles = stages.getDimSize(4) / tileElements;

  Value thread = gpu::ThreadIdOp::create(b, gpu::Dimension::x);
  auto getDigit = [&](int64_t stride, int64_t radix) {
    return b.with<arith::RemUIOp>(b.with<arith::DivUIOp>(thread, stride),
                                  radix);
  };
  Value stage = b.createOrFold<arith::IndexCastUIOp>(
      b.getIndexType(),
      b.with<arith::RemUIOp>(op.getStep(), stages.getDimSize(0)));
  Value group = getDigit(lanes * sharers, stages.getDimSize(1)),
        firstChunk = getDigit(lanes, kSubgroups),
        firstTile = getDigit(lanes * kSubgroups, sets);
  Value tileStart = b.with<arith::MulIOp>(firstTile, tileElements);
  Value firstRow = b.createOrFold<arith::AddIOp>(
      tileStart,
      b.with<arith::MulIOp>(getDigit(1, lanes), tileElements / words / lanes));

  Decoder decoder(b, getFormats(op), chip);
  for (int64_t round : llvm::seq(fragment.getDimSize(0))) {
    OpBuilder::InsertionGuard guard(b);
    // The vote shows ptxas that the branch keeps each warp together. It would
    // otherwise serialize the `wgmma`s in flight.
    if (int64_t left = tiles - round * sets; left < sets) {
      Value hasTile = AnyLaneOp::create(
          b, b.compare(arith::CmpIPredicate::ult, firstTile, left));
      b.setInsertionPoint(scf::IfOp::create(b, hasTile).thenYield());
    }
    for (int64_t chunk : llvm::seq(fragment.getDimSize(1)))
      for (int64_t word : llvm::seq(words)) {
        Value k = b.with<arith::AddIOp>(firstChunk, chunk * kSubgroups);
        Value row = b.with<arith::AddIOp>(
            firstRow, (round * sets * words + word) * tileElements / words);
        for (auto [piece, pairs] : llvm::enumerate(decoder.decodeVector(
                 op.getVector(), op.getScales(), {round, chunk}, word,
                 decoder.getMatrixScaling()))) {
          Value index = b.integer(b.getIndexType(), piece);
          StoreToStageOp::create(b, b.concatenate(pairs), op.getStages(),
                                 ValueRange{stage, group, k, index, row});
        }
      }
  }
  FenceStoresOp::create(b);
  gpu::BarrierOp::create(b);
}
