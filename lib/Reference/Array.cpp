//===- Array.cpp - A tensor in host memory --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Array.h"

#include "llvm/ADT/StringExtras.h"

#include <unistd.h>

using namespace mlir;
using namespace mlir::fp4;

const ElementFormat *ElementFormat::find(StringRef name) {
  static constexpr ElementFormat formats[] = {
      {"f4E2M1FN", "u1", "uint8", 4}, {"f8E4M3FN", "u1", "uint8", 8},
      {"f8E5M2", "u1", "uint8", 8},   {"f8E8M0FNU", "u1", "uint8", 8},
      {"bf16", "u2", "uint16", 16},   {"f16", "f2", "float16", 16},
      {"f32", "f4", "float32", 32},   {"f64", "f8", "float64", 64},
      {"i1", "b1", "bool", 1},        {"i8", "i1", "int8", 8},
      {"i16", "i2", "int16", 16},     {"i32", "i4", "int32", 32},
      {"i64", "i8", "int64", 64},     {"index", "i8", "int64", 64},
  };
  const auto *found = llvm::find_if(formats, [&](const ElementFormat &format) {
    return format.name == name;
  });
  return found == std::end(formats) ? nullptr : found;
}

llvm::Expected<Array> Array::create(const ElementFormat &format,
                                    ArrayRef<int64_t> shape) {
  // An empty array's other extents still multiply, in its strides.
  uint64_t bytes = format.getStorageBytes();
  for (int64_t size : shape)
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, size ? size : 1);
  uint64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (bytes > memory / 2)
    return llvm::createStringError(
        "expected an array of at most half the memory, " + Twine(memory / 2) +
        " bytes, found the shape " + formatShape(shape));
  return Array{&format, SmallVector<int64_t>(shape),
               std::vector<char>(llvm::is_contained(shape, 0) ? 0 : bytes)};
}

SmallVector<int64_t> Array::getLogicalShape() const {
  SmallVector<int64_t> logical = shape;
  if (format->isFP4())
    logical.back() *= 2;
  return logical;
}

uint64_t Array::getBits(int64_t index) const {
  if (format->isFP4())
    return static_cast<uint8_t>(bytes[index / 2]) >> (index % 2 * 4) & 15;
  uint64_t bits = 0;
  int64_t size = format->getStorageBytes();
  std::memcpy(&bits, &bytes[index * size], size);
  return bits & llvm::maskTrailingOnes<uint64_t>(format->bits);
}

fp4_buffer Array::asBuffer(void *data) const {
  fp4_buffer buffer{data, static_cast<int64_t>(shape.size()), {}, {}};
  int64_t stride = 1;
  for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
    buffer.sizes[dim] = shape[dim];
    buffer.strides[dim] = stride;
    stride *= shape[dim];
  }
  return buffer;
}

std::string fp4::formatShape(ArrayRef<int64_t> shape) {
  auto sizes = llvm::map_range(shape, [](int64_t size) {
    return size < 0 ? "?" : std::to_string(size);
  });
  return "(" + llvm::join(sizes, ", ") + (shape.size() == 1 ? ",)" : ")");
}
