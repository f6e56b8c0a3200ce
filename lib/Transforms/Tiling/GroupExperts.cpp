//===- GroupExperts.cpp - Products over tiles of one expert ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A batched product with an expert for each batch already reads each matrix
// once for all vectors of a batch. So the vectors are sorted into tiles, the
// tiles become the batches, and views take the vectors there and the results
// back.
//
//===----------------------------------------------------------------------===//

#include "Passes.h"
#include "Support/BitBuilder.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_GROUPEXPERTSPASS
#include "Transforms/Tiling/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

namespace {
/// Rewrites an epilogue and its products, which have the same experts.
class Grouper {
public:
  Grouper(RewriterBase &rewriter, linalg::GenericOp epilogue, ScaledMatvecOp op)
      : rewriter(rewriter), b(op.getLoc(), OpBuilder(epilogue)),
        epilogue(epilogue), tileVectors(op.getScheduleAttr().getVectors()),
        sizes(tensor::getMixedSizes(b, op.getLoc(), op.getInit())) {
    group(op);
  }

  void run();

private:
  void group(ScaledMatvecOp op);
  Value view(Value rows);
  Value createTiles(Type element);
  Value multiplyTiles(ScaledMatvecOp op);
  void buildBody(ValueRange sums);

  RewriterBase &rewriter;
  BitBuilder b;
  linalg::GenericOp epilogue;
  int64_t tileVectors;
  /// Of the result: L, perhaps N, and M.
  SmallVector<OpFoldResult> sizes;
  OpFoldResult tiles;
  Value experts, sources;
};
} // namespace

void Grouper::group(ScaledMatvecOp op) {
  Location loc = b.getLoc();
  Value indices = op.getExperts();
  ArrayRef<OpFoldResult> outer = ArrayRef(sizes).drop_back();
  if (op.getExperts().getType().getRank() <
      static_cast<int64_t>(outer.size())) {
    Value each =
        tensor::EmptyOp::create(b, outer, getElementTypeOrSelf(indices));
    indices =
        linalg::BroadcastOp::create(b, indices, each, ArrayRef<int64_t>{1})
            ->getResult(0);
  }

  AffineExpr s0, s1;
  bindSymbols(b.getContext(), s0, s1);
  OpFoldResult vectors = outer.front();
  if (outer.size() == 2)
    vectors = affine::makeComposedFoldedAffineApply(b, loc, s0 * s1, outer);
  // Each expert, and the vectors that have none, may leave a tile with one
  // vector.
  int64_t count = op.getStaticExtents().back();
  tiles = affine::makeComposedFoldedAffineMin(
      b, loc,
      AffineMap::get(
          0, 1,
          {s0, (s0 + (count + 1) * (tileVectors - 1)).floorDiv(tileVectors)},
          b.getContext()),
      {vectors});
  Value found = getValueOrCreateConstantIndexOp(b, loc, vectors);
  CheckSizeOp::create(b, "the number of grouped vectors, limited to 2^30",
                      b.with<arith::MinSIOp>(found, 1 << 30), found);

  std::array<Value, 2> outputs = {
      tensor::EmptyOp::create(b, ArrayRef(tiles), b.getI32Type()),
      tensor::EmptyOp::create(
          b, ArrayRef<OpFoldResult>{tiles, b.getIndexAttr(tileVectors)},
          b.getI32Type())};
  auto grouped = GroupExpertsOp::create(b, ValueRange(outputs).getTypes(),
                                        indices, count, outputs[0], outputs[1]);
  experts = grouped.getResult(0);
  sources = grouped.getResult(1);
}

Value Grouper::view(Value rows) {
  if (!rows)
    return {};
  if (isFP4(rows.getType()))
    return fromBytes(b, b.getLoc(), view(toBytes(b, b.getLoc(), rows)));
  auto type = cast<ShapedType>(rows.getType());
  SmallVector<int64_t> shape(cast<ShapedType>(sources.getType()).getShape());
  shape.push_back(type.getShape().back());
  return ViewGroupedOp::create(b, type.clone(shape), rows, sources);
}

Value Grouper::createTiles(Type element) {
  return tensor::EmptyOp::create(
      b,
      ArrayRef<OpFoldResult>{tiles, b.getIndexAttr(tileVectors), sizes.back()},
      element);
}

Value Grouper::multiplyTiles(ScaledMatvecOp op) {
  Value zeros = fillWithZeros(b, b.getLoc(), createTiles(b.getF32Type()));
  Value vector = view(op.getVector()),
        vectorScales = view(op.getVectorScales());
  // The kernel that groups lets the product start only once all before it has
  // ended, so the matrix is as good as constant.
  return ScaledMatvecOp::create(
             b, zeros.getType(), op.getMatrix(), op.getMatrixScales(), vector,
             vectorScales, experts, zeros, op.getScheduleAttr(),
             op.getBatchInvariant(), /*constant_matrix=*/true)
      .getResult();
}

