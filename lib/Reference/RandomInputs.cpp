//===- RandomInputs.cpp - Arguments for a function without files ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RandomInputs.h"

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringSwitch.h"

#include <random>

using namespace mlir;
using namespace mlir::fp4;

static SmallVector<int64_t> chooseLoopRanges(ScaledMatvecOp op) {
  SmallVector<int64_t> ranges = op.getStaticExtents();
  for (auto [loop, range] : llvm::enumerate(ranges))
    if (ShapedType::isDynamic(range))
      range = llvm::StringSwitch<int64_t>(op.getLoopName(loop))
                  .Case("L", 2)
                  .Cases({"N", "E"}, 3)
                  .Case("M", 67)
                  .Default(1056 / op.getBlockSize());
  return ranges;
}

static bool isView(Operation *op) {
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp>(op);
}

/// The shape of `argument` for which `operand`, a view of it, has `shape`.
static std::optional<SmallVector<int64_t>>
findSourceShape(Value operand, SmallVector<int64_t> shape, Value argument) {
  if (operand == argument)
    return shape;
  Operation *op = operand.getDefiningOp();
  if (isa_and_nonnull<FromBytesOp>(op))
    shape.back() /= 2;
  else if (auto collapse = dyn_cast_or_null<tensor::CollapseShapeOp>(op)) {
    // The first dynamic extent of a group takes what the static ones leave.
    SmallVector<int64_t> source(collapse.getSrcType().getShape());
    for (auto [group, size] :
         llvm::zip_equal(collapse.getReassociationIndices(), shape)) {
      for (int64_t dim : group)
        size /= std::max<int64_t>(source[dim], 1);
      for (int64_t dim : group)
        if (ShapedType::isDynamic(source[dim]))
          source[dim] = std::exchange(size, 1);
    }
    shape = source;
  } else if (auto expand = dyn_cast_or_null<tensor::ExpandShapeOp>(op))
    shape = llvm::map_to_vector(
        expand.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
          return ShapedType::getNumElements(
              ArrayRef(shape).slice(group.front(), group.size()));
        });
  else if (!isa_and_nonnull<arith::BitcastOp, tensor::CastOp>(op) &&
           !(isa_and_nonnull<QuantizeOp>(op) && isFP4(operand.getType())))
    return std::nullopt;
  return findSourceShape(op->getOperand(0), std::move(shape), argument);
}

/// The shape that a product gives `argument`. Anything else, such as a bias, is
/// taken to match the end of the last product's result.
static SmallVector<int64_t> chooseShape(func::FuncOp function, Value argument) {
  auto type = dyn_cast<ShapedType>(argument.getType());
  SmallVector<int64_t> shape(type ? type.getShape() : ArrayRef<int64_t>());
  SmallVector<int64_t> model;
  for (auto op : function.getOps<ScaledMatvecOp>()) {
    SmallVector<int64_t> ranges = chooseLoopRanges(op);
    model.assign(ArrayRef(ranges).take_front(op.getBlockLoop()));
    std::optional<SmallVector<int64_t>> found;
    for (OpOperand &operand : op->getOpOperands()) {
      SmallVector<int64_t> sizes;
      for (auto [dim, loop] : llvm::enumerate(op.getLoopsOf(operand)))
        sizes.push_back(ranges[loop] *
                        op.getElementsPerIteration(operand, dim));
      if (!found)
        found = findSourceShape(operand.get(), sizes, argument);
    }
    if (found) {
      model = *found;
      break;
    }
  }
  for (int64_t &size : llvm::reverse(shape)) {
    int64_t chosen = model.empty() ? 32 : model.pop_back_val();
    if (ShapedType::isDynamic(size))
      size = chosen;
  }
  return shape;
}

/// The type that the elements of `tensor` stand for: bytes may be scales.
static Type findMeaning(Value tensor) {
  for (Operation *user : tensor.getUsers())
    if (isView(user) || isa<arith::BitcastOp>(user))
      if (Type type = findMeaning(user->getResult(0)); getBlockSize(type))
        return type;
  return getElementTypeOrSelf(tensor);
}

/// An integer may be an index. It stays below 4, and within whatever `function`
/// gathers from.
static uint64_t countIndices(func::FuncOp function) {
  int64_t count = 4;
  function.walk([&](tensor::ExtractOp gather) {
    for (auto [index, extent] : llvm::zip_equal(
             gather.getIndices(), gather.getTensor().getType().getShape()))
      if (index.getDefiningOp<arith::IndexCastOp>() && extent != 0)
        count = std::min(count, ShapedType::isStatic(extent) ? extent : 3);
  });
  return count;
}

static uint64_t drawBits(Type type, bool isScalar, uint64_t indices,
                         std::mt19937_64 &random) {
  if (isFP4(type) || type.isInteger(8))
    return random();
  if (isa<Float8E4M3FNType>(type))
    return (random() & 0x9F) | 0x20; // 1/8 to 15/8, of either sign.
  if (isa<Float8E8M0FNUType>(type))
    return 124 + random() % 4;
  auto real = dyn_cast<FloatType>(type);
  if (!real)
    return random() % (type.isInteger(1) ? 2 : indices);
  // A scalar is often a global scale, which must be positive.
  APFloat value(isScalar
                    ? std::uniform_real_distribution<double>(0.5, 1)(random)
                    : std::normal_distribution<double>()(random));
  bool losesInfo = false;
  value.convert(real.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                &losesInfo);
  return value.bitcastToAPInt().getZExtValue();
}

llvm::Expected<SmallVector<Array, 0>>
fp4::makeRandomInputs(func::FuncOp function, const fp4_function &signature,
                      func::FuncOp written) {
  uint64_t indices = countIndices(written ? written : function);
  std::mt19937_64 random(function.getNumArguments());
  SmallVector<Array, 0> arrays;
  for (BlockArgument argument : function.getArguments()) {
    const ElementFormat &format =
        *ElementFormat::find(signature.types[argument.getArgNumber()].element);
    SmallVector<int64_t> shape = chooseShape(function, argument);
    if (format.isFP4())
      shape.back() /= 2;
    llvm::Expected<Array> array = Array::create(format, shape);
    if (!array)
      return array.takeError();
    Type element = getElementTypeOrSelf(argument);
    if (element.isInteger(8))
      element = findMeaning(argument);
    size_t size = format.getStorageBytes();
    for (size_t offset = 0; offset < array->bytes.size(); offset += size) {
      uint64_t bits = drawBits(element, shape.empty(), indices, random);
      std::memcpy(&array->bytes[offset], &bits, size);
    }
    arrays.push_back(std::move(*array));
  }
  return arrays;
}
