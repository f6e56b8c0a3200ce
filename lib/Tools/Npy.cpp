//===- Npy.cpp - NumPy's file format --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A magic string, a version, the length of the header, a Python dictionary with
// the keys 'descr', 'fortran_order' and 'shape', and then the elements.
//
//===----------------------------------------------------------------------===//

#include "Reference/Array.h"
#include "Tools.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

static constexpr StringLiteral magic = "\x93NUMPY";

namespace {
struct Header {
  /// A byte order, a kind and a size, such as "<f4".
  StringRef descr;
  bool isFortranOrder = false;
  SmallVector<int64_t> shape;
};
} // namespace

/// Takes `token`, and the space before it, off the front of `text`.
static bool take(StringRef &text, StringRef token) {
  text = text.ltrim(" \t\r\n");
  return text.consume_front(token);
}

static bool takeString(StringRef &text, StringRef &string) {
  for (StringRef quote : {"'", "\""})
    if (take(text, quote)) {
      string = text.take_front(text.find(quote));
      text = text.drop_front(string.size());
      return text.consume_front(quote);
    }
  return false;
}

static bool takeShape(StringRef &text, SmallVector<int64_t> &shape) {
  shape.clear();
  if (!take(text, "("))
    return false;
  while (!take(text, ")")) {
    if (text.starts_with("-") || text.consumeInteger(10, shape.emplace_back()))
      return false;
    text.consume_front("L"); // As Python 2 wrote it.
    if (!take(text, ","))
      return shape.size() > 1 && take(text, ")");
  }
  return true;
}

static bool parseDictionary(StringRef text, Header &header) {
  llvm::SmallDenseSet<StringRef> keys;
  bool hasMore = take(text, "{");
  for (StringRef key; hasMore && takeString(text, key) && take(text, ":");
       hasMore = take(text, ",")) {
    bool isValid = false;
    if (key == "descr") {
      isValid = takeString(text, header.descr);
    } else if (key == "shape") {
      isValid = takeShape(text, header.shape);
    } else if (key == "fortran_order") {
      header.isFortranOrder = take(text, "True");
      isValid = header.isFortranOrder || take(text, "False");
    }
    if (!isValid)
      return false;
    keys.insert(key);
  }
  return keys.size() == 3 && take(text, "}") && text.trim(" \t\r\n").empty();
}

/// Takes the header off the front of `file`.
static Expected<Header> parseHeader(StringRef &file) {
  if (!file.consume_front(magic) || file.size() < 6)
    return createStringError("expected a .npy file, found no NumPy header");
  unsigned version = static_cast<uint8_t>(file[0]);
  if (unsigned minor = static_cast<uint8_t>(file[1]);
      version < 1 || version > 3 || minor != 0)
    return createStringError(
        "expected .npy version 1.0, 2.0 or 3.0, found %u.%u", version, minor);
  size_t length = version == 1
                      ? llvm::support::endian::read16le(file.data() + 2)
                      : llvm::support::endian::read32le(file.data() + 2);
  file = file.drop_front(version == 1 ? 4 : 6);
  StringRef dictionary = file.take_front(length);
  file = file.drop_front(dictionary.size());

  Header header;
  if (dictionary.size() != length || !parseDictionary(dictionary, header))
    return createStringError("expected a .npy header of a plain array, found a "
                             "damaged or another one");
  return header;
}

static Error checkType(const Header &header, const fp4_type &type,
                       const ElementFormat &format) {
  StringRef code = header.descr.substr(header.descr.find_first_of("<>|=") == 0);
  // MLIR's integers have no sign.
  bool isUnsignedTwin = format.code.starts_with("i") && code.starts_with("u") &&
                        code.drop_front() == format.code.drop_front();
  if (code != format.code && !isUnsignedTwin)
    return createStringError("expected dtype " + format.numpyName + " ('" +
                             format.code + "') for " + format.name +
                             ", found '" + code + "'");
  SmallVector<int64_t> expected(ArrayRef(type.sizes, type.rank));
  if (format.isFP4() && expected.back() > 0)
    expected.back() /= 2;
  if (!llvm::equal(expected, header.shape, [](int64_t wanted, int64_t found) {
        return wanted < 0 || wanted == found;
      }))
    return createStringError(
        "expected shape " + formatShape(expected) +
        (format.isFP4() ? " (two FP4 elements a byte)" : "") + ", found " +
        formatShape(header.shape));
  return Error::success();
}

static void copyFromFortranOrder(StringRef data, Array &array) {
  int64_t size = array.format->getStorageBytes();
  fp4_buffer layout = array.asBuffer(nullptr);
  for (int64_t from : llvm::seq(static_cast<int64_t>(data.size()) / size)) {
    int64_t to = 0, rest = from;
    for (auto [dim, extent] : llvm::enumerate(array.shape)) {
      to += rest % extent * layout.strides[dim];
      rest /= extent;
    }
    std::copy_n(data.data() + from * size, size, &array.bytes[to * size]);
  }
}

static Expected<Array> parse(StringRef file, const fp4_type &type) {
  const ElementFormat &format = *ElementFormat::find(type.element);
  Expected<Header> header = parseHeader(file);
  if (!header)
    return header.takeError();
  if (Error error = checkType(*header, type, format))
    return error;
  int64_t size = format.getStorageBytes();
  uint64_t bytes = size;
  for (int64_t extent : header->shape)
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, extent);
  if (file.size() != bytes)
    return createStringError("expected " + Twine(bytes) +
                             " bytes of data, found " + Twine(file.size()));

  Expected<Array> array = Array::create(format, header->shape);
  if (!array)
    return array;
  if (header->isFortranOrder)
    copyFromFortranOrder(file, *array);
  else
    llvm::copy(file, array->bytes.begin());
  if (header->descr.starts_with(">"))
    for (auto it = array->bytes.begin(); it != array->bytes.end(); it += size)
      std::reverse(it, it + size);
  return array;
}

Expected<Array> fp4::readNpy(StringRef path, const fp4_type &type) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return llvm::createFileError(path, file.getError());
  Expected<Array> array = parse((*file)->getBuffer(), type);
  if (!array)
    return llvm::createFileError(path, array.takeError());
  return array;
}

Error fp4::writeNpy(StringRef path, const Array &array) {
  std::string header =
      ("{'descr': '<" + array.format->code +
       "', 'fortran_order': False, 'shape': " + formatShape(array.shape) +
       ", }")
          .str();
  // The data starts on a multiple of 64, after a version, a length and a
  // newline.
  size_t overhead = magic.size() + 5;
  header.resize(llvm::alignTo(header.size() + overhead, 64) - overhead, ' ');
  header += '\n';
  std::array<char, 4> versionAndLength = {
      1, 0, static_cast<char>(header.size()),
      static_cast<char>(header.size() >> 8)};
  // Standard output may hold a line of ours.
  llvm::outs().flush();
  return writeFile(
      path, {magic, StringRef(versionAndLength.data(), versionAndLength.size()),
             header, StringRef(array.bytes.data(), array.bytes.size())});
}
