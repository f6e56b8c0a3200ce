//===- PairRows.cpp - Epilogues that need two rows at once ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A rotary embedding has many spellings in reshapes, slices and concatenations.
// So this traces, for every element, which rows of the product it needs.
//
//===----------------------------------------------------------------------===//

#include "PairRows.h"

#include "Support/BitBuilder.h"
#include "Transforms/Utils/ArgumentViews.h"
#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fp4;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

namespace {

/// A tensor whose elements, in order, stand for a run of rows of each vector.
struct Run {
  Value tensor;
  int64_t first, rows;
  /// From a row to its partner, or 0 if each element needs only its own row.
  int64_t distance;
};

/// The views, concatenations and elementwise ops that follow a product.
class Followers {
public:
  explicit Followers(ScaledMatvecOp op);

  bool contains(Value tensor) const { return tensors.contains(tensor); }

  /// The last runs on the way to what the rest of the function uses.
  SmallVector<Run> findRuns() const;

  Operation *getLast() const { return tensors.back().getDefiningOp(); }

private:
  /// Adds the elements of the product that `element` of `tensor` needs. All are
  /// numbered in row-major order.
  void trace(Value tensor, int64_t element, SmallVector<int64_t> &sums) const;
  std::optional<Run> matchRun(Value tensor) const;

  Value product;
  SetVector<Value> tensors;
};

} // namespace

/// Whether the position that `op` reads is known for each element.
static bool isTraceable(Operation *op) {
  auto isStatic = [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped && shaped.hasStaticShape() && shaped.getNumElements() > 0;
  };
  return canComputeElement(op) &&
         llvm::all_of(op->getResultTypes(), isStatic) &&
         !(isa<tensor::ExtractSliceOp>(op) && op->getNumOperands() > 1);
}

Followers::Followers(ScaledMatvecOp op) : product(op.getResult()) {
  // Each path to the product is traced, and later computed, on its own.
  constexpr int64_t maxPaths = 32;
  DenseMap<Value, int64_t> paths = {{product, 1}};
  tensors.insert(product);
  for (Operation *next = op->getNextNode(); next; next = next->getNextNode()) {
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(next->getRegions(), captured);
    bool isPlain =
        isTraceable(next) && llvm::none_of(captured, [&](Value value) {
          return paths.contains(value);
        });
    int64_t count = 0;
    for (Value input : llvm::concat<const Value>(
             llvm::to_vector_of<Value>(next->getOperands()), captured))
      if (paths.contains(input)) {
        count += paths.lookup(input);
        isPlain &= contains(input);
      }
    if (count == 0)
      continue;
    for (Value result : next->getResults()) {
      paths[result] = std::min(count, maxPaths);
      if (isPlain && count < maxPaths)
        tensors.insert(result);
    }
  }
}

void Followers::trace(Value tensor, int64_t element,
                      SmallVector<int64_t> &sums) const {
  if (tensor == product)
    return sums.push_back(element);
  Operation *op = tensor.getDefiningOp();
  SmallVector<int64_t> indices =
      mlir::delinearize(element, computeStrides(getShape(tensor)));
  auto follow = [&](Value source, ArrayRef<int64_t> position) {
    if (contains(source))
      trace(source, linearize(position, computeStrides(getShape(source))),
            sums);
  };

  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    for (OpOperand *input : generic.getDpsInputOperands())
      if (contains(input->get()))
        follow(input->get(),
               generic.getMatchingIndexingMap(input).compose(indices));
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    int64_t &index = indices[concat.getDim()];
    for (Value piece : concat.getInputs()) {
      int64_t size = getShape(piece)[concat.getDim()];
      if (index < size)
        return follow(piece, indices);
      index -= size;
    }
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    indices =
        mlir::delinearize(element, computeStrides(slice.getStaticSizes()));
    for (auto [index, offset, stride] : llvm::zip_equal(
             indices, slice.getStaticOffsets(), slice.getStaticStrides()))
      index = offset + index * stride;
    follow(slice.getSource(), indices);
  } else {
    trace(op->getOperand(0), element, sums);
  }
}

