//===- Element.cpp - Where a reduction's values come from -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Element.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;

bool Element::isStored() const {
  return isTensor() ||
         !isa<linalg::LinalgOp>(Value(value).getParentRegion()->getParentOp());
}

Operation *Element::getComputation() const {
  Operation *op = value.getDefiningOp();
  // The scaling ops are elementwise, but lack the trait.
  if (op && (isTensor() || !isStored()) &&
      (op->hasTrait<OpTrait::Elementwise>() || isa<arith::ScalingExtFOp>(op)))
    return op;
  return nullptr;
}

static SmallVector<AffineExpr> apply(AffineMap map, ArrayRef<AffineExpr> at) {
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr result) {
    return result.replaceDims(at);
  });
}

static std::optional<Element> enterBody(linalg::LinalgOp op,
                                        const Element &result) {
  unsigned number = cast<OpResult>(result.value).getResultNumber();
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(number));
  // A fill stays a tensor, since it may be the vector or the scales.
  if (op.getNumReductionLoops() != 0 || !map.isPermutation() ||
      isa<linalg::FillOp>(*op))
    return std::nullopt;
  return result.moveTo(op.getBlock()->getTerminator()->getOperand(number),
                       apply(inversePermutation(map), result.at));
}

static std::optional<Element> leaveBody(const Element &element) {
  auto argument = cast<BlockArgument>(element.value);
  auto op = dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp());
  if (!op)
    return std::nullopt;
  OpOperand *operand = op.getMatchingOpOperand(argument);
  AffineMap map = op.getMatchingIndexingMap(operand);
  if (map.getNumSymbols() != 0 ||
      (op.isDpsInit(operand) && op.getNumReductionLoops() != 0))
    return std::nullopt;
  return Element{operand->get(), apply(map, element.at),
                 element.spansTensor && map.isProjectedPermutation(true),
                 element.pick};
}

/// Whether only the first dimension of each group, but for ones, is dynamic.
static bool hasStaticStrides(ArrayRef<ReassociationIndices> groups,
                             ArrayRef<int64_t> shape) {
  return llvm::all_of(groups, [&](ArrayRef<int64_t> group) {
    group = group.drop_while([&](int64_t dim) { return shape[dim] == 1; });
    return group.empty() || llvm::all_of(group.drop_front(), [&](int64_t dim) {
             return shape[dim] > 0;
           });
  });
}

static std::optional<Element> undoExpand(tensor::ExpandShapeOp op,
                                         const Element &result) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  if (!hasStaticStrides(op.getReassociationIndices(), shape))
    return std::nullopt;
  Element source = result.moveTo(op.getSrc(), {});
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    AffineExpr index = getAffineConstantExpr(0, op.getContext());
    for (int64_t dim : group)
      if (shape[dim] != 1)
        index = index * std::max<int64_t>(shape[dim], 1) + result.at[dim];
    source.at.push_back(index);
  }
  return source;
}

static std::optional<Element> undoCollapse(tensor::CollapseShapeOp op,
                                           const Element &result) {
  ArrayRef<int64_t> shape = op.getSrcType().getShape();
  if (!hasStaticStrides(op.getReassociationIndices(), shape))
    return std::nullopt;
  Element source = result.moveTo(op.getSrc(), {});
  source.at.assign(shape.size(), getAffineConstantExpr(0, op.getContext()));
  for (auto [group, flat] :
       llvm::zip_equal(op.getReassociationIndices(), result.at)) {
    ArrayRef<int64_t> dims = ArrayRef(group).drop_while(
        [&](int64_t dim) { return shape[dim] == 1; });
    if (dims.empty())
      continue;
    AffineExpr rest = flat;
    for (int64_t dim : llvm::reverse(dims.drop_front())) {
      source.at[dim] = rest % shape[dim];
      rest = rest.floorDiv(shape[dim]);
    }
    source.at[dims.front()] = rest;
  }
  return source;
}

static AffineExpr getAffineValue(const Element &element, int &budget);

static std::optional<Element> undoExtract(tensor::ExtractOp op,
                                          const Element &result, int &budget,
                                          bool mayPick) {
  if (result.isStored() || !Element{op.getTensor(), {}}.isTensor() ||
      op->getParentRegion()->isAncestor(op.getTensor().getParentRegion()))
    return std::nullopt;
  Element source{op.getTensor(), {}, /*spansTensor=*/false, result.pick};
  for (Value value : op.getIndices()) {
    Element index = result.moveTo(value, result.at);
    if (source.at.emplace_back(getAffineValue(index, budget)))
      continue;
    if (!mayPick || source.pick)
      return std::nullopt;
    source.at.back() = getAffineSymbolExpr(0, op.getContext());
    source.pick = std::make_shared<Element>(std::move(index));
  }
  return source;
}

static std::optional<Element> stepBack(const Element &element, int &budget) {
  if (isa<BlockArgument>(element.value))
    return leaveBody(element);
  return TypeSwitch<Operation *, std::optional<Element>>(
             element.value.getDefiningOp())
      .Case([&](linalg::LinalgOp op) { return enterBody(op, element); })
      .Case([&](tensor::ExpandShapeOp op) { return undoExpand(op, element); })
      .Case(
          [&](tensor::CollapseShapeOp op) { return undoCollapse(op, element); })
      .Case([&](tensor::ExtractOp op) {
        return undoExtract(op, element, budget, /*mayPick=*/false);
      })
      .Case([&](tensor::CastOp) {
        Element source = element.getOperand(0);
        return source.isTensor() ? std::optional(source) : std::nullopt;
      })
      .Default(std::nullopt);
}

