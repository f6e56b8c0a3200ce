//===- Contraction.cpp - Raise a linalg reduction -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The term's factors are sorted into a matrix, a vector, their scales and the
// rest. The loops that each varies with then say which are L, N and M.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Utils/TensorUtils.h"
#include "Raise.h"
#include "Reshape.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;
using llvm::Error;
using llvm::Expected;
using Kind = Factor::Kind;

/// The scalar that fills `tensor`, as a value or a constant, or null.
static OpFoldResult getSplat(Value tensor) {
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>();
      fill && fill.value().getType() == getElementTypeOrSelf(tensor))
    return fill.value();
  if (auto splat = tensor.getDefiningOp<tensor::SplatOp>())
    return splat.getInput();
  if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    return splat.getSplatValue<Attribute>();
  return {};
}

namespace {
/// The matrix or the vector.
struct Side {
  /// Without K.
  SmallVector<unsigned> getLoops() const {
    SmallVector<unsigned> loops;
    for (const Axis &axis : elementAccess.axes)
      if (axis.loop != k)
        loops.push_back(axis.loop);
    return loops;
  }

  Factor *elements = nullptr, *scales = nullptr;
  Access elementAccess, scaleAccess;
  unsigned k = 0;
};

class Contraction {
public:
  Contraction(linalg::LinalgOp op, LoopNest loops, Term term, Samples samples)
      : op(op), loops(std::move(loops)), term(std::move(term)),
        samples(std::move(samples)) {}

  Error analyze();
  Value build(OpBuilder &b);

private:
  bool variesAlongK(const Factor &factor) const {
    return !loops.getUsed(factor.source, loops.summed).empty();
  }
  Error sortFactors();
  Error analyzeElements(Side &side);
  Error analyzeScales(Side &side);
  Error checkPairs() const;
  bool prefersSwap() const;
  Error sortLoops();
  Value addScaled(OpBuilder &b, Value sum);

  linalg::LinalgOp op;
  LoopNest loops;
  Term term;
  Samples samples;
  Side matrix, vector;
  /// Factors that do not vary along K.
  SmallVector<Factor *> others;
  Access output;
  Dimensions matrixDimensions, vectorDimensions, outputDimensions;
};
} // namespace

Error Contraction::sortFactors() {
  others = llvm::to_vector(llvm::make_pointer_range(term));
  // Splats are taken last, since they can be moved after the sum.
  llvm::sort(others, [&](Factor *lhs, Factor *rhs) {
    auto rank = [&](Factor *factor) {
      return std::tuple(!variesAlongK(*factor),
                        !getSplat(factor->source.value).isNull(), factor);
    };
    return rank(lhs) < rank(rhs);
  });
  auto take = [&](function_ref<bool(const Factor &)> suits) -> Factor * {
    auto *found = llvm::find_if(others, [&](Factor *factor) {
      return !factor->divides && suits(*factor);
    });
    if (found == others.end())
      return nullptr;
    Factor *factor = *found;
    others.erase(found);
    return factor;
  };
  for (Side *side : {&matrix, &vector}) {
    side->k = loops.getK();
    side->elements =
        take([](const Factor &factor) { return factor.kind == Kind::Code; });
    if (!side->elements)
      continue;
    side->scales = take([&](const Factor &factor) {
      return factor.kind == Kind::Scale &&
             loops.getUsed(factor.source, loops.parallel) ==
                 loops.getUsed(side->elements->source, loops.parallel);
    });
    if (!side->scales)
      return reject("expected a scale for each block of each row of {0}, "
                    "found none",
                    side->elements->source.value.getType());
  }
  if (!vector.elements)
    vector.elements = take([&](const Factor &factor) {
      return factor.kind == Kind::Float && variesAlongK(factor);
    });
  if (!matrix.elements || !vector.elements)
    return reject("expected a matrix times a vector of FP4, 'f16', 'bf16' or "
                  "'f32', found no such vector");
  if (vector.scales && vector.scales->type != matrix.scales->type)
    return reject("expected one format, found scales of {0} and {1}",
                  matrix.scales->type, vector.scales->type);
  for (Factor *factor : others)
    if (factor->kind == Kind::Code ||
        (variesAlongK(*factor) && !getSplat(factor->source.value)))
      return reject("expected only a matrix, a vector and their scales to "
                    "vary along K, found {0} too",
                    factor->source.value.getType());
  return Error::success();
}

