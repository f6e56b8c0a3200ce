//===- Problem.cpp - What a schedule depends on ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Problem.h"

#include "Dialect/IR/StorageLayout.h"
#include "Transforms/Utils/Elements.h"
#include "Transforms/Utils/Prologues.h"
#include "Transforms/Utils/Utils.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fp4;

static int64_t getLayoutRun(Value input) {
  while (isa_and_nonnull<tensor::ExtractSliceOp, tensor::CastOp, FromBytesOp>(
      input.getDefiningOp()))
    input = input.getDefiningOp()->getOperand(0);
  auto swizzle = input.getDefiningOp<UnswizzleOp>();
  return swizzle ? StorageLayout::get(swizzle.getLayout()).getRun() : 0;
}

std::optional<unsigned> fp4::findCountedLoop(ScaledMatvecOp op) {
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  bool countsVectors =
      op.hasVectorLoop() && ShapedType::isDynamic(ranges[op.getVectorLoop()]);
  if (op.getExperts() && ShapedType::isDynamic(ranges[0]) &&
      (!countsVectors || op.getExperts().getType().getRank() == 2))
    return 0;
  return countsVectors ? std::optional(op.getVectorLoop()) : std::nullopt;
}

static std::optional<Problem::Prologue> measurePrologue(ScaledMatvecOp op) {
  linalg::GenericOp prologue = findPrologue(op.getVector());
  if (!prologue)
    return std::nullopt;
  // The functions of `math` are polynomials, but a norm's root runs only once.
  constexpr int64_t functionOps = 16, maxRows = 1 << 16;
  int64_t ops = 0,
          k = std::max<int64_t>(prologue.getStaticLoopRanges().back(), 1);
  prologue.getBody()->walk([&](Operation *inner) {
    int64_t cost = isa<arith::ArithDialect>(inner->getDialect());
    if (isa<math::MathDialect>(inner->getDialect()))
      cost = isa<math::RsqrtOp, math::SqrtOp, math::AbsFOp>(inner)
                 ? 1
                 : functionOps;
    // A reduction may be many times as long as a vector.
    if (auto loop = inner->getParentOfType<scf::ParallelOp>())
      cost *= std::min(llvm::divideCeilSigned(
                           getConstantIntValue(loop.getUpperBound().front())
                               .value_or(maxRows * k),
                           k),
                       maxRows);
    ops += cost;
  });
  return Problem::Prologue{
      std::max<int64_t>(ops, 1),
      static_cast<int64_t>(getReductions(prologue).size())};
}

/// The products that have the vectors of `op` and can share its launch, by
/// epilogue; or none.
static llvm::MapVector<Operation *, SmallVector<ScaledMatvecOp>>
findPeers(ScaledMatvecOp op) {
  Value vectors = skipRepeats(op.getVector());
  SmallVector<Operation *> users(vectors.getUsers());
  for (Operation *user : vectors.getUsers())
    if (user->getNumResults() == 1 &&
        skipRepeats(user->getResult(0)) == vectors)
      llvm::append_range(users, user->getUsers());
  llvm::erase_if(users, [&](Operation *user) {
    return !isa<ScaledMatvecOp>(user) || user->getBlock() != op->getBlock();
  });
  llvm::sort(users,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });

  llvm::MapVector<Operation *, SmallVector<ScaledMatvecOp>> peers;
  for (Operation *user : users) {
    auto peer = cast<ScaledMatvecOp>(user);
    if (!peer->hasOneUse() || !isEpilogue(*peer->user_begin()) ||
        peer.getExperts() || !peer.getMatrix().getType().hasStaticShape() ||
        peer.getBlockSize() != op.getBlockSize())
      return {};
    peers[*peer->user_begin()].push_back(peer);
  }
  if (peers.size() < 2 || peers.size() > maxJoinedKernels)
    return {};

  // No epilogue may wait for a kernel that comes after the first product.
  BackwardSliceOptions options([&](Operation *other) {
    return other->getBlock() != op->getBlock() ||
           !other->isBeforeInBlock(users.front());
  });
  options.omitBlockArguments = true;
  options.omitUsesFromAbove = false;
  for (Operation *epilogue : llvm::make_first_range(peers)) {
    SetVector<Operation *> needed;
    (void)getBackwardSlice(epilogue, &needed, options);
    if (llvm::any_of(needed, [&](Operation *other) {
          return isa<linalg::LinalgOp>(other) && !isa<linalg::FillOp>(other) &&
                 skipRepeats(other->getResult(0)) != vectors;
        }))
      return {};
  }
  return peers;
}

/// Sets the `share` and the `leader` of `problem`.
static void shareChip(Problem &problem, ScaledMatvecOp op) {
  double all = 0, own = 0, most = 0;
  for (const auto &[epilogue, products] : findPeers(op)) {
    double codes = 0;
    for (ScaledMatvecOp product : products)
      codes +=
          static_cast<double>(product.getMatrix().getType().getNumElements());
    all += codes;
    own = llvm::is_contained(products, op) ? codes : own;
    if (codes > most)
      problem.leader = products.front();
    most = std::max(most, codes);
  }
  if (own > 0)
    problem.share = own / all;
}

