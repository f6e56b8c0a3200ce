//===- SumTiles.cpp - A lane's sums, by instruction -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SumTiles.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;

SumTiles::SumTiles(BitBuilder &b, Value partials, const AtomLayout &layout)
    : b(b), partials(partials), type(cast<VectorType>(partials.getType())),
      rowRun(layout.sumRows.run), vectorRun(layout.sumVectors.run) {}

void SumTiles::group(int64_t fragments) {
  SmallVector<Value> sums;
  for (int64_t rowTile : llvm::seq(countRowTiles()))
    for (int64_t vectorTile : llvm::seq(countVectorTiles()))
      for (int64_t row : llvm::seq(rowRun))
        for (int64_t vector : llvm::seq(vectorRun))
          sums.push_back(b.extract(partials, {vectorTile * vectorRun + vector,
                                              rowTile * rowRun + row, 0}));
  int64_t size = fragments * rowRun * vectorRun;
  for (size_t first = 0; first < sums.size(); first += size)
    groups.push_back(
        vector::FromElementsOp::create(b, VectorType::get(size, b.getF32Type()),
                                       ArrayRef(sums).slice(first, size)));
}

Value &SumTiles::at(int64_t rowTile, int64_t vectorTile) {
  if (groups.empty())
    group(/*fragments=*/1);
  return groups[rowTile * countVectorTiles() + vectorTile];
}

MutableArrayRef<Value> SumTiles::getTiles() {
  if (groups.empty())
    group(countVectorTiles());
  return groups;
}

Value SumTiles::join(int growth) {
  int64_t size = cast<VectorType>(groups.front().getType()).getNumElements();
  SmallVector<Value> sums;
  for (int64_t vector : llvm::seq(type.getDimSize(0)))
    for (int64_t row : llvm::seq(type.getDimSize(1))) {
      int64_t fragment = row / rowRun * countVectorTiles() + vector / vectorRun;
      int64_t place =
          (fragment * rowRun + row % rowRun) * vectorRun + vector % vectorRun;
      Value sum = b.extract(groups[place / size], place % size);
      sums.push_back(growth ? b.times(sum, std::ldexp(1, growth)) : sum);
    }
  return vector::FromElementsOp::create(b, type, sums);
}