/// Leaves in the access's positions those of codes, also where it reads bytes.
Error Contraction::analyzeElements(Side &side) {
  Access &access = side.elementAccess;
  if (Error error =
          Access::get(side.elements->source, side.scales ? "codes" : "vector",
                      loops, samples)
              .moveInto(access))
    return error;
  std::optional<NibbleSelector> &selector = side.elements->selector;
  if (selector) {
    int64_t *position = access.positions.begin();
    bool isNibble = true;
    samples.forEach([&](ArrayRef<int64_t> indices) {
      std::optional<int64_t> nibble =
          isNibble ? selector->getNibble(indices) : std::nullopt;
      isNibble = nibble.has_value();
      *position = 2 * *position + nibble.value_or(0);
      ++position;
    });
    if (!isNibble)
      return reject("expected each code to be a nibble of its byte, found "
                    "other bits");
  }

  auto count = static_cast<int64_t>(access.positions.size());
  llvm::BitVector seen(count);
  for (int64_t position : access.positions)
    if (position >= 0 && position < count)
      seen.set(position);
  int64_t extent = access.getExtent(side.k);
  if (!seen.all() || (!samples.isDynamic && ShapedType::isStatic(extent) &&
                      extent * (selector ? 2 : 1) != count))
    return reject("expected the sum to use each element along K of {0} once",
                  access.tensor.getType());
  if (side.scales && (access.axes.empty() || access.axes.back().loop != side.k))
    return reject("expected K to be the last dimension of the codes, found "
                  "{0} read otherwise",
                  access.tensor.getType());
  return Error::success();
}

Error Contraction::analyzeScales(Side &side) {
  if (Error error = Access::get(side.scales->source, "scales", loops, samples)
                        .moveInto(side.scaleAccess))
    return error;
  ArrayRef<int64_t> codes = side.elementAccess.positions;
  ArrayRef<int64_t> scales = side.scaleAccess.positions;
  int64_t block = getBlockSize(side.scales->type);
  auto count = static_cast<int64_t>(codes.size());
  if (int64_t found = llvm::count(scales, scales.front()); found != block)
    return reject("expected blocks of {0} elements for scales of {1}, found "
                  "{2}",
                  block, side.scales->type, found);
  for (auto [code, scale] : llvm::zip_equal(codes, scales))
    if (scale != code / block)
      return reject("expected element {0} along K to use scale {1}, found {2}",
                    code, code / block, scale);
  int64_t extent = side.scaleAccess.getExtent(side.k);
  if (count % block != 0 ||
      (!samples.isDynamic && ShapedType::isStatic(extent) &&
       extent != count / block))
    return reject("expected K to be {0} times the scales of a row, found {1}",
                  block, count);
  return Error::success();
}

Error Contraction::checkPairs() const {
  bool isPacked = matrix.elements->selector || vector.elements->selector;
  for (auto [column, element] : llvm::zip_equal(matrix.elementAccess.positions,
                                                vector.elementAccess.positions))
    if (column != element)
      return reject(
          "expected element {0} of a row to meet element {0} of the vector, "
          "found {1}{2}",
          column, element,
          isPacked && column == (element ^ 1) ? ": the nibbles are swapped"
                                              : "");

  // Operands that the loops see as dynamic may state their extents.
  SmallVector<int64_t> extents;
  for (const Side *side : {&matrix, &vector}) {
    auto add = [&](const Access &access, int64_t unit) {
      int64_t extent = access.getExtent(side->k);
      extents.push_back(ShapedType::isStatic(extent) ? extent * unit : extent);
    };
    add(side->elementAccess, side->elements->selector ? 2 : 1);
    if (side->scales)
      add(side->scaleAccess, getBlockSize(side->scales->type));
  }
  int64_t block = getBlockSize(matrix.scales->type);
  if (failed(verifyCompatibleDims(extents)) ||
      *llvm::max_element(extents) % block != 0)
    return reject("expected one K, of whole blocks of {0}", block);
  return Error::success();
}