Problem::Problem(ScaledMatvecOp op, std::optional<int64_t> count)
    : formats(Formats::of(op)),
      quantizesVector(op.getVector().getDefiningOp<QuantizeOp>()),
      isOverlapped(op.getConstantMatrix()),
      isBatchInvariant(op.getBatchInvariant()),
      hasVectorLoop(op.hasVectorLoop()) {
  // Larger extents change no choice, and would overflow products of them.
  constexpr int64_t maxExtent = 1 << 24;
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  hasExpertPerVector =
      op.getExperts() && op.getExperts().getType().getRank() == 2;
  std::optional<unsigned> counted = count ? findCountedLoop(op) : std::nullopt;
  if (counted) {
    constexpr int64_t typicalChoices = 8;
    if (hasExpertPerVector && ShapedType::isDynamic(ranges[1]))
      ranges[1] = typicalChoices;
    ranges[*counted] = *count;
    assumesBatches = hasExpertPerVector || (op.hasBatchLoop() && *counted == 0);
    assumesVectors = !assumesBatches;
  }
  auto get = [&](unsigned loop) -> std::optional<int64_t> {
    if (ShapedType::isDynamic(ranges[loop]))
      return std::nullopt;
    return std::clamp<int64_t>(ranges[loop], 1, maxExtent);
  };
  batches = op.hasBatchLoop() ? get(0) : 1;
  typedVectors = vectors = hasVectorLoop ? get(op.getVectorLoop()) : 1;
  rows = get(op.getRowLoop());
  if (std::optional<int64_t> blocks = get(op.getBlockLoop()))
    k = *blocks * op.getBlockSize();
  if (counted && *counted + 1 == op.getRowLoop() && hasVectorLoop)
    typedVectors.reset();
  if (hasExpertPerVector) {
    batches = batches && vectors
                  ? std::optional(std::min(*batches * *vectors, maxExtent))
                  : std::nullopt;
    typedVectors = vectors = 1;
  }

  prologue = measurePrologue(op);
  shareChip(*this, op);

  // Siblings must get one schedule, so each answers for the layouts of all.
  SmallVector<ScaledMatvecOp> products;
  if (op->hasOneUse())
    for (Value input : op->user_begin()->getOperands())
      if (auto product = input.getDefiningOp<ScaledMatvecOp>())
        products.push_back(product);
  if (products.empty())
    products.push_back(op);
  siblings = static_cast<int64_t>(products.size());
  if (int64_t stack = op.getStaticExtents().back();
      op.getExperts() && stack >= 1 && stack <= GroupExpertsOp::maxCount &&
      llvm::all_of(products, [&](ScaledMatvecOp other) {
        return other.getExperts() == op.getExperts();
      }))
    experts = stack;
  for (ScaledMatvecOp product : products) {
    std::array<Value, 4> inputs = {
        product.getMatrix(), product.getMatrixScales(), product.getVector(),
        product.getVectorScales()};
    for (auto [input, runs] : llvm::zip_equal(inputs, layoutRuns))
      if (input && !llvm::is_contained(runs, getLayoutRun(input)))
        runs.push_back(getLayoutRun(input));
  }
  for (auto &runs : layoutRuns)
    llvm::sort(runs);
}

Problem Problem::inGroupsOf(int64_t tileVectors) const {
  Problem tiles = *this;
  tiles.vectors = tiles.typedVectors = tileVectors;
  tiles.hasVectorLoop = true;
  tiles.hasExpertPerVector = tiles.quantizesVector = false;
  tiles.batches = tiles.experts = std::nullopt;
  tiles.prologue.reset();
  if (!experts || !batches || !vectors)
    return tiles;

  // An expert has a tile for each multiple of `tileVectors` that its count
  // exceeds. The counts follow Poisson's law, which is close to a normal one.
  tiles.groupedVectors = *batches * *vectors;
  auto all = static_cast<double>(*experts);
  double mean = static_cast<double>(*tiles.groupedVectors) / all,
         size = static_cast<double>(tileVectors), chosen = 1 - std::exp(-mean);
  double sure = std::max(std::floor((mean - 6 * std::sqrt(mean)) / size), 0.0);
  double perExpert = chosen + sure;
  for (int64_t extra = 1;; ++extra) {
    double count = (sure + static_cast<double>(extra)) * size;
    if (count >= mean + 6 * std::sqrt(mean))
      break;
    perExpert += std::erfc((count + 0.5 - mean) / std::sqrt(2 * mean)) / 2;
  }
  tiles.batches = std::llround(std::max(all * perExpert, 1.0));
  tiles.chosenExperts = std::llround(std::max(all * chosen, 1.0));
  return tiles;
}
