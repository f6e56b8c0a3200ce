//===- Contraction.cpp - A reduction as a block-scaled product ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction.h"

#include "Raise.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;
using llvm::Error;
using llvm::Expected;
using Kind = Factor::Kind;

/// The indices through which the loops reach `start`, an element that
/// `LoopNest::isSame` takes.
static void collectIndices(const Element &start,
                           SmallVectorImpl<AffineExpr> &indices) {
  Element element = skipMoves(start);
  if (AffineExpr index = getAffineValue(element))
    indices.push_back(index);
  else if (Operation *op = element.getComputation())
    for (unsigned operand : llvm::seq(op->getNumOperands()))
      collectIndices(element.getOperand(operand), indices);
  else if (element.isTensor())
    llvm::append_range(indices, element.at);
}

/// Finds the loops that pick an expert. Front ends merge them with the rows,
/// and such a loop is split again.
Error Contraction::analyzePick() {
  for (const Factor &factor : term) {
    if (!factor.source.pick)
      continue;
    if (!pick)
      pick = factor.source.pick.get();
    if (!loops.isSame(*pick, *factor.source.pick))
      return reject("expected one index to pick an expert's codes and scales, "
                    "found several, or one that is gathered itself");
  }
  if (!pick)
    return Error::success();

  SmallVector<AffineExpr> indices;
  collectIndices(*pick, indices);
  auto variesWith = [&](unsigned loop) {
    return llvm::any_of(indices, [&](AffineExpr index) {
      return loops.normalize(index).isFunctionOfDim(loop);
    });
  };
  constexpr int64_t maxRows = 1 << 20;
  for (unsigned loop : llvm::filter_to_vector(loops.parallel, variesWith)) {
    int64_t extent = loops.extents[loop];
    SmallVector<int64_t> first(loops.getK(), 0), later = first;
    do
      ++later[loop];
    while (later[loop] < maxRows && llvm::all_of(
                                        indices,
                                        [&](AffineExpr index) {
                                          return evaluate(index, first) ==
                                                 evaluate(index, later);
                                        }));
    int64_t rows = later[loop];
    if (rows > 1 && rows < extent && extent % rows == 0)
      loops.split(loop, rows);
  }
  if (llvm::any_of(loops.summed, variesWith))
    return reject("expected one expert for a whole sum, found an index that "
                  "varies along a summed loop");
  pickLoops = llvm::filter_to_vector(loops.parallel, variesWith);
  return Error::success();
}

/// Looks for what stands in the place of the scales of `codes`.
Error Contraction::explainMissingScales(const Factor &codes) const {
  for (const Factor *factor : others) {
    if (factor->kind == Kind::Code || getBlockSize(factor->type) ||
        !variesAlongK(*factor) ||
        loops.getUsed(factor->source, loops.parallel) !=
            loops.getUsed(codes.source, loops.parallel))
      continue;
    if (!factor->obstacle.empty())
      return reject("{0}", factor->obstacle);
    return reject("expected scales of 'f8E4M3FN' or 'f8E8M0FNU', found {0}",
                  factor->source.value.getType());
  }
  if (llvm::none_of(term, [](const Factor &factor) {
        return getBlockSize(factor.type) != 0;
      }))
    return reject("expected FP4 codes times scales of 'f8E4M3FN' or "
                  "'f8E8M0FNU' in a term, found no such scale");
  return reject(
      "expected a scale for each block of each row of {0}, found none",
      codes.source.value.getType());
}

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
    Factor *codes =
        take([](const Factor &factor) { return factor.kind == Kind::Code; });
    if (!codes)
      continue;
    auto isScale = [&](const Factor &factor) {
      return getBlockSize(factor.type) && factor.kind == Kind::Scale &&
             !factor.source.pick == !codes->source.pick &&
             loops.getUsed(factor.source, loops.parallel) ==
                 loops.getUsed(codes->source, loops.parallel);
    };
    side->codes.factor = codes;
    side->scales.factor = take(isScale);
    if (!side->scales)
      return explainMissingScales(*codes);
  }
  if (vector.scales && vector.scales.factor->type != matrix.scales.factor->type)
    return reject("expected one format, found scales of {0} and {1}",
                  matrix.scales.factor->type, vector.scales.factor->type);

  // All else that varies along K multiplies the vector. A splat serves only if
  // there is no other.
  for (Factor *factor : std::exchange(others, {})) {
    bool isSplat = !getSplat(factor->source.value).isNull();
    if (factor->kind != Kind::Code &&
        (!variesAlongK(*factor) ||
         (isSplat && (vector.codes || !vector.floats.empty()))))
      others.push_back(factor);
    else if (factor->kind == Kind::Code || vector.codes)
      return reject("expected only two FP4 operands and their scales to vary "
                    "along K, found {0} too",
                    factor->source.value.getType());
    else
      vector.floats.push_back({factor});
  }
  if (!vector.codes && vector.floats.empty())
    return reject("expected a matrix times a vector of FP4, FP8, 'f16', 'bf16' "
                  "or 'f32', found no such vector");
  return Error::success();
}

