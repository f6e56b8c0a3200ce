//===- ByteFunction.cpp - Values that one byte decides --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ByteFunction.h"

#include "Evaluate.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;
using llvm::Error;
using llvm::Expected;

/// Larger constants are weights. The loops alone may index one that has an
/// entry for each nibble, such as the two shifts. Data may index one that has
/// two entries for each byte.
static constexpr int64_t maxListSize = 2, maxTableSize = 512;

/// An unpacking has few ops, but is traced as a tree.
static constexpr unsigned maxSteps = 512;

static std::optional<ConstantElements> getTable(Value tensor, int64_t maxSize) {
  while (isa_and_nonnull<tensor::CastOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  std::optional<ConstantElements> data = ConstantElements::get(tensor);
  return data && data->getType().getNumElements() <= maxSize ? data
                                                             : std::nullopt;
}

/// The bits of a constant scalar, or of a tensor that one fills.
static std::optional<APInt> getConstantBits(Value value) {
  OpFoldResult scalar =
      isa<TensorType>(value.getType()) ? getSplat(value) : value;
  Attribute constant = dyn_cast_if_present<Attribute>(scalar);
  if (auto known = dyn_cast_if_present<Value>(scalar))
    matchPattern(known, m_Constant(&constant));
  if (auto integer = dyn_cast_if_present<IntegerAttr>(constant))
    return integer.getValue();
  if (auto real = dyn_cast_if_present<FloatAttr>(constant))
    return real.getValue().bitcastToAPInt();
  return std::nullopt;
}

unsigned ByteFunction::append(Node node) {
  nodes.push_back(std::move(node));
  return nodes.size() - 1;
}

unsigned ByteFunction::addIndex(AffineExpr index, Value value) {
  Node node{Node::Kind::Index, value};
  node.index = indices.size();
  indices.push_back(index);
  return append(node);
}

Expected<unsigned> ByteFunction::addByte(const Element &element) {
  if (!element.isTensor() || getWidth(element.getType()) != 8)
    return reject("expected codes unpacked from a tensor of 'i8', found {0}",
                  element.value.getType());
  if (byte && !nest->isSame(*byte, element))
    return reject("expected each code to come from one byte, found two");
  byte = element;
  return append({Node::Kind::Byte, element.value});
}

/// Adds `node`, on the operands of `element`'s op from the `first` on.
Expected<unsigned> ByteFunction::addOperands(Node node, const Element &element,
                                             unsigned first) {
  for (unsigned index :
       llvm::seq(first, element.value.getDefiningOp()->getNumOperands()))
    if (Error error = add(element.getOperand(index))
                          .moveInto(node.operands.emplace_back()))
      return error;
  return append(std::move(node));
}

Expected<unsigned> ByteFunction::addConcat(const Element &element) {
  auto op = element.value.getDefiningOp<tensor::ConcatOp>();
  AffineExpr position = element.at[op.getDim()];
  unsigned others = append({Node::Kind::Undefined});
  for (auto [index, type] : llvm::enumerate(op.getInputs().getTypes())) {
    int64_t size = cast<ShapedType>(type).getDimSize(op.getDim());
    if (size <= 0)
      return reject("expected parts of a static size in 'tensor.concat', "
                    "found {0}",
                    type);
    // The remainder gives parts of one size the same index.
    Element part = element.getOperand(index);
    part.at[op.getDim()] = position % size;
    Expected<unsigned> inside = add(part);
    if (!inside)
      return inside;
    others = append({Node::Kind::Choice,
                     {},
                     {*inside, others, addIndex(position.floorDiv(size))}});
    position = position - size;
  }
  return others;
}

Expected<unsigned> ByteFunction::addInsertion(const Element &element) {
  auto op = element.value.getDefiningOp<tensor::InsertSliceOp>();
  Element source = element.moveTo(op.getSource(), {});
  Node node{Node::Kind::Choice, {}, {0, 0}};
  for (auto [dim, position, extent, offset, size, stride] : llvm::enumerate(
           element.at, op.getType().getShape(), op.getStaticOffsets(),
           op.getStaticSizes(), op.getStaticStrides())) {
    if (extent <= 0 || offset < 0 || size <= 0 || stride <= 0)
      return reject("expected a static slice in 'tensor.insert_slice', found "
                    "a dynamic or empty one");
    // Slices that interleave get the same index.
    AffineExpr index = position.floorDiv(stride) - offset / stride;
    if (stride != 1)
      node.operands.push_back(addIndex((position - offset) % stride));
    if (offset >= stride || offset + size * stride < extent) {
      node.operands.push_back(addIndex(index.floorDiv(size)));
      index = index % size;
    }
    if (!op.getDroppedDims().test(dim))
      source.at.push_back(index);
  }
  if (Error error = add(source).moveInto(node.operands[0]))
    return error;
  if (Error error = add(element.getOperand(1)).moveInto(node.operands[1]))
    return error;
  return append(std::move(node));
}

Expected<unsigned> ByteFunction::add(const Element &start) {
  Element element = skipMoves(start);
  Operation *op = element.value.getDefiningOp();
  if (++steps > maxSteps || !element.getType().isIntOrIndexOrFloat() ||
      getWidth(element.getType()) > 64)
    return reject("expected a few ops on numbers to unpack a code, found {0} "
                  "after {1}",
                  element.getType(), steps);

  Node node{Node::Kind::Constant, element.value};
  if (std::optional<APInt> bits = getConstantBits(element.value)) {
    node.constant = *bits;
    return append(node);
  }
  if (AffineExpr index = getAffineValue(element))
    return addIndex(index, element.value);
  if (isa_and_nonnull<tensor::EmptyOp>(op))
    return append({Node::Kind::Undefined});

  node.kind = Node::Kind::Lookup;
  node.table = getTable(element.value, maxListSize);
  if (node.table) {
    for (AffineExpr index : element.at)
      node.operands.push_back(addIndex(index));
    return append(node);
  }
  if (isa_and_nonnull<tensor::ExtractOp>(op) && !element.isStored()) {
    node.table = getTable(op->getOperand(0), maxTableSize);
    if (node.table)
      return addOperands(node, element, /*first=*/1);
    std::optional<Element> source = undoGather(element);
    return source ? add(*source) : addByte(element);
  }
  if (element.getComputation() && op->getNumResults() == 1)
    return addOperands({Node::Kind::Op, element.value}, element, /*first=*/0);
  if (!isa_and_nonnull<tensor::ConcatOp, tensor::InsertSliceOp>(op))
    return addByte(element);

  ByteFunction attempt = *this;
  Expected<unsigned> joined = isa<tensor::ConcatOp>(op)
                                  ? attempt.addConcat(element)
                                  : attempt.addInsertion(element);
  steps = attempt.steps;
  if (joined)
    *this = std::move(attempt);
  if (joined || getWidth(element.getType()) != 8)
    return joined;
  // Its parts are the bytes of several matrices, and not nibbles.
  llvm::consumeError(joined.takeError());
  return addByte(element);
}

Expected<ByteFunction> ByteFunction::trace(const Element &root,
                                           const LoopNest &loops) {
  ByteFunction function;
  function.nest = &loops;
  if (Error error = function.add(root).takeError())
    return error;
  if (!function.byte)
    return reject("expected codes unpacked from bytes, found no byte");
  function.type = root.getType();
  function.nest = nullptr;
  return function;
}

std::optional<APInt>
ByteFunction::run(const Node &node, unsigned byteValue,
                  ArrayRef<int64_t> indexValues,
                  ArrayRef<std::optional<APInt>> earlier) const {
  using Kind = Node::Kind;
  auto get = [&](unsigned operand) { return earlier[node.operands[operand]]; };
  // What is not chosen may be undefined.
  if (node.kind == Kind::Choice)
    return get(
        llvm::all_of(llvm::drop_begin(node.operands, 2),
                     [&](unsigned test) { return earlier[test]->isZero(); })
            ? 0
            : 1);
  if (node.kind == Kind::Op && node.value.getDefiningOp<arith::SelectOp>())
    return get(0) ? get(get(0)->isOne() ? 1 : 2) : std::nullopt;

  SmallVector<APInt> operands;
  for (unsigned operand : node.operands) {
    if (!earlier[operand])
      return std::nullopt;
    operands.push_back(*earlier[operand]);
  }
  switch (node.kind) {
  case Kind::Undefined:
  case Kind::Choice:
    return std::nullopt;
  case Kind::Byte:
    return APInt(8, byteValue);
  case Kind::Constant:
    return node.constant;
  case Kind::Index:
    return APInt(64, indexValues[node.index])
        .trunc(node.value ? getWidth(node.value.getType()) : 64);
  case Kind::Op:
    return evaluateOp(node.value.getDefiningOp(), operands);
  case Kind::Lookup:
    break;
  }
  int64_t position = 0;
  for (auto [index, extent] :
       llvm::zip_equal(operands, node.table->getType().getShape())) {
    if (index.uge(extent))
      return std::nullopt;
    position = position * extent + index.getSExtValue();
  }
  return (*node.table)[position];
}

const ByteFunction::Values &ByteFunction::tabulate(ArrayRef<int64_t> loops) {
  SmallVector<int64_t> key;
  for (AffineExpr index : indices)
    key.push_back(evaluate(index, loops));
  auto [entry, isNew] = known.try_emplace(key);
  if (!isNew)
    return entry->second;
  for (auto [byteValue, value] : llvm::enumerate(entry->second)) {
    SmallVector<std::optional<APInt>, 0> results;
    for (const Node &node : nodes)
      results.push_back(run(node, byteValue, key, results));
    value = results.back() ? toDouble(type, *results.back())
                           : std::numeric_limits<double>::infinity();
  }
  return entry->second;
}