std::optional<Run> Followers::matchRun(Value tensor) const {
  int64_t height = getShape(product).back(),
          vectors = ShapedType::getNumElements(getShape(product)) / height,
          elements = ShapedType::getNumElements(getShape(tensor));
  SmallVector<int64_t> sums;
  trace(tensor, 0, sums);
  if (sums.empty() || elements % vectors != 0)
    return std::nullopt;
  Run run{tensor, *llvm::min_element(sums), elements / vectors, 0};
  if (run.first + run.rows > height)
    return std::nullopt;
  for (int64_t element : llvm::seq(elements)) {
    int64_t row = run.first + element % run.rows,
            own = element / run.rows * height + row;
    sums.clear();
    trace(tensor, element, sums);
    for (int64_t sum : sums) {
      if (sum == own)
        continue;
      if (run.distance == 0)
        run.distance = std::abs(sum - own);
      if (sum - own != (row / run.distance % 2 ? -1 : 1) * run.distance)
        return std::nullopt;
    }
  }
  return run;
}

SmallVector<Run> Followers::findRuns() const {
  SmallVector<Run> runs;
  DenseSet<Value> needed;
  for (Value tensor : llvm::reverse(tensors)) {
    if (!needed.contains(tensor) &&
        llvm::all_of(tensor.getUsers(), [&](Operation *user) {
          return user->getNumResults() != 0 && contains(user->getResult(0));
        }))
      continue;
    Operation *op = tensor.getDefiningOp();
    if (std::optional<Run> run =
            isTensorView(op) ? std::nullopt : matchRun(tensor))
      runs.push_back(*run);
    else
      needed.insert_range(op->getOperands());
  }
  return runs;
}

namespace {

/// Splits a product's rows into groups of two halves, each `distance` long. The
/// groups become batches, unless partners are neighbours.
class Pairer {
public:
  Pairer(ScaledMatvecOp op, const Followers &followers, int64_t distance)
      : b(op.getLoc(), followers.getLast()->getNextNode()), op(op),
        followers(followers), distance(distance),
        groups(getShape(op.getResult()).back() / (2 * distance)),
        vectors(getShape(op.getResult()).drop_back()), shape(vectors) {
    if (isBatched())
      shape.insert(shape.begin(), groups);
    shape.push_back(isBatched() ? distance : groups);
  }

  void replace(ArrayRef<Run> runs);

private:
  bool isBatched() const { return distance > 1; }
  Value takeHalf(Value matrix, int64_t half);
  Value multiply(Value vector, int64_t half);
  Value computeRow(OpBuilder &body, const Run &run, int64_t half,
                   ValueRange sums);
  Value interleave(const Run &run, ValueRange halves);
  SmallVector<OpFoldResult> constants(ArrayRef<int64_t> values) {
    return getAsIndexOpFoldResult(b.getContext(), values);
  }

  ImplicitLocOpBuilder b;
  ScaledMatvecOp op;
  const Followers &followers;
  int64_t distance, groups;
  /// The product's extents before its rows, and those of one half.
  SmallVector<int64_t> vectors, shape;
};

} // namespace

Value Pairer::takeHalf(Value matrix, int64_t half) {
  auto type = cast<RankedTensorType>(matrix.getType());
  int64_t k = type.getDimSize(1);
  if (!isBatched())
    return tensor::ExtractSliceOp::create(b, matrix, constants({half, 0}),
                                          constants({groups, k}),
                                          constants({2, 1}));
  Value grouped = tensor::ExpandShapeOp::create(
      b, type.clone({groups, 2 * distance, k}), matrix,
      ArrayRef<ReassociationIndices>{{0, 1}, {2}});
  return tensor::ExtractSliceOp::create(
      b, grouped, constants({0, half * distance, 0}),
      constants({groups, distance, k}), constants({1, 1, 1}));
}