/// Checks that the sum uses each element along K of `operand` once.
Error Contraction::checkOnce(const Operand &operand) const {
  const Access &access = operand.access;
  auto count = static_cast<int64_t>(access.positions.size());
  llvm::BitVector seen(count);
  for (int64_t position : access.positions)
    if (position >= 0 && position < count)
      seen.set(position);
  int64_t extent = access.getExtent(loops.getK());
  if (!seen.all() || (!samples.isDynamic && ShapedType::isStatic(extent) &&
                      extent * (operand.factor->unpacking ? 2 : 1) != count))
    return reject("expected the sum to use each element along K of {0} once",
                  access.tensor.getType());
  return Error::success();
}

/// Leaves in the access's positions those of codes, also where it reads bytes.
Error Contraction::analyzeCodes(Side &side) {
  Factor &codes = *side.codes.factor;
  Access &access = side.codes.access;
  if (Error error =
          Access::get(codes.source, "codes", loops, samples).moveInto(access))
    return error;

  if (codes.unpacking) {
    int64_t *position = access.positions.begin();
    bool isNibble = true;
    samples.forEach([&](ArrayRef<int64_t> indices) {
      std::optional<int64_t> nibble =
          isNibble ? codes.getNibble(indices) : std::nullopt;
      isNibble = nibble.has_value();
      *position = 2 * *position + nibble.value_or(0);
      ++position;
    });
    if (!isNibble)
      return reject("expected each code to be a nibble of its byte, found "
                    "other bits");
  }
  if (Error error = checkOnce(side.codes))
    return error;
  if (!isConstant(access.tensor) &&
      (access.axes.empty() || access.axes.back().loop != loops.getK()))
    return reject("expected K to be the last dimension of codes that are not "
                  "constant, found {0} read otherwise",
                  access.tensor.getType());
  for (const Axis &axis : access.axes)
    if (axis.loop != loops.getK() && axis.loop != loops.pick)
      side.loops.push_back(axis.loop);
  return Error::success();
}

Error Contraction::analyzeScales(Side &side) {
  if (Error error =
          Access::get(side.scales.factor->source, "scales", loops, samples)
              .moveInto(side.scales.access))
    return error;
  ArrayRef<int64_t> codes = side.codes.access.positions;
  ArrayRef<int64_t> scales = side.scales.access.positions;
  int64_t block = getBlockSize(side.scales.factor->type);
  auto count = static_cast<int64_t>(codes.size());
  if (int64_t found = llvm::count(scales, scales.front()); found != block)
    return reject("expected blocks of {0} elements for scales of {1}, found "
                  "{2}",
                  block, side.scales.factor->type, found);
  for (auto [code, scale] : llvm::zip_equal(codes, scales))
    if (scale != code / block)
      return reject("expected element {0} along K to use scale {1}, found {2}",
                    code, code / block, scale);
  int64_t extent = side.scales.access.getExtent(loops.getK());
  if (count % block != 0 ||
      (!samples.isDynamic && ShapedType::isStatic(extent) &&
       extent != count / block))
    return reject("expected K to be {0} times the scales of a row, found {1}",
                  block, count);
  return Error::success();
}

Error Contraction::checkPairs(const Operand &operand) const {
  bool isPacked = matrix.codes.factor->unpacking || operand.factor->unpacking;
  for (auto [column, element] :
       llvm::zip_equal(matrix.codes.access.positions, operand.access.positions))
    if (column != element)
      return reject(
          "expected element {0} of a row to meet element {0} of the vector, "
          "found {1}{2}",
          column, element,
          isPacked && column == (element ^ 1) ? ": the nibbles are swapped"
                                              : "");
  return Error::success();
}