/// The old body, for the vector that a place in a tile stands for.
void Grouper::buildBody(ValueRange sums) {
  Location loc = b.getLoc();
  SmallVector<Value> place = createIndices(b, loc, 3);
  // Padding computes the first vector's result, which is not stored.
  Value source = b.with<arith::MaxSIOp>(
      tensor::ExtractOp::create(b, sources, ValueRange(place).take_front(2)),
      0);
  SmallVector<Value> indices = delinearize(
      b, loc, arith::IndexCastUIOp::create(b, b.getIndexType(), source),
      ArrayRef(sizes).drop_back());
  indices.push_back(place.back());

  IRMapping mapping;
  for (OpOperand &operand : epilogue->getOpOperands()) {
    Value element = operand.get();
    if (element.getDefiningOp<ScaledMatvecOp>()) {
      element = sums.front();
      sums = sums.drop_front();
    } else if (isa<TensorType>(element.getType()) &&
               epilogue.payloadUsesValueFromOperand(&operand)) {
      element = tensor::ExtractOp::create(
          b, element,
          *affine::expandAffineMap(
              b, loc, epilogue.getMatchingIndexingMap(&operand), indices));
    }
    mapping.map(epilogue.getMatchingBlockArgument(&operand), element);
  }
  for (Operation &op : *epilogue.getBody()) {
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      mapping.map(index.getResult(), indices[index.getDim()]);
    else
      b.clone(op, mapping);
  }
}

void Grouper::run() {
  SmallVector<Value> sums, outputs;
  SmallVector<ScaledMatvecOp> products;
  for (Value input : epilogue.getInputs())
    if (auto op = input.getDefiningOp<ScaledMatvecOp>()) {
      products.push_back(op);
      sums.push_back(multiplyTiles(op));
    }
  for (Value output : epilogue.getOutputs())
    outputs.push_back(createTiles(getElementTypeOrSelf(output)));
  auto grouped = linalg::GenericOp::create(
      b, ValueRange(outputs).getTypes(), sums, outputs,
      SmallVector(sums.size() + outputs.size(), b.getMultiDimIdentityMap(3)),
      SmallVector(3, utils::IteratorType::parallel),
      [&](OpBuilder &body, Location, ValueRange arguments) {
        OpBuilder::InsertionGuard guard(b);
        b.restoreInsertionPoint(body.saveInsertionPoint());
        buildBody(arguments);
      });

  SmallVector<Value> results;
  for (auto [tiles, output] :
       llvm::zip_equal(grouped.getResults(), epilogue.getOutputs())) {
    Value empty = createEmptyLike(b, b.getLoc(), output);
    results.push_back(
        UngroupOp::create(b, empty.getType(), tiles, sources, empty)
            .getResult());
  }
  rewriter.replaceOp(epilogue, results);
  for (ScaledMatvecOp op : products)
    rewriter.eraseOp(op);
}

static bool isUngrouped(ScaledMatvecOp op) {
  return op.getSchedule() && op.getSchedule()->getGroupExperts() &&
         !op.getExperts().getDefiningOp<GroupExpertsOp>() && !isInKernel(op);
}

namespace {
struct GroupExpertsPass : fp4::impl::GroupExpertsPassBase<GroupExpertsPass> {
  void runOnOperation() override {
    llvm::MapVector<linalg::LinalgOp, ScaledMatvecOp> epilogues;
    for (ScaledMatvecOp op : llvm::filter_to_vector(
             collectOps<ScaledMatvecOp>(getOperation()), isUngrouped)) {
      linalg::LinalgOp epilogue = requireEpilogue(op);
      if (!epilogue)
        return signalPassFailure();
      int64_t count = op.getStaticExtents().back();
      if (count < 1 || count > GroupExpertsOp::maxCount ||
          !llvm::all_of(epilogue.getDpsInputs(), [&](Value input) {
            auto other = input.getDefiningOp<ScaledMatvecOp>();
            return !other || (other.getExperts() == op.getExperts() &&
                              other.getStaticExtents().back() == count &&
                              other.getScheduleAttr() == op.getScheduleAttr());
          })) {
        op.emitOpError(
            "cannot be grouped: expected a static number of experts, at most ")
            << GroupExpertsOp::maxCount
            << ", and the same experts and schedule in all "
            << "products of its kernel";
        return signalPassFailure();
      }
      epilogues.insert({epilogue, op});
    }
    IRRewriter rewriter(&getContext());
    for (auto [epilogue, op] : epilogues)
      Grouper(rewriter, generalize(rewriter, epilogue), op).run();
    if (epilogues.empty())
      return;
    // Products with the same experts and tiles then share one grouping.
    RewritePatternSet patterns(&getContext());
    populateKeepEpiloguePatterns(patterns);
    simplify(getOperation(), std::move(patterns));
  }
};
} // namespace
