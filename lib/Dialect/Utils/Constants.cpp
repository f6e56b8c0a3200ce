//===- Constants.cpp - The elements of constant tensors -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Constants.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp4;

static unsigned getWidth(ShapedType type) {
  return type.getElementType().isIndex() ? 64 : type.getElementTypeBitWidth();
}

std::optional<ConstantElements> ConstantElements::get(Value tensor) {
  Attribute value;
  return matchPattern(tensor, m_Constant(&value)) ? get(value) : std::nullopt;
}

std::optional<ConstantElements> ConstantElements::get(Attribute attribute) {
  auto elements = dyn_cast<ElementsAttr>(attribute);
  // Upstream packs the booleans of a dense constant as bits.
  if (!elements || !elements.getElementType().isIntOrIndexOrFloat() ||
      getWidth(elements.getShapedType()) > 64 ||
      (elements.getElementType().isInteger(1) &&
       isa<DenseElementsAttr>(elements) && !elements.isSplat()))
    return std::nullopt;
  if (auto dense = dyn_cast<DenseElementsAttr>(elements))
    return ConstantElements(dense.getType(), dense.getRawData());
  auto resource = dyn_cast<DenseResourceElementsAttr>(elements);
  if (!resource)
    return std::nullopt;
  ConstantElements data(resource.getType(), resource.getData());
  if (data.bytes.size() != resource.size() * data.getElementBytes())
    return std::nullopt;
  return data;
}

size_t ConstantElements::getElementBytes() const {
  return llvm::divideCeil(getWidth(type), 8);
}

APInt ConstantElements::operator[](int64_t position) const {
  size_t size = getElementBytes();
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[isSplat() ? 0 : position * size], size);
  return APInt(64, bits).trunc(getWidth(type));
}