/// Finds where each factor of the vector is read for each column of the matrix.
Error Contraction::analyzeFloats() {
  AffineExpr k = getAffineDimExpr(0, op.getContext());
  int64_t block = getBlockSize(matrix.scales.factor->type);
  for (Operand &part : vector.floats) {
    if (Error error = Access::get(part.factor->source, "vector", loops, samples)
                          .moveInto(part.access))
      return error;
    ArrayRef<int64_t> positions = part.access.positions;
    // A factor may serve a group of columns. Other orders of the nibbles in a
    // block are orders of the vector: high before low, and GGML's, in which the
    // low nibbles are the first half.
    int64_t group = llvm::count(positions, positions.front());
    for (AffineExpr column :
         {k.floorDiv(group), k + 1 - k % 2 * 2,
          k - k % block + (k % block).floorDiv(2) + k % 2 * (block / 2)})
      if (llvm::equal(matrix.codes.access.positions, positions,
                      [&](int64_t code, int64_t position) {
                        return evaluate(column, code) == position;
                      }))
        part.column = column;
    if (!part.column)
      return checkPairs(part);
    if (group == 1)
      if (Error error = checkOnce(part))
        return error;
    if (part.access.getExtent(loops.pick) != 1)
      return reject("expected an expert to pick only a matrix and factors "
                    "after the sum, found {0} too",
                    part.access.tensor.getType());
    for (const Axis &axis : part.access.axes)
      if (axis.loop != loops.getK() &&
          !llvm::is_contained(vector.loops, axis.loop))
        vector.loops.push_back(axis.loop);
  }

  // With a vector for each row, nothing would be left of the product.
  if (vector.floats.size() > 1 && !matrix.loops.empty())
    for (const Operand &part : vector.floats)
      if (part.access.getExtent(matrix.loops.back()) != 1)
        return reject("expected only codes and their scales to vary along both "
                      "the rows and K, found {0} too",
                      part.access.tensor.getType());
  return Error::success();
}

/// Operands that the loops see as dynamic may state their extents.
Error Contraction::checkExtents() {
  int64_t block = getBlockSize(matrix.scales.factor->type);
  SmallVector<const Access *> accesses = {&output};
  SmallVector<int64_t> extents;
  auto add = [&](const Operand &operand, int64_t unit) {
    accesses.push_back(&operand.access);
    int64_t extent = operand.access.getExtent(loops.getK());
    extents.push_back(ShapedType::isStatic(extent) && unit
                          ? extent * unit
                          : ShapedType::kDynamic);
  };
  for (const Side *side : {&matrix, &vector})
    if (side->codes) {
      add(side->codes, side->codes.factor->unpacking ? 2 : 1);
      add(side->scales, block);
    }
  for (const Operand &part : vector.floats)
    add(part, isa<AffineDimExpr>(part.column) ? 1 : 0);
  if (failed(verifyCompatibleDims(extents)) ||
      *llvm::max_element(extents) % block != 0)
    return reject("expected one K, of whole blocks of {0}", block);

  for (unsigned loop :
       llvm::concat<unsigned>(loops.parallel, MutableArrayRef(loops.pick)))
    if (failed(verifyCompatibleDims(
            llvm::map_to_vector(accesses, [&](const Access *access) {
              int64_t extent = access->getExtent(loop);
              return extent == 1 ? ShapedType::kDynamic : extent;
            }))))
      return reject("expected one extent for loop {0}, found two", loop);
  return Error::success();
}

/// Of two FP4 operands, the matrix is the one with more rows, since kernels are
/// built for few vectors. A dynamic extent usually counts vectors.
bool Contraction::prefersSwap() const {
  auto countRows = [&](const Side &side, const Side &other) {
    double rows = 1;
    for (unsigned loop : side.loops)
      if (!llvm::is_contained(other.loops, loop))
        rows *= ShapedType::isDynamic(loops.extents[loop])
                    ? 1.5
                    : static_cast<double>(loops.extents[loop]);
    bool isLast = !output.axes.empty() &&
                  llvm::is_contained(side.loops, output.axes.back().loop);
    return std::pair(rows, isLast);
  };
  if (vector.codes && vector.codes.factor->source.pick)
    return true;
  return vector.codes && !matrix.codes.factor->source.pick &&
         countRows(vector, matrix) > countRows(matrix, vector);
}

