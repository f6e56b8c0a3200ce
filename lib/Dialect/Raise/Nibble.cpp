//===- Nibble.cpp - Codes that are unpacked from bytes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Nibble.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp4;
using namespace mlir::fp4::raising;
using llvm::Expected;

/// A short list of constants, such as the two shifts.
static DenseIntElementsAttr getTable(Value value) {
  DenseIntElementsAttr table;
  return matchPattern(value, m_Constant(&table)) &&
                 table.getType().getRank() == 1 && table.size() <= 2
             ? table
             : nullptr;
}

unsigned NibbleSelector::addIndex(Value value, AffineExpr index) {
  nodes.push_back({value, {}, indices.size()});
  indices.push_back(index);
  return nodes.size() - 1;
}

Expected<unsigned> NibbleSelector::add(const Element &start) {
  Element element = skipMoves(start);
  if (++steps > 64 ||
      (!element.getType().isIntOrIndex() && !isFP4(element.getType())))
    return reject("expected a few integer ops to unpack a code, found {0} "
                  "after {1}",
                  element.getType(), steps);
  Node node{element.value, {}, std::nullopt};
  if (APInt constant; matchPattern(element.value, m_ConstantInt(&constant))) {
    nodes.push_back(node);
    return nodes.size() - 1;
  }
  if (AffineExpr index = getAffineValue(element))
    return addIndex(element.value, index);
  if (getTable(element.value))
    return addIndex(element.value, element.at.front());

  if (Operation *op = element.getComputation()) {
    for (unsigned index : llvm::seq(op->getNumOperands()))
      if (llvm::Error error = add(element.getOperand(index))
                                  .moveInto(node.operands.emplace_back()))
        return error;
  } else if (!element.isTensor() || !element.getType().isSignlessInteger(8)) {
    return reject("expected codes unpacked from a tensor of 'i8', found {0}",
                  element.value.getType());
  } else if (byte && (byte->value != element.value || byte->at != element.at)) {
    return reject("expected each code to come from one byte, found two");
  } else {
    byte = element;
    node.isByte = true;
  }
  nodes.push_back(node);
  return nodes.size() - 1;
}

Expected<NibbleSelector> NibbleSelector::trace(const Element &code) {
  NibbleSelector selector;
  if (llvm::Error error = selector.add(code).takeError())
    return error;
  if (!selector.byte)
    return reject("expected codes unpacked from bytes, found no byte");
  return selector;
}

static std::optional<APInt> applyOp(Operation *op, ArrayRef<APInt> in,
                                    unsigned width) {
  if (isa<arith::DivUIOp, arith::RemUIOp>(op) && in[1].isZero())
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<APInt>>(op)
      .Case<arith::BitcastOp, arith::TruncIOp, arith::ExtUIOp,
            arith::IndexCastUIOp>(
          [&](auto) { return in[0].zextOrTrunc(width); })
      .Case<arith::ExtSIOp, arith::IndexCastOp>(
          [&](auto) { return in[0].sextOrTrunc(width); })
      .Case([&](arith::AddIOp) { return in[0] + in[1]; })
      .Case([&](arith::SubIOp) { return in[0] - in[1]; })
      .Case([&](arith::MulIOp) { return in[0] * in[1]; })
      .Case([&](arith::DivUIOp) { return in[0].udiv(in[1]); })
      .Case([&](arith::RemUIOp) { return in[0].urem(in[1]); })
      .Case([&](arith::AndIOp) { return in[0] & in[1]; })
      .Case([&](arith::OrIOp) { return in[0] | in[1]; })
      .Case([&](arith::XOrIOp) { return in[0] ^ in[1]; })
      .Case([&](arith::ShLIOp) { return in[0].shl(in[1]); })
      .Case([&](arith::ShRUIOp) { return in[0].lshr(in[1]); })
      .Case([&](arith::ShRSIOp) { return in[0].ashr(in[1]); })
      .Case([&](arith::SelectOp) { return in[0].isOne() ? in[1] : in[2]; })
      .Case([&](arith::CmpIOp compare) {
        return APInt(
            1, arith::applyCmpPredicate(compare.getPredicate(), in[0], in[1]));
      })
      .Default(std::nullopt);
}

std::optional<APInt> NibbleSelector::run(unsigned byteValue,
                                         ArrayRef<int64_t> indexValues) const {
  SmallVector<APInt> values;
  for (const Node &node : nodes) {
    Type type = getElementTypeOrSelf(node.value);
    unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
    std::optional<APInt> value = APInt(8, byteValue);
    if (node.index) {
      int64_t index = indexValues[*node.index];
      value = APInt(64, index).sextOrTrunc(width);
      if (DenseIntElementsAttr table = getTable(node.value)) {
        if (index < 0 || index >= table.size())
          return std::nullopt;
        value = table.getValues<APInt>()[index];
      }
    } else if (!node.operands.empty()) {
      value = applyOp(
          node.value.getDefiningOp(),
          llvm::map_to_vector(
              node.operands, [&](unsigned operand) { return values[operand]; }),
          width);
    } else if (!node.isByte) {
      matchPattern(node.value, m_ConstantInt(&*value));
    }
    if (!value)
      return std::nullopt;
    values.push_back(*value);
  }
  return values.back();
}

std::optional<int64_t> NibbleSelector::getNibble(ArrayRef<int64_t> loops) {
  SmallVector<int64_t> key;
  for (AffineExpr index : indices)
    key.push_back(evaluate(index, loops));
  auto [entry, isNew] = known.try_emplace(key);
  if (isNew)
    for (int64_t nibble : {0, 1})
      if (llvm::all_of(llvm::seq(256U), [&](unsigned value) {
            std::optional<APInt> code = run(value, key);
            return code && *code == (value >> (4 * nibble) & 15);
          }))
        entry->second = nibble;
  return entry->second;
}
