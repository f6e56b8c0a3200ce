//===- Reshape.cpp - Between a tensor's shape and a product's -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Reshape.h"

#include "Dialect/Utils/Constants.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;

using Groups = SmallVector<ReassociationIndices>;

static RankedTensorType getTensorType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

static Value collapse(OpBuilder &b, Location loc, Value tensor,
                      const Groups &groups) {
  if (static_cast<int64_t>(groups.size()) == getTensorType(tensor).getRank())
    return tensor;
  return b.createOrFold<tensor::CollapseShapeOp>(loc, tensor, groups);
}

namespace {
/// Takes dimensions from the end of a shape, into groups.
struct Grouper {
  void take() {
    int64_t size = shape[--next];
    groups.front().insert(groups.front().begin(), next);
    isDynamic = ShapedType::isDynamic(size);
    product *= isDynamic ? 1 : size;
  }
  void startGroup() {
    groups.insert(groups.begin(), ReassociationIndices());
    product = 1;
    take();
  }

  ArrayRef<int64_t> shape;
  int64_t next = static_cast<int64_t>(shape.size());
  Groups groups = {};
  int64_t product = 1;
  bool isDynamic = false;
};
} // namespace

/// `tensor` with `shape`, whose dynamic extents pair up with its own. Merges as
/// few dimensions as it can, since merged ones must be contiguous.
static Value regroup(OpBuilder &b, Location loc, Value tensor,
                     ArrayRef<int64_t> shape) {
  if (getTensorType(tensor).getShape() == shape)
    return tensor;
  Grouper from{getTensorType(tensor).getShape()}, to{shape};
  while (from.next > 0 && to.next > 0) {
    from.startGroup();
    to.startGroup();
    while (from.isDynamic != to.isDynamic ||
           (!from.isDynamic && from.product != to.product))
      (to.isDynamic || (!from.isDynamic && from.product < to.product) ? from
                                                                      : to)
          .take();
  }
  // What is left has extent 1.
  for (Grouper *side : {&from, &to})
    while (side->next > 0 && !side->groups.empty())
      side->take();

  Value merged = collapse(b, loc, tensor, from.groups);
  if (to.groups.size() == shape.size())
    return merged;
  return b.createOrFold<tensor::ExpandShapeOp>(
      loc, getTensorType(tensor).clone(shape), merged, to.groups);
}

static std::optional<ConstantElements> getConstant(Value tensor) {
  while (isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return ConstantElements::get(tensor);
}

bool raising::isConstant(Value tensor) {
  return getTensorType(tensor).hasStaticShape() && getConstant(tensor);
}

static DenseElementsAttr transpose(const ConstantElements &data,
                                   RankedTensorType type,
                                   ArrayRef<int64_t> order) {
  SmallVector<int64_t> shape = applyPermutation(type.getShape(), order);
  if (data.isSplat())
    return DenseElementsAttr::getFromRawBuffer(type.clone(shape),
                                               data.getBytes());
  SmallVector<int64_t> strides =
      applyPermutation(computeSuffixProduct(type.getShape()), order);
  size_t size = data.getElementBytes();
  std::vector<char> bytes(data.getBytes().size());
  for (int64_t position : llvm::seq(type.getNumElements())) {
    int64_t source = 0, rest = position;
    for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
      source += rest % shape[dim] * strides[dim];
      rest /= shape[dim];
    }
    std::memcpy(&bytes[position * size], &data.getBytes()[source * size], size);
  }
  return DenseElementsAttr::getFromRawBuffer(type.clone(shape), bytes);
}

static Value transpose(OpBuilder &b, Location loc, Value tensor,
                       ArrayRef<int64_t> order) {
  if (isConstant(tensor))
    return arith::ConstantOp::create(
        b, loc, transpose(*getConstant(tensor), getTensorType(tensor), order));
  Value empty = tensor::EmptyOp::create(
      b, loc, applyPermutation(tensor::getMixedSizes(b, loc, tensor), order),
      getElementTypeOrSelf(tensor));
  return linalg::TransposeOp::create(b, loc, tensor, empty, order)
      ->getResult(0);
}

namespace {
/// The steps from the axes of an access to some dimensions.
struct Plan {
  Plan(const Access &access, const Dimensions &dimensions) {
    for (const Axis &axis : access.axes)
      stored.push_back(axis.extent);
    for (ArrayRef<unsigned> loops : dimensions) {
      ReassociationIndices &group = groups.emplace_back();
      auto append = [&](int64_t extent) {
        group.push_back(static_cast<int64_t>(sorted.size()));
        sorted.push_back(extent);
      };
      for (unsigned loop : loops)
        for (auto [index, axis] : llvm::enumerate(access.axes))
          if (axis.loop == loop) {
            order.push_back(static_cast<int64_t>(index));
            append(axis.extent);
          }
      if (group.empty())
        append(1);
    }
  }

  /// Extents of the axes. `sorted` has a 1 for each dimension without any.
  SmallVector<int64_t> stored, sorted;
  SmallVector<int64_t> order;
  Groups groups;
};
} // namespace

bool raising::isInOrder(const Access &access, const Dimensions &dimensions) {
  return isIdentityPermutation(Plan(access, dimensions).order);
}

Dimensions raising::getOwnDimensions(const Access &access) {
  Dimensions dimensions;
  for (const Axis &axis : access.axes)
    dimensions.push_back({axis.loop});
  return dimensions;
}

Value raising::gather(OpBuilder &b, Location loc, const Access &access,
                      const Dimensions &dimensions) {
  Plan plan(access, dimensions);
  Value tensor = access.tensor;
  if (!isIdentityPermutation(plan.order))
    tensor =
        transpose(b, loc, regroup(b, loc, tensor, plan.stored), plan.order);
  return collapse(b, loc, regroup(b, loc, tensor, plan.sorted), plan.groups);
}

Value raising::scatter(OpBuilder &b, Location loc, Value gathered,
                       const Access &access, const Dimensions &dimensions) {
  Plan plan(access, dimensions);
  Value tensor = gathered;
  if (plan.groups.size() != plan.sorted.size()) {
    SmallVector<OpFoldResult> stored = tensor::getMixedSizes(
        b, loc, regroup(b, loc, access.tensor, plan.stored));
    SmallVector<OpFoldResult> sizes;
    const int64_t *axis = plan.order.begin();
    for (int64_t extent : plan.sorted)
      sizes.push_back(extent == 1 ? b.getIndexAttr(1) : stored[*axis++]);
    tensor = tensor::ExpandShapeOp::create(
        b, loc, getTensorType(tensor).clone(plan.sorted), tensor, plan.groups,
        sizes);
  }
  if (!isIdentityPermutation(plan.order))
    tensor = transpose(
        b, loc,
        regroup(b, loc, tensor, applyPermutation(plan.stored, plan.order)),
        invertPermutationVector(plan.order));
  return regroup(b, loc, tensor, getTensorType(access.tensor).getShape());
}