Error Contraction::sortLoops() {
  bool hasExperts = matrix.codes.factor->source.pick != nullptr;
  SmallVector<unsigned> batches, rows, vectors, repeats;
  for (unsigned loop : matrix.loops)
    (llvm::is_contained(vector.loops, loop) ? batches : rows).push_back(loop);
  if (hasExperts) {
    if (!batches.empty() ||
        (vector.codes && vector.codes.factor->source.pick) ||
        llvm::any_of(pickLoops, [&](unsigned loop) {
          return llvm::is_contained(rows, loop);
        }))
      return reject("expected an index to pick whole matrices, found one that "
                    "picks rows, vectors or batches");
    for (unsigned loop : pickLoops)
      (llvm::is_contained(vector.loops, loop) ? batches : repeats)
          .push_back(loop);
    if (vector.codes && !repeats.empty())
      return reject(
          "expected an FP4 vector for each expert, found a shared one");
  }
  for (unsigned loop : vector.loops)
    if (!llvm::is_contained(batches, loop))
      vectors.push_back(loop);
  if (batches.size() + rows.size() + vectors.size() + repeats.size() !=
      loops.parallel.size())
    return reject("expected each parallel loop to index the matrix or the "
                  "vector, found one that repeats the product");

  // Each token's vector is repeated for its experts, which is a view if that
  // has a dimension of its own.
  bool picksForEachVector =
      !batches.empty() && !repeats.empty() && vectors.empty();
  llvm::append_range(picksForEachVector ? vectors : batches, repeats);
  expertDimensions = {batches};
  if (picksForEachVector)
    expertDimensions.push_back(vectors);

  // Keeping the output's dimensions of extent 1 spares a reshape, which would
  // part the product from its epilogue.
  int64_t spare = cast<ShapedType>(output.tensor.getType()).getRank() -
                  static_cast<int64_t>(output.axes.size()) - rows.empty() -
                  (hasExperts && batches.empty());
  bool hasVectors = !vectors.empty() || spare-- > 0;
  if (hasExperts || !batches.empty() || spare > 0)
    matrixDimensions = vectorDimensions = {batches};
  if (hasExperts)
    matrixDimensions = {{loops.pick}};
  if (hasVectors)
    vectorDimensions.push_back(vectors);
  outputDimensions = vectorDimensions;
  outputDimensions.push_back(rows);
  matrixDimensions.append({rows, {loops.getK()}});
  vectorDimensions.push_back({loops.getK()});
  for (auto [side, dimensions] : {std::pair(&matrix, &matrixDimensions),
                                  std::pair(&vector, &vectorDimensions)})
    if (side->codes && !isConstant(side->codes.access.tensor) &&
        !isInOrder(side->codes.access, *dimensions))
      return reject("expected batches to be the first dimensions of the codes, "
                    "found an order that needs a copy");
  return Error::success();
}

Error Contraction::analyze(bool relaxed) {
  if (Error error = LoopNest::get(op).moveInto(loops))
    return error;
  if (Error error = traceTerm(op, loops, relaxed).moveInto(term))
    return error;
  for (const Factor &factor : term)
    if (auto type = dyn_cast<RankedTensorType>(factor.source.value.getType());
        type && type.getEncoding())
      return reject("expected plain tensors, found {0}", type);
  if (Error error = analyzePick())
    return error;
  if (Error error = Samples::get(loops, term).moveInto(samples))
    return error;
  if (Error error = sortFactors())
    return error;
  for (Side *side : {&matrix, &vector}) {
    if (!side->codes)
      continue;
    if (Error error = analyzeCodes(*side))
      return error;
    if (Error error = analyzeScales(*side))
      return error;
  }
  if (Error error = vector.codes ? checkPairs(vector.codes) : analyzeFloats())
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
  if (Error error = checkExtents())
    return error;
  if (prefersSwap())
    std::swap(matrix, vector);
  return sortLoops();
}

Replacement raising::raiseContraction(OpBuilder &b, linalg::LinalgOp op,
                                      bool relaxed) {
  if (!op.hasPureTensorSemantics())
    return reject("expected tensors, found memrefs");
  if (op.getNumDpsInits() != 1)
    return reject("expected one result, found {0}", op.getNumDpsInits());
  if (op->getParentOfType<linalg::LinalgOp>())
    return reject("expected a reduction outside other 'linalg' ops");
  Contraction contraction(op);
  Error error = contraction.analyze(relaxed);
  if (!error)
    return SmallVector<Value>{contraction.build(b)};
  if (relaxed || !isNearMiss(op))
    return error;

  // The reason to give is the one that the option would not remove.
  std::string reason = llvm::toString(std::move(error));
  if (Error remaining = Contraction(op).analyze(/*relaxed=*/true))
    return remaining;
  return reject("{0}; the option 'relaxed' allows that", reason);
}