Value Pairer::multiply(Value vector, int64_t half) {
  Value zeros = fillWithZeros(
      b, b.getLoc(), tensor::EmptyOp::create(b, shape, b.getF32Type()));
  Value matrix = takeHalf(op.getMatrix(), half),
        scales = takeHalf(op.getMatrixScales(), half);
  return clone(b, op.getOperation(), zeros.getType(),
               ValueRange{matrix, scales, vector, zeros})
      ->getResult(0);
}

/// The element of `run` for one half of the pair of this iteration. A pair
/// outside the run computes that of its last group, which is not used.
Value Pairer::computeRow(OpBuilder &body, const Run &run, int64_t half,
                         ValueRange sums) {
  Location loc = b.getLoc();
  BitBuilder bits(loc, body);
  SmallVector<Value> indices = createIndices(bits, loc, shape.size());
  Value group = bits.with<arith::MinUIOp>(
      bits.with<arith::SubIOp>(isBatched() ? indices.front() : indices.back(),
                               run.first / (2 * distance)),
      run.rows / (2 * distance) - 1);
  OpFoldResult zero = b.getIndexAttr(0);
  SmallVector<OpFoldResult> element =
      mergeIndices(bits, loc, {{0, 1, 2, 3}},
                   constants({1, run.rows / (2 * distance), 2, distance}),
                   {vectors.empty() ? zero : indices.end()[-2], group,
                    b.getIndexAttr(half), isBatched() ? indices.back() : zero});

  auto read = [&](auto &self, OpBuilder &builder, Value tensor,
                  ArrayRef<OpFoldResult> position) -> Value {
    if (!followers.contains(tensor))
      return extractElement(builder, tensor, position);
    if (tensor != op.getResult())
      return computeElement(
          builder, tensor, position,
          [&](OpBuilder &inner, Value source, ArrayRef<OpFoldResult> at) {
            return self(self, inner, source, at);
          });
    BitBuilder here(loc, builder);
    Value row = getValueOrCreateConstantIndexOp(here, loc, position.back());
    Value isLow =
        here.compare(arith::CmpIPredicate::ult,
                     here.with<arith::RemUIOp>(row, 2 * distance), distance);
    return here.createOrFold<arith::SelectOp>(isLow, sums[0], sums[1]);
  };
  ArrayRef<int64_t> sizes = getShape(run.tensor);
  return read(
      read, bits, run.tensor,
      splitIndices(bits, loc,
                   {llvm::to_vector<2>(llvm::seq<int64_t>(sizes.size()))},
                   constants(sizes), element));
}

/// The tensor of `run`, from the results for the two halves.
Value Pairer::interleave(const Run &run, ValueRange halves) {
  auto type = cast<RankedTensorType>(run.tensor.getType());
  size_t groupDim = isBatched() ? 0 : vectors.size();
  SmallVector<int64_t> offsets(shape.size()), sizes = shape, piece = vectors;
  offsets[groupDim] = run.first / (2 * distance);
  sizes[groupDim] = run.rows / (2 * distance);
  piece.append({sizes[groupDim], distance});

  SmallVector<int64_t> whole = piece, place(piece.size());
  whole.back() *= 2;
  Value result = tensor::EmptyOp::create(b, whole, type.getElementType());
  for (Value half : halves) {
    half = tensor::ExtractSliceOp::create(
        b, half, constants(offsets), constants(sizes),
        constants(SmallVector<int64_t>(shape.size(), 1)));
    if (isBatched() && !vectors.empty())
      half =
          linalg::TransposeOp::create(
              b, half, tensor::EmptyOp::create(b, piece, type.getElementType()),
              ArrayRef<int64_t>{1, 0, 2})
              ->getResult(0);
    result = tensor::InsertSliceOp::create(
        b, half, result, constants(place), constants(piece),
        constants(SmallVector<int64_t>(piece.size(), 1)));
    place.back() += distance;
  }

  auto allOf = [](size_t rank) -> SmallVector<ReassociationIndices> {
    return {llvm::to_vector<2>(llvm::seq<int64_t>(rank))};
  };
  result = tensor::CollapseShapeOp::create(b, result, allOf(whole.size()));
  return b.createOrFold<tensor::ExpandShapeOp>(type, result,
                                               allOf(type.getRank()));
}