/// Of two FP4 operands, the matrix is the one with more rows, since kernels are
/// built for few vectors. A dynamic extent usually counts vectors.
bool Contraction::prefersSwap() const {
  auto countRows = [&](const Side &side, const Side &other) {
    double rows = 1;
    for (unsigned loop : side.getLoops())
      if (!llvm::is_contained(other.getLoops(), loop))
        rows *= ShapedType::isDynamic(loops.extents[loop])
                    ? 1.5
                    : static_cast<double>(loops.extents[loop]);
    bool isLast = !output.axes.empty() &&
                  llvm::is_contained(side.getLoops(), output.axes.back().loop);
    return std::pair(rows, isLast);
  };
  return vector.scales && countRows(vector, matrix) > countRows(matrix, vector);
}

Error Contraction::sortLoops() {
  SmallVector<unsigned> batches, rows, vectors;
  for (unsigned loop : matrix.getLoops())
    (llvm::is_contained(vector.getLoops(), loop) ? batches : rows)
        .push_back(loop);
  for (unsigned loop : vector.getLoops())
    if (!llvm::is_contained(batches, loop))
      vectors.push_back(loop);
  if (batches.size() + rows.size() + vectors.size() != loops.parallel.size())
    return reject("expected each parallel loop to index the matrix or the "
                  "vector, found one that repeats the product");
  for (unsigned loop : loops.parallel)
    if (failed(verifyCompatibleDims(llvm::map_to_vector(
            ArrayRef<const Access *>{&output, &matrix.elementAccess,
                                     &matrix.scaleAccess, &vector.elementAccess,
                                     &vector.scaleAccess},
            [&](const Access *access) {
              int64_t extent = access->getExtent(loop);
              return extent == 1 ? ShapedType::kDynamic : extent;
            }))))
      return reject("expected one extent for loop {0}, found two", loop);

  // Keeping the output's dimensions of extent 1 spares a reshape, which would
  // part the product from its epilogue.
  int64_t spare = cast<ShapedType>(output.tensor.getType()).getRank() -
                  static_cast<int64_t>(output.axes.size()) - rows.empty();
  bool hasVectors = !vectors.empty() || spare-- > 0;
  if (!batches.empty() || spare > 0)
    matrixDimensions = vectorDimensions = {batches};
  if (hasVectors)
    vectorDimensions.push_back(vectors);
  outputDimensions = vectorDimensions;
  outputDimensions.push_back(rows);
  matrixDimensions.append({rows, {loops.getK()}});
  vectorDimensions.push_back({loops.getK()});
  if (!isInOrder(matrix.elementAccess, matrixDimensions) ||
      (vector.scales && !isInOrder(vector.elementAccess, vectorDimensions)))
    return reject("expected batches to be the first dimensions of the codes, "
                  "found an order that needs a copy");
  return Error::success();
}

Error Contraction::analyze() {
  if (Error error = sortFactors())
    return error;
  for (Side *side : {&matrix, &vector}) {
    if (Error error = analyzeElements(*side))
      return error;
    if (side->scales)
      if (Error error = analyzeScales(*side))
        return error;
  }
  if (Error error = checkPairs())
    return error;

  OpOperand *init = op.getDpsInitOperand(0);
  AffineMap map = op.getMatchingIndexingMap(init);
  Element result{init->get(), llvm::to_vector(map.getResults())};
  if (!map.isProjectedPermutation(true) ||
      loops.getUsed(result, loops.parallel) != loops.parallel ||
      !loops.getUsed(result, loops.summed).empty())
    return reject("expected an output for each parallel iteration, found {0}",
                  map);
  if (Error error =
          Access::get(result, "output", loops, samples).moveInto(output))
    return error;
  if (prefersSwap())
    std::swap(matrix, vector);
  return sortLoops();
}

