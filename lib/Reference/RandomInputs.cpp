//===- RandomInputs.cpp - Arguments for a function without files ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RandomInputs.h"

#include "fp4/Dialect/IR/FP4.h"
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

/// The shape that a product gives `argument`. Anything else, such as a bias, is
/// taken to match the end of the last product's result.
static SmallVector<int64_t> chooseShape(func::FuncOp function, Value argument) {
  auto type = dyn_cast<ShapedType>(argument.getType());
  SmallVector<int64_t> shape(type ? type.getShape() : ArrayRef<int64_t>());
  SmallVector<int64_t> model;
  for (auto op : function.getOps<ScaledMatvecOp>()) {
    SmallVector<int64_t> ranges = chooseLoopRanges(op);
    model.assign(ArrayRef(ranges).take_front(op.getBlockLoop()));
    auto *operand =
        llvm::find_if(op->getOpOperands(), [&](OpOperand &candidate) {
          auto quantized =
              dyn_cast_or_null<QuantizeOp>(candidate.get().getDefiningOp());
          return (quantized ? quantized.getInput() : candidate.get()) ==
                 argument;
        });
    if (operand == op->getOpOperands().end())
      continue;
    model.clear();
    for (auto [dim, loop] : llvm::enumerate(op.getLoopsOf(*operand)))
      model.push_back(ranges[loop] * op.getElementsPerIteration(*operand, dim));
    break;
  }
  for (int64_t &size : llvm::reverse(shape)) {
    int64_t chosen = model.empty() ? 32 : model.pop_back_val();
    if (ShapedType::isDynamic(size))
      size = chosen;
  }
  return shape;
}

static uint64_t drawBits(Type type, bool isScalar, std::mt19937_64 &random) {
  if (isFP4(type) || type.isInteger(8))
    return random();
  if (isa<Float8E4M3FNType>(type))
    return (random() & 0x9F) | 0x20; // 1/8 to 15/8, of either sign.
  if (isa<Float8E8M0FNUType>(type))
    return 124 + random() % 4;
  auto real = dyn_cast<FloatType>(type);
  if (!real)
    return random() % (type.isInteger(1) ? 2 : 4);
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
fp4::makeRandomInputs(func::FuncOp function, const fp4_function &signature) {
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
    size_t size = format.getStorageBytes();
    for (size_t offset = 0; offset < array->bytes.size(); offset += size) {
      uint64_t bits = drawBits(element, shape.empty(), random);
      std::memcpy(&array->bytes[offset], &bits, size);
    }
    arrays.push_back(std::move(*array));
  }
  return arrays;
}
