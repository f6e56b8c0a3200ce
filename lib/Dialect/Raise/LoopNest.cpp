//===- LoopNest.cpp - The loops of a reduction ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoopNest.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;
using llvm::Expected;

Expected<LoopNest> LoopNest::get(linalg::LinalgOp op) {
  LoopNest loops;
  loops.extents.assign(op.getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &operand : op->getOpOperands())
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   op.getShape(&operand)))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && ShapedType::isStatic(size))
        loops.extents[loop.getPosition()] = size;
  if (llvm::is_contained(loops.extents, 0))
    return reject("expected loops that run, found one of extent 0");
  for (auto [loop, type] : llvm::enumerate(op.getIteratorTypesArray()))
    if (loops.extents[loop] != 1)
      (type == utils::IteratorType::parallel ? loops.parallel : loops.summed)
          .push_back(loop);
  loops.pick = op.getNumLoops();
  loops.extents.push_back(ShapedType::kDynamic);
  return loops;
}

void LoopNest::split(unsigned loop, int64_t size) {
  Split halves = splits.emplace_back(Split{loop, getK(), getK() + 1});
  int64_t extent = extents[loop];
  extents.append({ShapedType::isStatic(extent) ? extent / size : extent, size});
  auto *position = llvm::find(parallel, loop);
  *position = halves.inner;
  parallel.insert(position, halves.outer);
}

/// Drops the divisions and remainders of values that stay below their divisor.
/// Reshapes leave them.
static AffineExpr applyBounds(AffineExpr expr, ArrayRef<int64_t> extents) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return expr;
  AffineExpr lhs = applyBounds(binary.getLHS(), extents);
  AffineExpr rhs = applyBounds(binary.getRHS(), extents);
  AffineExprKind kind = expr.getKind();
  auto divisor = dyn_cast<AffineConstantExpr>(rhs);
  if (!divisor ||
      (kind != AffineExprKind::FloorDiv && kind != AffineExprKind::Mod))
    return getAffineBinaryOpExpr(kind, lhs, rhs);

  SmallVector<std::optional<int64_t>> firsts(extents.size(), 0), lasts;
  for (int64_t extent : extents)
    lasts.push_back(ShapedType::isStatic(extent) ? std::optional(extent - 1)
                                                 : std::nullopt);
  auto getBound = [&](bool isUpper) {
    return getBoundForAffineExpr(lhs, extents.size(), 0, firsts, lasts,
                                 isUpper);
  };
  if (getBound(false).value_or(-1) < 0 ||
      getBound(true).value_or(INT64_MAX) >= divisor.getValue())
    return getAffineBinaryOpExpr(kind, lhs, rhs);
  return kind == AffineExprKind::Mod ? lhs : lhs * 0;
}

AffineExpr LoopNest::normalize(AffineExpr expr) const {
  MLIRContext *context = expr.getContext();
  SmallVector<AffineExpr> indices;
  for (auto [loop, extent] : llvm::enumerate(extents))
    indices.push_back(extent == 1 ? getAffineConstantExpr(0, context)
                                  : getAffineDimExpr(loop, context));
  for (auto [whole, outer, inner] : splits)
    indices[whole] = indices[outer] * extents[inner] + indices[inner];
  expr = expr.replaceDimsAndSymbols(indices, indices[pick]);
  // Each of the two steps can open the way for the other.
  for (int round = 0; round < 4; ++round) {
    AffineExpr simple = simplifyAffineExpr(expr, extents.size(), 0);
    expr = applyBounds(simple, extents);
    if (expr == simple)
      break;
  }
  return expr;
}

static bool isSame(const LoopNest &loops, const Element &first,
                   const Element &second, int &budget) {
  Element lhs = skipMoves(first), rhs = skipMoves(second);
  auto isEqual = [&](AffineExpr one, AffineExpr other) {
    return one && other && loops.normalize(one) == loops.normalize(other);
  };
  --budget;
  if (budget < 0 || lhs.getType() != rhs.getType() ||
      static_cast<bool>(lhs.pick) != static_cast<bool>(rhs.pick) ||
      (lhs.pick && !isSame(loops, *lhs.pick, *rhs.pick, budget)))
    return false;
  if (isEqual(getAffineValue(lhs), getAffineValue(rhs)))
    return true;
  if (Attribute one, other; !lhs.isTensor() &&
                            matchPattern(lhs.value, m_Constant(&one)) &&
                            matchPattern(rhs.value, m_Constant(&other)))
    return one == other;
  Operation *one = lhs.getComputation(), *other = rhs.getComputation();
  if (!one || !other)
    return lhs.value == rhs.value && lhs.isStored() &&
           (!lhs.isTensor() || llvm::equal(lhs.at, rhs.at, isEqual));
  return one->getName() == other->getName() && one->getNumResults() == 1 &&
         one->getAttrDictionary() == other->getAttrDictionary() &&
         llvm::all_of(llvm::seq(one->getNumOperands()), [&](unsigned index) {
           return isSame(loops, lhs.getOperand(index), rhs.getOperand(index),
                         budget);
         });
}

bool LoopNest::isSame(const Element &lhs, const Element &rhs) const {
  int budget = 256;
  return ::isSame(*this, lhs, rhs, budget);
}

SmallVector<unsigned> LoopNest::getUsed(const Element &element,
                                        ArrayRef<unsigned> among) const {
  return llvm::filter_to_vector(among, [&](unsigned loop) {
    return element.isTensor() &&
           llvm::any_of(element.at, [&](AffineExpr index) {
             return normalize(index).isFunctionOfDim(loop);
           });
  });
}