void Pairer::replace(ArrayRef<Run> runs) {
  Value vector = op.getVector();
  if (isBatched()) {
    SmallVector<int64_t> repeated = shape;
    repeated.back() = getShape(vector).back();
    vector =
        linalg::BroadcastOp::create(
            b, vector,
            tensor::EmptyOp::create(b, repeated, getElementTypeOrSelf(vector)),
            ArrayRef<int64_t>{0})
            ->getResult(0);
  }
  SmallVector<Value> sums = {multiply(vector, 0), multiply(vector, 1)}, outputs;
  for (const Run &run : runs)
    outputs.append(
        2, tensor::EmptyOp::create(b, shape, getElementTypeOrSelf(run.tensor)));
  auto epilogue = linalg::GenericOp::create(
      b, ValueRange(outputs).getTypes(), sums, outputs,
      SmallVector(sums.size() + outputs.size(),
                  b.getMultiDimIdentityMap(shape.size())),
      SmallVector(shape.size(), utils::IteratorType::parallel),
      [](OpBuilder &, Location, ValueRange) {});
  OpBuilder body = OpBuilder::atBlockBegin(epilogue.getBody());
  SmallVector<Value> results;
  for (const Run &run : runs)
    for (int64_t half : {0, 1})
      results.push_back(
          computeRow(body, run, half, epilogue.getBody()->getArguments()));
  linalg::YieldOp::create(body, b.getLoc(), results);

  for (auto [index, run] : llvm::enumerate(runs))
    Value(run.tensor)
        .replaceAllUsesWith(
            interleave(run, epilogue.getResults().slice(2 * index, 2)));
  sortTopologically(op->getBlock());
}

/// Batches cost a kernel for many vectors more than the kernel that they spare.
static bool canPair(ScaledMatvecOp op) {
  constexpr int64_t maxVectors = 8, maxRows = 1 << 16;
  auto isPlain = [](Value input) {
    return cast<ShapedType>(input.getType()).hasStaticShape() &&
           !skipViews(input).getDefiningOp<UnswizzleOp>();
  };
  if (!op.getResult() || op.hasBatchLoop() || op.getSchedule() ||
      op.getVectorScales() || !llvm::all_of(op->getOperands(), isPlain))
    return false;
  ArrayRef<int64_t> shape = getShape(op.getResult());
  return !llvm::is_contained(shape, 0) && shape.back() <= maxRows &&
         ShapedType::getNumElements(shape.drop_back()) <= maxVectors;
}

static void pair(ScaledMatvecOp op) {
  Followers followers(op);
  SmallVector<Run> runs = followers.findRuns();
  int64_t distance = 0;
  for (const Run &run : runs)
    distance = std::max(distance, run.distance);
  // Shorter halves would leave most of a tile empty.
  constexpr int64_t minBatchRows = 8;
  auto fits = [&](const Run &run) {
    return llvm::is_contained({int64_t{0}, distance}, run.distance) &&
           run.first % (2 * distance) == 0 && run.rows % (2 * distance) == 0;
  };
  if ((distance == 1 || distance >= minBatchRows) &&
      getShape(op.getResult()).back() % (2 * distance) == 0 &&
      llvm::all_of(runs, fits))
    Pairer(op, followers, distance).replace(runs);
}

void fp4::pairRows(func::FuncOp function) {
  for (auto op : llvm::to_vector(function.getOps<ScaledMatvecOp>()))
    if (canPair(op))
      pair(op);
}