/// The reduction's `outs`, plus `sum` times the other factors.
Value Contraction::addScaled(OpBuilder &b, Value sum) {
  Location loc = op.getLoc();
  int64_t rank = cast<ShapedType>(sum.getType()).getRank();
  SmallVector<AffineExpr> indices(loops.getK(), b.getAffineConstantExpr(0));
  for (auto [dim, index] : llvm::enumerate(
           op.getMatchingIndexingMap(op.getDpsInitOperand(0)).getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      indices[loop.getPosition()] = b.getAffineDimExpr(dim);

  SmallVector<Value> inputs = {sum, output.tensor};
  SmallVector<AffineMap> maps(2, b.getMultiDimIdentityMap(rank));
  for (Factor *factor : others) {
    const Element &source = factor->source;
    OpFoldResult scalar = source.isTensor() ? getSplat(source.value)
                                            : getAsOpFoldResult(source.value);
    if (auto constant = dyn_cast_if_present<Attribute>(scalar))
      inputs.push_back(
          arith::ConstantOp::create(b, loc, cast<TypedAttr>(constant)));
    else
      inputs.push_back(scalar ? cast<Value>(scalar) : source.value);
    SmallVector<AffineExpr> at;
    if (!scalar)
      for (AffineExpr index : source.at)
        at.push_back(loops.normalize(index).replaceDims(indices));
    maps.push_back(AffineMap::get(rank, 0, at, b.getContext()));
  }
  maps.push_back(maps.front());

  auto body = [&](OpBuilder &b, Location loc, ValueRange args) {
    Value value = args[0];
    for (auto [factor, arg] : llvm::zip(others, args.drop_front(2))) {
      Value wide = b.createOrFold<arith::BitcastOp>(loc, factor->type, arg);
      if (!factor->type.isF32())
        wide = arith::ExtFOp::create(b, loc, b.getF32Type(), wide);
      value = factor->divides ? b.createOrFold<arith::DivFOp>(loc, value, wide)
                              : b.createOrFold<arith::MulFOp>(loc, value, wide);
    }
    if (!isZeroTensor(output.tensor))
      value = arith::AddFOp::create(b, loc, value, args[1]);
    linalg::YieldOp::create(b, loc, value);
  };
  return linalg::GenericOp::create(b, loc, sum.getType(), inputs,
                                   createEmptyLike(b, loc, output.tensor), maps,
                                   SmallVector<utils::IteratorType>(
                                       rank, utils::IteratorType::parallel),
                                   body)
      .getResult(0);
}

Value Contraction::build(OpBuilder &b) {
  Location loc = op.getLoc();
  auto getOperand = [&](const Factor *factor, const Access &access,
                        const Dimensions &dimensions) -> Value {
    if (!factor)
      return {};
    Value tensor = gather(b, loc, access, dimensions);
    if (factor->selector)
      return fromBytes(b, loc, tensor);
    return b.createOrFold<arith::BitcastOp>(
        loc, cast<ShapedType>(tensor.getType()).clone(factor->type), tensor);
  };
  SmallVector<Value> operands;
  for (auto [side, dimensions] : {std::pair(&matrix, &matrixDimensions),
                                  std::pair(&vector, &vectorDimensions)})
    operands.append(
        {getOperand(side->elements, side->elementAccess, *dimensions),
         getOperand(side->scales, side->scaleAccess, *dimensions)});
  Value init = gather(b, loc, output, outputDimensions);
  if (!others.empty() || (init != output.tensor && isZeroTensor(output.tensor)))
    init = fillWithZeros(b, loc, createEmptyLike(b, loc, init));
  Value sum = createProduct(b, loc, operands[0], operands[1], operands[2],
                            operands[3], init);
  sum = scatter(b, loc, sum, output, outputDimensions);
  return others.empty() ? sum : addScaled(b, sum);
}

Replacement raising::raiseContraction(OpBuilder &b, linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics())
    return reject("expected tensors, found memrefs");
  if (op.getNumDpsInits() != 1)
    return reject("expected one result, found {0}", op.getNumDpsInits());
  if (op->getParentOfType<linalg::LinalgOp>())
    return reject("expected a reduction outside other 'linalg' ops");
  Expected<LoopNest> loops = LoopNest::get(op);
  if (!loops)
    return loops.takeError();
  Expected<Term> term = traceTerm(op);
  if (!term)
    return term.takeError();
  for (const Factor &factor : *term)
    if (auto type = dyn_cast<RankedTensorType>(factor.source.value.getType());
        type && type.getEncoding())
      return reject("expected plain tensors, found {0}", type);
  Expected<Samples> samples = Samples::get(*loops, *term);
  if (!samples)
    return samples.takeError();
  Contraction contraction(op, std::move(*loops), std::move(*term),
                          std::move(*samples));
  if (Error error = contraction.analyze())
    return error;
  return SmallVector<Value>{contraction.build(b)};
}