static Element skipMoves(Element element, std::optional<Element> *stored,
                         int &budget) {
  while (true) {
    if (stored && element.isStored())
      *stored = element;
    std::optional<Element> source =
        --budget > 0 ? stepBack(element, budget) : std::nullopt;
    if (!source)
      return element;
    element = std::move(*source);
  }
}

/// Bounds the walk of a graph in which values are shared.
static constexpr int maxSteps = 256;

Element raising::skipMoves(Element element, std::optional<Element> *stored) {
  int budget = maxSteps;
  return ::skipMoves(std::move(element), stored, budget);
}

std::optional<Element> raising::undoGather(const Element &element) {
  int budget = maxSteps;
  auto op = element.value.getDefiningOp<tensor::ExtractOp>();
  return op ? undoExtract(op, element, budget, /*mayPick=*/true) : std::nullopt;
}

OpFoldResult raising::getSplat(Value tensor) {
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>();
      fill && fill.value().getType() == getElementTypeOrSelf(tensor))
    return fill.value();
  if (auto splat = tensor.getDefiningOp<tensor::SplatOp>())
    return splat.getInput();
  if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    return splat.getSplatValue<Attribute>();
  return {};
}

/// `op` on values that are not negative, before any wrapping.
static AffineExpr applyBinary(Operation *op, AffineExpr lhs, AffineExpr rhs) {
  if (isa<arith::AddIOp>(op))
    return lhs + rhs;
  if (isa<arith::MulIOp, arith::AndIOp>(op) && isa<AffineConstantExpr>(lhs))
    std::swap(lhs, rhs);
  auto constant = dyn_cast<AffineConstantExpr>(rhs);
  int64_t n = constant ? constant.getValue() : 0;
  if (n <= 0)
    return {};
  // Below 32 bits a value may have wrapped, and then its sign matters.
  Type type = getElementTypeOrSelf(op->getResult(0));
  bool isWide = type.isIndex() || type.getIntOrFloatBitWidth() >= 32;
  if (isa<arith::MulIOp>(op))
    return lhs * n;
  if (isa<arith::DivUIOp>(op) ||
      (isWide && isa<arith::DivSIOp, arith::FloorDivSIOp>(op)))
    return lhs.floorDiv(n);
  if (isa<arith::RemUIOp>(op) || (isWide && isa<arith::RemSIOp>(op)))
    return lhs % n;
  if (isa<arith::AndIOp>(op) && llvm::isMask_64(n))
    return lhs % (n + 1);
  if (isa<arith::ShLIOp>(op) && n < 16)
    return lhs * (1 << n);
  if (isa<arith::ShRUIOp>(op) && n < 16)
    return lhs.floorDiv(1 << n);
  return {};
}

static AffineExpr getAffineValue(const Element &start, int &budget) {
  Element element = skipMoves(start, nullptr, budget);
  Operation *op = element.value.getDefiningOp();
  if (!op || budget <= 0 || !element.getType().isIntOrIndex())
    return {};
  if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
    return constant.isIntN(31)
               ? getAffineConstantExpr(
                     static_cast<int64_t>(constant.getZExtValue()),
                     op->getContext())
               : nullptr;
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return element.at[index.getDim()];
  if (!element.getComputation() && !isa<affine::AffineApplyOp>(op))
    return {};
  SmallVector<AffineExpr> operands;
  for (unsigned index : llvm::seq(op->getNumOperands()))
    if (!operands.emplace_back(
            getAffineValue(element.getOperand(index), budget)))
      return {};

  auto getWidth = [](Value value) {
    Type type = getElementTypeOrSelf(value);
    return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  };
  AffineExpr result;
  if (auto affine = dyn_cast<affine::AffineApplyOp>(op)) {
    AffineMap map = affine.getAffineMap();
    result = map.getResult(0).replaceDimsAndSymbols(
        ArrayRef(operands).take_front(map.getNumDims()),
        ArrayRef(operands).drop_front(map.getNumDims()));
  } else if (isa<arith::IndexCastUIOp, arith::ExtUIOp, arith::TruncIOp>(op) ||
             (isa<arith::IndexCastOp, arith::ExtSIOp>(op) &&
              getWidth(op->getOperand(0)) >= 32)) {
    result = operands.front();
  } else if (operands.size() == 2) {
    result = applyBinary(op, operands[0], operands[1]);
  }
  if (!result || !result.isPureAffine())
    return {};
  // No extent reaches 2^31, so wider types do not wrap.
  unsigned width = getWidth(element.value);
  return width < 32 ? result % (uint64_t{1} << width) : result;
}

AffineExpr raising::getAffineValue(const Element &element) {
  int budget = maxSteps;
  return ::getAffineValue(element, budget);
}

int64_t raising::evaluate(AffineExpr expr, ArrayRef<int64_t> loops) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return loops[loop.getPosition()];
  if (isa<AffineSymbolExpr>(expr))
    return 0;
  auto binary = cast<AffineBinaryOpExpr>(expr);
  int64_t lhs = evaluate(binary.getLHS(), loops);
  int64_t rhs = evaluate(binary.getRHS(), loops);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::Mod:
    return llvm::mod(lhs, rhs);
  case AffineExprKind::FloorDiv:
    return llvm::divideFloorSigned(lhs, rhs);
  default:
    return llvm::divideCeilSigned(lhs, rhs);
  }
}
